"""Lip contour estimators, which refine the shape model's fit."""
