"""Block-sparse beamforming: the LASSO, total variation and their kin."""
