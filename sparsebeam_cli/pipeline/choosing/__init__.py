"""What no config sets, chosen from the recording. docs/choices.md gives the rules."""
