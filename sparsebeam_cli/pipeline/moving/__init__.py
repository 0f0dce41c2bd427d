"""Runs in which the object moves, or its shaft changes speed."""
