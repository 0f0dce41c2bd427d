"""The YAML config: its schema, loading and errors."""
