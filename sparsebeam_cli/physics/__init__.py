"""Grids, propagation, radiation and simulated scenes."""
