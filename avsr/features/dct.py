"""Low-frequency coefficients of the 2-D DCT of the mouth ROI."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from avsr.base import Floats, Ints, Pixels, check_ranges
from avsr.features.extractor import VisualExtractor
from avsr.features.inputs import MIN_MAGNITUDE, CropExtractor, get_contours, get_images
from avsr.lips import Mouths
from avsr.lips.regions import MAX_REGION_SIZE, Region


@dataclass(frozen=True)
class Dct(CropExtractor, name="dct"):
    """The first `count` coefficients in zig-zag order, after the DC term."""

    count: int = 44

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, count=f"[1, {self.size**2 - 1}]")

    def transformed(self, images: Pixels) -> Floats:
        return compute_zigzag_dct(images, self.count)

    def mirror(self, features: Floats) -> Floats:
        return _mirror_dct(features, self.size)


@dataclass(frozen=True)
class NormalizedDct(VisualExtractor, name="normalised_dct"):
    """Gurbuz and Gowdy, section 4.2: the DCT of `region`, resized to `side` x `side`.

    Dropping the DC term removes brightness, and dividing by the L2 norm removes contrast.
    """

    region: Region = Region()
    count: int = 35
    side: int = 60

    def __post_init__(self) -> None:
        check_ranges(self, side=f"[8, {MAX_REGION_SIZE}]", count=f"[1, {self.side**2 - 1}]")

    def extract(self, mouths: Mouths) -> Floats:
        images = self.region.extract_images(get_images(self, mouths), get_contours(self, mouths))
        size = self.side, self.side  # resized by bilinear interpolation, as in figure 9
        coefficients = compute_zigzag_dct(
            np.array([cv2.resize(image, size) for image in images]), self.count
        )
        norms = np.linalg.norm(coefficients, axis=1, keepdims=True)
        return coefficients * (norms > MIN_MAGNITUDE) / np.maximum(norms, MIN_MAGNITUDE)

    def mirror(self, features: Floats) -> Floats:
        return _mirror_dct(features, self.side)


def _mirror_dct(features: Floats, size: int) -> Floats:
    """Negate the coefficients of odd horizontal frequency."""
    columns = get_zigzag_indices(size, size)[1, 1 : features.shape[1] + 1]
    return np.where(columns % 2, -features, features)


def compute_zigzag_dct(images: Floats | Ints, count: int) -> Floats:
    """Map (T, height, width) to (T, count) orthonormal DCT-II coefficients, without the DC term."""
    _, height, width = images.shape
    rows, columns = get_zigzag_indices(height, width)[:, 1 : count + 1]
    y_basis = get_dct_basis(height)[: rows.max() + 1]
    x_basis = get_dct_basis(width)[: columns.max() + 1]
    return (y_basis @ (images.astype(np.float32) @ x_basis.T))[:, rows, columns]


@functools.cache
def get_zigzag_indices(height: int, width: int) -> Ints:
    """Return (2, height * width) row and column indices, in order of increasing frequency."""
    indices = np.indices((height, width)).reshape(2, -1)
    diagonals = indices.sum(axis=0)
    return indices[:, np.lexsort((np.where(diagonals % 2, indices[0], indices[1]), diagonals))]


@functools.cache
def get_dct_basis(size: int) -> Floats:
    """Return the (frequencies, size) orthonormal DCT-II basis (Gurbuz and Gowdy, eq. 25)."""
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)
