"""Inputs that would give a plausible wrong map: refused, or named in a warning."""
