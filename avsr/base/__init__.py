"""Plumbing that every layer shares: errors, files, configuration, workers."""
