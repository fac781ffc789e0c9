"""Frequency profile measures: the kurtosis of each block's DCT (Gurbuz and Gowdy, section 4.3)."""

import functools
from dataclasses import dataclass

import numba
import numpy as np

from avsr.base import Floats, check_ranges
from avsr.features.dct import get_dct_basis
from avsr.features.extractor import VisualExtractor
from avsr.features.inputs import get_contours, get_images
from avsr.lips import Mouths, Region

DEGENERATE_KURTOSIS = -1.0  # the paper's value for a profile with zero variance
MIN_VARIANCE = 1e-9
MIN_COEFFICIENT = 1e-3  # gray levels; a smaller coefficient is rounding error


@dataclass(frozen=True)
class Fpm(VisualExtractor, name="fpm"):
    """One measure for each `block` x `block` block of `region`, in row-major order.

    Only the lowest `frequencies` along each axis are used, as the rest are mostly video noise.
    """

    region: Region = Region()
    overlap: bool = True  # by half a block
    block: int = 16
    frequencies: int = 8

    def __post_init__(self) -> None:
        check_ranges(
            self,
            block=f"[2, {min(self.region.width, self.region.height)}]",
            frequencies=f"[2, {self.block}]",
        )

    def extract(self, mouths: Mouths) -> Floats:
        images = self.region.extract_images(get_images(self, mouths), get_contours(self, mouths))
        return self.compute_measures(images)

    def compute_measures(self, images: Floats) -> Floats:
        """Map (T, height, width) `images` to (T, blocks) measures."""
        frame_count, height, width = images.shape
        stride = self.block // 2 if self.overlap else self.block
        y_basis = _get_block_dct_basis(height, self.block, stride, self.frequencies)
        x_basis = _get_block_dct_basis(width, self.block, stride, self.frequencies)
        # Subtracting one pixel changes only the DC terms, and reduces rounding error.
        spectra = y_basis @ (images - images[:, :1, :1]) @ x_basis.T
        block_rows = spectra.reshape(-1, self.frequencies, len(x_basis))
        return _compute_block_kurtosis(block_rows).reshape(frame_count, -1)


@functools.cache
def _get_block_dct_basis(length: int, block: int, stride: int, frequencies: int) -> Floats:
    """Return (blocks * frequencies, length): the low DCT basis, shifted to each block."""
    basis, starts = get_dct_basis(block)[:frequencies], range(0, length - block + 1, stride)
    return np.vstack([np.pad(basis, ((0, 0), (start, length - block - start))) for start in starts])


@numba.njit(cache=True, fastmath=True)
def _compute_block_kurtosis(block_rows: Floats) -> Floats:
    """Map (rows, frequencies, columns * frequencies) coefficients to (rows, columns) measures."""
    size = block_rows.shape[1]
    measures = np.empty((len(block_rows), block_rows.shape[2] // size), np.float32)
    profile = np.empty((size, size))
    for row, column in np.ndindex(measures.shape):
        for y in range(size):
            for x in range(size):
                magnitude = abs(block_rows[row, y, column * size + x])
                profile[y, x] = magnitude if magnitude > MIN_COEFFICIENT else 0.0
        profile[0, 0] = 0.0
        measures[row, column] = compute_bivariate_kurtosis(profile)
    return measures


@numba.njit(cache=True, fastmath=True)
def compute_bivariate_kurtosis(profile: Floats) -> float:
    """Return β₂,₂ (eq. 33) of the distribution proportional to `profile[y, x]`.

    If its support is a line, return the univariate kurtosis along that line.
    """
    m20, m11, m02, m40, m31, m22, m13, m04 = _compute_central_moments(profile)
    if m20 < MIN_VARIANCE:
        return DEGENERATE_KURTOSIS if m02 < MIN_VARIANCE else m04 / m02**2
    if m02 < MIN_VARIANCE:
        return m40 / m20**2
    std_product = np.sqrt(m20 * m02)
    rho, g40, g04, g22 = m11 / std_product, m40 / m20**2, m04 / m02**2, m22 / std_product**2
    g31, g13 = m31 / (m20 * std_product), m13 / (m02 * std_product)
    if 1 - rho**2 < np.sqrt(MIN_VARIANCE):
        return g40
    return (g40 + g04 + 2 * g22 + 4 * rho * (rho * g22 - g13 - g31)) / (1 - rho**2) ** 2


@numba.njit(cache=True, fastmath=True)
def _compute_central_moments(profile: Floats) -> tuple[float, ...]:
    """Return the moments of orders 2 and 4 (eq. 28). They are 0 if `profile` sums to 0."""
    total = sum_x = sum_y = 0.0
    for y in range(profile.shape[0]):
        for x in range(profile.shape[1]):
            total += profile[y, x]
            sum_x += x * profile[y, x]
            sum_y += y * profile[y, x]
    scale = 1 / total if total > 0 else 0.0
    m20 = m11 = m02 = m40 = m31 = m22 = m13 = m04 = 0.0
    for y in range(profile.shape[0]):
        for x in range(profile.shape[1]):
            dx, dy, prob = x - sum_x * scale, y - sum_y * scale, profile[y, x] * scale
            xx, xy, yy = dx * dx, dx * dy, dy * dy
            m20, m11, m02 = m20 + prob * xx, m11 + prob * xy, m02 + prob * yy
            m40, m31, m22 = m40 + prob * xx * xx, m31 + prob * xx * xy, m22 + prob * xx * yy
            m13, m04 = m13 + prob * xy * yy, m04 + prob * yy * yy
    return m20, m11, m02, m40, m31, m22, m13, m04
