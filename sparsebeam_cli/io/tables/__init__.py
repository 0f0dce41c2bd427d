"""Geometry, calibration and other small tables of numbers."""
