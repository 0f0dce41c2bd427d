"""The source table."""
