"""Emission models: features in, a log score for each frame and state out."""
