"""Joins files, physics and estimators into runs."""
