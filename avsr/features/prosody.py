"""Prosodic features: energy, pitch and periodicity."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from avsr.base import Bools, Floats, check_ranges
from avsr.features.av_input import HOP_LENGTH, count_frames
from avsr.features.extractor import AudioExtractor
from avsr.features.spectrum import power_spectra, to_waveform
from avsr.media import SAMPLE_RATE

WINDOW_LENGTH, FFT_SIZE = 640, 1024  # 40 ms, zero-padded by more than the maximum lag
BATCH_SIZE = 2000  # frames
OCTAVE_COST = 0.03  # subtracted from the correlation for each doubling of the period
VOICING_THRESHOLD = 0.6  # on the normalized autocorrelation
VOICED_RANGE, DYNAMIC_RANGE = 30.0, 60.0  # dB below the maximum frame energy
REFERENCE_PITCH = 100.0  # Hz


@dataclass(frozen=True)
class Prosody(AudioExtractor, name="prosody"):
    """Energy in dBFS, pitch in semitones above 100 Hz, and periodicity in [0, 1].

    The pitch period is the peak of the frame's autocorrelation divided by the window's (Boersma,
    1993), between `low` and `high` Hz. Pitch is interpolated across unvoiced frames.
    """

    low: float = 70.0
    high: float = 600.0

    def __post_init__(self) -> None:
        check_ranges(self, high="[100, 2000]", low=f"[50, {self.high / 2}]")

    def extract(self, samples: Floats) -> Floats:
        samples = to_waveform(samples)
        padding = (WINDOW_LENGTH - HOP_LENGTH) // 2, WINDOW_LENGTH
        padded = np.pad(samples, padding)
        windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW_LENGTH)
        frames = windows[::HOP_LENGTH][: count_frames(len(samples))]
        batches = np.array_split(frames, len(frames) // BATCH_SIZE + 1)
        periods, periodicity, powers = np.hstack([self._estimate_periods(b) for b in batches])
        floor = powers.max(initial=1e-12) * 10 ** (-DYNAMIC_RANGE / 10)
        energy = 10 * np.log10(powers + floor)
        min_energy = energy.max(initial=-np.inf) - VOICED_RANGE
        is_voiced = (periodicity > VOICING_THRESHOLD) & (energy > min_energy)
        pitch = _smooth_pitch(12 * np.log2(SAMPLE_RATE / periods / REFERENCE_PITCH), is_voiced)
        return np.column_stack([energy, pitch, periodicity]).astype(np.float32)

    def _estimate_periods(self, frames: Floats) -> Floats:
        """Return (3, frames): the period in samples, the correlation at that lag, and the power."""
        window = np.hanning(WINDOW_LENGTH).astype(np.float32)
        frame_acf = _compute_autocorrelation((frames - frames.mean(axis=1, keepdims=True)) * window)
        window_acf = _compute_autocorrelation(window)
        lags = np.arange(int(SAMPLE_RATE / self.high) - 1, int(SAMPLE_RATE / self.low) + 2)
        acf = frame_acf[:, lags] / (frame_acf[:, :1] + 1e-20) * (window_acf[0] / window_acf[lags])
        left, center, right = acf[:, :-2], acf[:, 1:-1], acf[:, 2:]
        heights = np.where((center > left) & (center >= right), np.minimum(center, 1), 0)
        best = (heights - OCTAVE_COST * np.log2(lags[1:-1])).argmax(axis=1)
        peak = np.arange(len(frames)), best
        # Parabolic interpolation of the peak's position.
        curvature = np.minimum(left[peak] - 2 * center[peak] + right[peak], -1e-9)
        shift = np.clip((left[peak] - right[peak]) / (2 * curvature), -0.5, 0.5)
        return np.array(
            [lags[1 + best] + shift, heights[peak], np.abs(frame_acf[:, 0]) / window_acf[0]]
        )


def _compute_autocorrelation(frames: Floats) -> Floats:
    return scipy.fft.irfft(power_spectra(frames, FFT_SIZE))


def _smooth_pitch(pitch: Floats, is_voiced: Bools) -> Floats:
    """Median-filter the voiced frames against octave errors, and interpolate across the others."""
    if not is_voiced.any():
        return np.zeros_like(pitch)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(pitch[is_voiced], 3, "edge"), 7)
    return np.interp(np.arange(len(pitch)), np.flatnonzero(is_voiced), np.median(windows, axis=1))
