"""From samples to snapshots, cross-spectral matrices and bands."""
