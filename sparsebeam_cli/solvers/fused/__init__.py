"""The block-sparse problem: least squares with penalties on rows and on their differences."""
