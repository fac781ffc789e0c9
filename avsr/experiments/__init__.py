"""Sweeps, result tables, plots and the report."""
