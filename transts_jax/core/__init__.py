"""Foundations: the likelihood, solvers, binning, tables of names, files and messages."""
