"""Synthetic talking faces and speech, for running the toolkit without a corpus."""
