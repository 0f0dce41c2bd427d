"""Non-negative powers fitted to a covariance matrix."""
