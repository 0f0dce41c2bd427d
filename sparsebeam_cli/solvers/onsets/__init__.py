"""Sources that take turns: their places from the onsets that each one owns, and their powers."""
