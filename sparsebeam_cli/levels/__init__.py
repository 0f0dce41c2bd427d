"""What groups of grid points cause: regions and holography."""
