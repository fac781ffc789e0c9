"""Kaldi-compatible log mel filter bank energies and MFCCs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft

from avsr.base import Floats, check_ranges
from avsr.features import spectrum
from avsr.features.extractor import AudioExtractor

ENERGY_EPSILON = 1e-20


@dataclass(frozen=True)
class FilterBank(AudioExtractor, name="fbank"):
    """Log energies of `bands` mel filters from `low` to `high` Hz.

    A floor `dynamic_range` dB below the cut's mean energy is added, so that a change of gain only
    shifts the features by a constant, even in digital silence.
    """

    bands: int = 23
    low: float = 20.0
    high: float = 8000.0
    dynamic_range: float = 50.0
    warp: float = 1.0  # VTLN factor: below 1 for a shorter vocal tract than the model's

    def __post_init__(self) -> None:
        check_ranges(
            self, bands="[1, 128]", high="[0, 8000]", warp="[0.6, 1.6]", low=f"[0, {self.high})"
        )

    def compute_spectra(self, samples: Floats) -> Floats:
        return spectrum.power_spectra(spectrum.windowed_frames(samples))

    def extract(self, samples: Floats) -> Floats:
        filters = spectrum.get_mel_filters(self.bands, self.low, self.high, self.warp)
        energies = self.compute_spectra(samples) @ filters
        floor = energies.mean() * 10 ** (-self.dynamic_range / 10) + ENERGY_EPSILON
        return np.log(energies + np.float32(floor))


@dataclass(frozen=True)
class Mfcc(FilterBank, name="mfcc"):
    cepstra: int = 13
    lifter: float = 22.0

    @cached_property
    def dct_matrix(self) -> Floats:
        """(bands, cepstra) DCT-II basis, multiplied by the lifter weights."""
        basis = scipy.fft.dct(np.eye(self.bands), norm="ortho")[:, : self.cepstra]
        weights = spectrum.compute_lifter_weights(basis.shape[1], self.lifter)
        return (basis * weights).astype(np.float32)

    def extract(self, samples: Floats) -> Floats:
        return super().extract(samples) @ self.dct_matrix
