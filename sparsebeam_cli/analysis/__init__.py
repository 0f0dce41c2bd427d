"""From maps to sources, levels and warnings."""
