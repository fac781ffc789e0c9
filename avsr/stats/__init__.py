"""Gaussian mixtures and linear projections: arrays in, arrays out."""
