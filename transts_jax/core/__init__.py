"""Foundations: the likelihood, solvers, binning, name tables and safe writing."""
