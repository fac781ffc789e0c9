"""Low-resolution coefficients of the 2-D discrete wavelet transform of the mouth ROI."""

import functools
from dataclasses import dataclass

import numpy as np

from avsr.base import ConfigError, Floats, Pixels, check_ranges
from avsr.features.inputs import CropExtractor

_A, _B = np.sqrt(10), np.sqrt(5 + 2 * np.sqrt(10))
DAUBECHIES_3 = np.array(
    [
        *(1 + _A + _B, 5 + _A + 3 * _B, 10 - 2 * _A + 2 * _B),
        *(10 - 2 * _A - 2 * _B, 5 + _A - 3 * _B, 1 + _A - _B),
    ]
) / (16 * np.sqrt(2))


@dataclass(frozen=True)
class Dwt(CropExtractor, name="dwt"):
    """The Daubechies wavelet of order 3, with periodic extension.

    The features are the top-left `resolution` x `resolution` coefficients of the pyramid in
    row-major order: `levels` levels of detail, and the remaining approximation.
    """

    resolution: int = 16
    levels: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, levels="[0, 6]")
        if self.resolution not in [self.size / 2**level for level in range(7)]:
            raise ConfigError(
                f"resolution must be size ({self.size}) divided by a power of 2 up to 64, "
                f"got {self.resolution}."
            )
        if self.resolution % 2**self.levels:
            raise ConfigError(
                f"resolution must be a multiple of 2**levels ({2**self.levels}), "
                f"got {self.resolution}."
            )

    def transformed(self, images: Pixels) -> Floats:
        low_pass = _get_approximation_matrix(self.size, self.resolution)
        pyramid = low_pass @ images.astype(np.float32) @ low_pass.T
        for side in (self.resolution >> level for level in range(self.levels)):
            analysis = _get_analysis_matrix(side)
            pyramid[:, :side, :side] = analysis @ pyramid[:, :side, :side] @ analysis.T
        return pyramid.reshape(len(images), -1)


@functools.cache
def _get_analysis_matrix(length: int) -> Floats:
    """Return the (length, length) matrix of one level: low-pass rows, then high-pass rows."""
    taps = np.arange(len(DAUBECHIES_3))
    indices = (np.arange(0, length, 2)[:, None] + taps - 2) % length
    filters = np.array([DAUBECHIES_3, DAUBECHIES_3[::-1] * (-1) ** taps])
    rows = np.einsum("ft,otl->fol", filters, np.eye(length)[indices])
    return rows.reshape(length, length).astype(np.float32)


@functools.cache
def _get_approximation_matrix(length: int, output_length: int) -> Floats:
    """Return the (output_length, length) matrix of repeated low-pass filtering and decimation."""
    if length == output_length:
        return np.eye(length, dtype=np.float32)
    return (
        _get_approximation_matrix(length // 2, output_length)
        @ _get_analysis_matrix(length)[: length // 2]
    )
