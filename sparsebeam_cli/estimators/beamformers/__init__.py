"""Maps that steer a beam at each grid point."""
