"""Sparse and Bayesian acoustic source localization."""
