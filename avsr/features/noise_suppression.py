"""MFCCs after suppression of stationary noise, which is estimated from the cut itself."""

from abc import abstractmethod
from dataclasses import dataclass

import numba
import numpy as np

from avsr.base import Floats, Ints, check_ranges
from avsr.features.mfcc import ENERGY_EPSILON, Mfcc
from avsr.features.transforms import stack_context

# Frames on each side. Without smoothing, the selection would favor random minima of the noise.
ENERGY_SMOOTHING_CONTEXT = 4


def select_noise_frames(log_energies: Floats, fraction: float) -> Ints:
    """Index the `fraction` of frames (at least 1) with the lowest smoothed `log_energies`."""
    smoothed = stack_context(log_energies, ENERGY_SMOOTHING_CONTEXT).mean(axis=1)
    return np.argsort(smoothed, kind="stable")[: max(round(fraction * len(log_energies)), 1)]


@dataclass(frozen=True)
class DenoisedMfcc(Mfcc):
    """The noise estimate is the mean spectrum of the fraction `quiet` of lowest-energy frames.

    Attenuation is limited to `floor` dB, because the logarithm amplifies the variance of bins
    whose power is near zero.
    """

    quiet: float = 0.4
    floor: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, floor="[0, inf]", quiet="(0, 1]")

    @abstractmethod
    def compute_gains(self, snrs: Floats) -> Floats:
        """Map (frames, bins) a posteriori SNRs, as power ratios, to power gains."""

    def compute_spectra(self, samples: Floats) -> Floats:
        noisy = super().compute_spectra(samples)
        log_energies = np.log(noisy + ENERGY_EPSILON).mean(axis=1)
        noise = noisy[select_noise_frames(log_energies, self.quiet)].mean(axis=0)
        epsilon = 1e-10 * noisy.mean() + ENERGY_EPSILON  # `noise` is 0 for digital silence
        gains = self.compute_gains((noisy + epsilon) / (noise + epsilon))
        return noisy * np.maximum(gains, np.float32(10 ** (-self.floor / 10)))


@dataclass(frozen=True)
class SpectralSubtractionMfcc(DenoisedMfcc, name="subtracted-mfcc"):
    """Power spectral subtraction with the over-subtraction factor `excess` (Berouti, 1979)."""

    excess: float = 2.0

    def compute_gains(self, snrs: Floats) -> Floats:
        return 1 - self.excess / snrs


@dataclass(frozen=True)
class WienerMfcc(DenoisedMfcc, name="wiener-mfcc"):
    """A Wiener filter with the decision-directed a priori SNR of Ephraim and Malah (1984).

    `memory` is the weight of the previous frame's output.
    """

    memory: float = 0.98

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, memory="[0, 1)")

    def compute_gains(self, snrs: Floats) -> Floats:
        return _compute_wiener_gains(snrs, self.memory)


@numba.njit(cache=True, fastmath=True)
def _compute_wiener_gains(snrs: Floats, memory: float) -> Floats:
    gains, previous_output = np.empty_like(snrs), np.zeros_like(snrs[0])
    for frame in range(len(snrs)):
        for k, snr in enumerate(snrs[frame]):
            prior_snr = memory * previous_output[k] + (1 - memory) * max(snr - 1, 0)
            gains[frame, k] = (prior_snr / (prior_snr + 1)) ** 2
            previous_output[k] = gains[frame, k] * snr
    return gains
