"""Mouth ROIs normalized for rotation, shear and scale (Gurbuz and Gowdy, section 3)."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from avsr.base import Floats, Pixels, check_ranges
from avsr.lips.geometry import Points, fill_polygon, to_pairs, to_points
from avsr.lips.mouths import MIRRORED_INDICES
from avsr.lips.polygons import EPSILON, compute_central_moments

SECOND_ORDER_POWERS = np.array([[2, 0], [1, 1], [0, 2]])
MAX_SHEAR = 0.9
MIN_EXTENT = 1.0  # pixels
MAX_REGION_SIZE = 256


@dataclass(frozen=True)
class Region:
    """A mouth ROI and the size to which it is interpolated.

    `rectangle` is the bounding box of the outer lip contour. `exact` is that box with the pixels
    outside the contour masked. `extended` adds `margin` times the box's width and height on each
    side.
    """

    kind: Literal["exact", "rectangle", "extended"] = "rectangle"
    width: int = 96
    height: int = 64
    margin: float = 0.25
    unshear: bool = True

    def __post_init__(self) -> None:
        check_ranges(
            self, width=f"[8, {MAX_REGION_SIZE}]", height=f"[8, {MAX_REGION_SIZE}]", margin="[0, 1]"
        )

    def extract_images(self, crops: Pixels, contours: Points) -> Floats:
        """Extract (T, height, width) ROIs from `crops`, given their (T, K) outer `contours`."""
        matrices, size = self.compute_transforms(contours), (self.width, self.height)
        regions = np.empty((len(crops), self.height, self.width), np.float32)
        for crop, matrix, region in zip(crops.astype(np.float32), matrices, regions, strict=True):
            cv2.warpAffine(crop, matrix, size, region, borderMode=cv2.BORDER_REPLICATE)
        if self.kind == "exact":
            roi_contours = _apply_matrices(matrices[:, :, :2], contours) + to_points(
                matrices[:, None, :, 2]
            )
            for region, contour in zip(regions, roi_contours, strict=True):
                mask = fill_polygon(contour, size)
                # A constant fill would break the invariance to brightness and contrast.
                region[mask == 0] = cv2.mean(region, mask)[0]
        return regions

    def compute_transforms(self, contours: Points) -> Floats:
        """Compute (T, 2, 3) affine matrices from crop coordinates to ROI coordinates."""
        correction = compute_corrections(contours, self.unshear)
        corrected = to_pairs(_apply_matrices(correction, contours))
        low, high = corrected.min(axis=1), corrected.max(axis=1)
        expansion = 1 + 2 * self.margin if self.kind == "extended" else 1
        size = np.array([self.width, self.height])
        scales = size / (expansion * np.maximum(high - low, MIN_EXTENT))
        shifts = (size - 1) / 2 - scales * (low + high) / 2
        return np.dstack([scales[:, :, None] * correction, shifts])


def estimate_angles(contours: Points) -> Floats:
    """Estimate the (T,) angles of the lips' principal axis, in radians (eq. 15-20).

    Of the two axes, the one nearer the horizontal is used, since a mouth's height can exceed its
    width.
    """
    xx, xy, yy = compute_central_moments(contours, SECOND_ORDER_POWERS).T
    return np.arctan2(2 * xy * np.sign(xx - yy), abs(xx - yy)) / 2


def estimate_shears(contours: Points) -> Floats:
    """Estimate the (T, 2, 2) least-squares shears from symmetric lips to `contours` (3.3).

    In symmetric lips, the chords between mirrored points are horizontal and their midpoints lie on
    a vertical line. The matrix columns are the unit vectors of those two directions.
    """
    chords, midpoints = (
        contours - contours[:, MIRRORED_INDICES],
        contours + contours[:, MIRRORED_INDICES],
    )
    midpoints = midpoints - midpoints.mean(axis=1, keepdims=True)
    shears = np.tile(np.eye(2), (len(contours), 1, 1))
    shears[:, 0, 1] = _fit_slopes(midpoints.imag, midpoints.real)
    shears[:, 1, 0] = _fit_slopes(chords.real, chords.imag)
    return shears / np.linalg.norm(shears, axis=1, keepdims=True)


def compute_corrections(contours: Points, unshear: bool = True) -> Floats:
    """Compute (T, 2, 2) matrices that rotate by -α (eq. 21), then remove shear if `unshear`."""
    angles = estimate_angles(contours)
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
    if not unshear:
        return rotations
    return np.linalg.inv(estimate_shears(_apply_matrices(rotations, contours))) @ rotations


def remove_rotation_and_shear(contours: Points) -> Points:
    return _apply_matrices(compute_corrections(contours), contours)


def equalize_histograms(images: Pixels) -> Pixels:
    return np.array([cv2.equalizeHist(image) for image in images])


def _apply_matrices(matrices: Floats, contours: Points) -> Points:
    return to_points(to_pairs(contours) @ matrices.transpose(0, 2, 1))


def _fit_slopes(x: Floats, y: Floats) -> Floats:
    slopes = (x * y).sum(axis=1) / (np.square(x).sum(axis=1) + EPSILON)
    return slopes.clip(-MAX_SHEAR, MAX_SHEAR)
