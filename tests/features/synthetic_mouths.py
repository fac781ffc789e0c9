"""Synthetic lip contours and ROIs with known geometry."""

import cv2
import numpy as np

from avsr.lips.geometry import to_pairs
from avsr.lips.mouths import CROP_CENTER, CROP_SIZE, Mouths

UNIT_CIRCLE = -np.exp(2j * np.pi * np.arange(12) / 12)


def make_contour(width=36.0, upper=7.0, lower=11.0):
    """Return a (1, 12) left-right symmetric contour around the ROI center."""
    heights = np.where(UNIT_CIRCLE.imag < 0, upper, lower)
    return (CROP_CENTER + width / 2 * UNIT_CIRCLE.real + 1j * heights * UNIT_CIRCLE.imag)[None]


def make_noisy_contours(count, seed=0):
    return make_contour() + np.random.default_rng(seed).normal(0, 0.7, (count, 12, 2)) @ [1, 1j]


def make_images(count, seed=0):
    """Return (count, CROP_SIZE, CROP_SIZE) smooth random images with values in [0, 80]."""
    low_resolution = np.random.default_rng(seed).uniform(15, 65, (count, 16, 16))
    size = (CROP_SIZE, CROP_SIZE)
    smooth = [cv2.resize(image, size, interpolation=cv2.INTER_CUBIC) for image in low_resolution]
    return np.array(smooth).round().clip(0, 80).astype(np.uint8)


def make_mouths(outer=None, images=None, inner=None, brows=None):
    count = len(outer if outer is not None else images)
    if inner is None and outer is not None:
        inner = CROP_CENTER + 0.6 * (outer - CROP_CENTER)
    points = [None if p is None else to_pairs(p).astype(np.float32) for p in (outer, inner, brows)]
    identity = np.tile(np.eye(2, 3), (count, 1, 1))
    return Mouths(np.arange(count) / 25, np.ones(count), images, *points, identity)


def transform_points(points, matrix, shift=0j):
    """Apply `matrix` around the ROI center, and then add `shift`."""
    return to_pairs(points - CROP_CENTER) @ np.transpose(matrix) @ [1, 1j] + CROP_CENTER + shift


def warp_images(images, matrix):
    """Warp `images` by the map that `transform_points` applies to points."""
    center = to_pairs(np.array(CROP_CENTER))
    affine, size = np.column_stack([matrix, center - matrix @ center]), (CROP_SIZE, CROP_SIZE)
    return np.array([cv2.warpAffine(i, affine, size, flags=cv2.INTER_CUBIC) for i in images])


def make_rotation(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])
