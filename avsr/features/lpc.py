"""Linear prediction coefficients, their cepstra, and log energy, with the MFCCs' framing."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from avsr.base import Floats, check_ranges
from avsr.features.extractor import AudioExtractor
from avsr.features.mfcc import ENERGY_EPSILON
from avsr.features.spectrum import compute_lifter_weights, power_spectra, windowed_frames

MAX_COEFFICIENTS = 64
DYNAMIC_RANGE = 50.0  # dB from the cut's mean energy to the energy floor, as in `FilterBank`


@dataclass(frozen=True)
class Lpc(AudioExtractor, name="lpc"):
    """The coefficients a_1 to a_order of the least-squares predictor s[n] ≈ sum(a_i s[n - i])."""

    order: int = 14

    def __post_init__(self) -> None:
        check_ranges(self, order=f"[1, {MAX_COEFFICIENTS}]")

    def extract(self, samples: Floats) -> Floats:
        spectra = power_spectra(windowed_frames(samples)).astype(np.float64)
        autocorrelations = scipy.fft.irfft(spectra)[:, : self.order + 1]
        autocorrelations[:, 0] = _add_energy_floor(autocorrelations[:, 0])
        return solve_levinson_durbin(autocorrelations).astype(np.float32)


@dataclass(frozen=True)
class Lpcc(Lpc, name="lpcc"):
    """Cepstra 1 to `cepstra` of the all-pole filter. A `lifter` of 0 disables liftering."""

    cepstra: int = 12
    lifter: float = 22.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, cepstra=f"[1, {MAX_COEFFICIENTS}]")

    def extract(self, samples: Floats) -> Floats:
        cepstra = convert_lpc_to_cepstra(super().extract(samples), self.cepstra)
        weights = compute_lifter_weights(self.cepstra + 1, self.lifter)[1:]
        return (cepstra * weights).astype(np.float32)


@dataclass(frozen=True)
class LogEnergy(AudioExtractor, name="log_energy"):
    """The log energy of each windowed frame, shifted so that the cut's maximum is 1."""

    def extract(self, samples: Floats) -> Floats:
        energies = np.square(windowed_frames(samples)).sum(axis=1, keepdims=True)
        log_energies = np.log(_add_energy_floor(energies))
        return (log_energies - log_energies.max() + 1).astype(np.float32)


def solve_levinson_durbin(autocorrelations: Floats) -> Floats:
    """Map (frames, order + 1) `autocorrelations` to (frames, order) predictor coefficients."""
    by_lag = np.ascontiguousarray(autocorrelations.T)
    coefficients, error = np.zeros_like(by_lag[1:]), by_lag[0].copy()
    for n in range(len(coefficients)):
        reflection = (by_lag[n + 1] - (coefficients[:n] * by_lag[n:0:-1]).sum(axis=0)) / error
        coefficients[:n] -= reflection * coefficients[:n][::-1]
        coefficients[n] = reflection
        error *= 1 - reflection**2
    return coefficients.T


def convert_lpc_to_cepstra(coefficients: Floats, count: int) -> Floats:
    """Return (frames, count) c_m = a_m + sum_{k<m} (k / m) c_k a_(m-k); a_i = 0 for i > order."""
    padded = np.pad(coefficients.T, ((0, count), (0, 0)))
    cepstra = np.zeros((count, len(coefficients)))
    for m in range(1, count + 1):
        products = cepstra[: m - 1] * padded[: m - 1][::-1]
        cepstra[m - 1] = padded[m - 1] + np.arange(1, m) / m @ products
    return cepstra.T


def _add_energy_floor(energies: Floats) -> Floats:
    return energies + energies.mean() * 10 ** (-DYNAMIC_RANGE / 10) + ENERGY_EPSILON
