"""Recordings that are not audio files: matrices, and formats with an array for each channel."""
