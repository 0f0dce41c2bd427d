"""The one statistical model: point sources in noise, its fitter, its test and its search."""
