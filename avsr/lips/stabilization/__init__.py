"""Temporal smoothing of the head pose, and extraction of the stabilized mouth ROI."""
