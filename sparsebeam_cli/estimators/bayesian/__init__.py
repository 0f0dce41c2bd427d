"""Bayesian focusing and sparse Bayesian learning."""
