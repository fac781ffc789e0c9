"""Points, similarity transforms, polygon rasterization and image regions.

In this package a point is the complex number x + iy, so that rotation with scaling is one
multiplication.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from avsr.base import Floats, Pixels

Points = NDArray[np.complexfloating[Any, Any]]
PointT = TypeVar("PointT", complex, Points)
_SUPERSAMPLING = 4
_SCALE_TOLERANCE = 0.2  # relative scale mismatch that needs no prefiltering


def to_points(pairs: Floats) -> Points:
    return pairs[..., 0] + 1j * pairs[..., 1]


def to_pairs(points: Points) -> Floats:
    return np.stack([points.real, points.imag], axis=-1)


class SimilarityTransform(NamedTuple):
    """The transform z -> origin + axis * z, from local to parent coordinates.

    A face's pose is such a transform, from face coordinates to source pixels.
    """

    origin: complex = 0j
    axis: complex = 1 + 0j

    def apply(self, points: PointT) -> PointT:
        return self.origin + self.axis * points

    def apply_inverse(self, points: PointT) -> PointT:
        return (points - self.origin) / self.axis

    def compose(self, inner: "SimilarityTransform") -> "SimilarityTransform":
        """Return the transform that applies `inner` first, then this one."""
        return SimilarityTransform(self.apply(inner.origin), self.axis * inner.axis)

    def invert(self) -> "SimilarityTransform":
        return SimilarityTransform(-self.origin / self.axis, 1 / self.axis)

    def compute_distance(self, other: "SimilarityTransform") -> float:
        """Return the larger of the origin and axis differences, relative to `abs(other.axis)`."""
        return max(abs(self.origin - other.origin), abs(self.axis - other.axis)) / abs(other.axis)

    def to_matrix(self) -> Floats:
        """Return the (2, 3) affine matrix in OpenCV's layout."""
        origin, axis = self
        return np.array([[axis.real, -axis.imag, origin.real], [axis.imag, axis.real, origin.imag]])


def resample_contour(contour: Points, indices: Floats) -> Points:
    """Interpolate closed contours (..., K) linearly at the fractional point `indices`."""
    floor_indices = np.floor(indices).astype(int)
    start = contour[..., floor_indices % contour.shape[-1]]
    end = contour[..., (floor_indices + 1) % contour.shape[-1]]
    return start + (indices - floor_indices) * (end - start)


def fill_polygon(contour: Points, size: tuple[int, int]) -> Pixels:
    """Rasterize `contour` to a binary mask of `size` (width, height)."""
    # OpenCV fills every pixel that the border touches, so supersample and threshold the coverage.
    supersampled = np.zeros((size[1] * _SUPERSAMPLING, size[0] * _SUPERSAMPLING), np.uint8)
    vertices = to_pairs((contour + 0.5 + 0.5j) * _SUPERSAMPLING - 0.5 - 0.5j)
    cv2.fillPoly(supersampled, [np.rint(vertices * 16).astype(np.int32)], (255,), shift=4)
    return (cv2.resize(supersampled, size, interpolation=cv2.INTER_AREA) > 150).astype(np.uint8)


def compute_iou(first: Points, second: Points) -> float:
    """Compute the intersection over union of two polygons, rasterized on a 256x256 grid."""
    points = to_pairs(np.concatenate([first, second]))
    scaled = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9) * 255
    vertices = np.rint(scaled * 16).astype(np.int32)
    masks = np.zeros((2, 256, 256), np.uint8)
    for mask, polygon in zip(masks, np.split(vertices, [len(first)]), strict=True):
        cv2.fillPoly(mask, [polygon], (1,), shift=4)
    return np.count_nonzero(masks[0] & masks[1]) / np.count_nonzero(masks[0] | masks[1])


def sample_image(image: Any, points: Points, interpolation: int = cv2.INTER_LINEAR) -> Any:
    """Interpolate `image` at a 2D array of `points`, replicating its border."""
    x, y = points.real.astype(np.float32), points.imag.astype(np.float32)
    return cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class ImageRegion:
    """A crop of a source image, possibly downsampled, with its transform to source pixels."""

    pixels: Pixels
    to_source: SimilarityTransform = SimilarityTransform()

    def to_gray(self) -> "ImageRegion":
        return ImageRegion(
            np.asarray(cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)), self.to_source
        )

    def warp(self, transform: SimilarityTransform, size: tuple[int, int]) -> Pixels:
        """Return the image of `size` (width, height) whose pixel z is at `transform.apply(z)`."""
        matrix = self.to_source.invert().compose(transform).to_matrix()
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        return np.asarray(cv2.warpAffine(self.pixels, matrix, size, None, flags, border))

    def extract_patch(self, transform: SimilarityTransform, size: tuple[int, int]) -> Pixels:
        """Like `warp`, with an anti-aliasing filter when `transform` downsamples."""
        region, step = self, abs(transform.axis)
        if step > (2 - _SCALE_TOLERANCE) * self.to_source.axis.real:
            region = self.crop_around(
                transform.apply(complex(*size) / 2), step * abs(complex(*size)) / 2, step
            )
        if (scale_ratio := step / region.to_source.axis.real) > 1 + _SCALE_TOLERANCE:
            blurred = cv2.GaussianBlur(region.pixels, (3, 3), 0.45 * (scale_ratio**2 - 1) ** 0.5)
            region = ImageRegion(np.asarray(blurred), region.to_source)
        return region.warp(transform, size)

    def crop_around(self, center: complex, radius: float, step: float = 1) -> "ImageRegion":
        """Crop a square around `center`, downsampled by an integer factor of about `step`.

        `center`, `radius` and `step` are in source pixels.
        """
        pixel_size = self.to_source.axis.real
        factor = max(1, int(step / pixel_size + _SCALE_TOLERANCE))
        local_center, local_radius = self.to_source.apply_inverse(center), radius / pixel_size
        height, width = self.pixels.shape[:2]
        top, bottom = _compute_slice_bounds(local_center.imag, local_radius, height, factor)
        left, right = _compute_slice_bounds(local_center.real, local_radius, width, factor)
        pixels: Any = self.pixels[top:bottom, left:right]
        if factor > 1:
            size = max(1, (right - left) // factor), max(1, (bottom - top) // factor)
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        corner = complex(left, top) + (1 + 1j) * (factor - 1) / 2
        return ImageRegion(
            pixels, self.to_source.compose(SimilarityTransform(corner, complex(factor)))
        )


def _compute_slice_bounds(center: float, radius: float, limit: int, factor: int) -> tuple[int, int]:
    """Return a non-empty range around `center` within [0, limit], in multiples of `factor`."""
    cell_count = max(1, limit // factor)
    start = min(max(0, int((center - radius) / factor)), cell_count - 1)
    stop = min(max(start + 1, int((center + radius) / factor) + 2), cell_count)
    return start * factor, stop * factor
