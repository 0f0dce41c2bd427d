"""The table of methods, and one module per family."""
