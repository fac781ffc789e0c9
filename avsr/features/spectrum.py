"""Short-time analysis of 16 kHz audio, framed as in Kaldi with `--snip-edges=false`."""

import functools

import numba
import numpy as np
import scipy.fft

from avsr.base import Floats
from avsr.base.errors import UserError
from avsr.features.av_input import HOP_LENGTH, count_frames
from avsr.media import SAMPLE_RATE

WINDOW_LENGTH = 400
FFT_SIZE = 512
PREEMPHASIS = np.float32(0.97)
HAMMING = np.hamming(WINDOW_LENGTH).astype(np.float32)
FREQUENCIES = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
VTLN_CUTOFFS = np.array([80, 7480]) / 7980  # 100 and 7500 Hz, as fractions of 20 to 8000 Hz


def to_waveform(samples: Floats) -> Floats:
    """Return (samples,) float32 from mono `samples`, which may be (1, N) as in Lhotse or (N, 1)."""
    samples = np.asarray(samples, np.float32)
    if samples.ndim != 1 and (samples.ndim != 2 or 1 not in samples.shape):
        raise UserError(
            f"samples must be mono, with shape (N,) or (1, N), got {samples.shape}; "
            "select one channel."
        )
    return samples.reshape(-1)


def windowed_frames(samples: Floats) -> Floats:
    """Return (frames, FFT_SIZE): 25 ms, after DC removal, pre-emphasis, windowing and padding."""
    samples = to_waveform(samples)
    padding = (WINDOW_LENGTH - HOP_LENGTH) // 2, WINDOW_LENGTH
    padded = np.pad(samples, padding, "symmetric")
    return _extract_windows(padded, count_frames(len(samples)), HAMMING)


@numba.njit(cache=True, fastmath=True)
def _extract_windows(padded: Floats, frame_count: int, window: Floats) -> Floats:
    frames = np.zeros((frame_count, FFT_SIZE), np.float32)
    for index in range(frame_count):
        frame, total = frames[index], np.float32(0)
        samples = padded[index * HOP_LENGTH : index * HOP_LENGTH + WINDOW_LENGTH]
        for n in range(WINDOW_LENGTH):
            total += samples[n]
        offset = np.float32((1 - PREEMPHASIS) * total / WINDOW_LENGTH)
        frame[0] = window[0] * ((1 - PREEMPHASIS) * samples[0] - offset)
        for n in range(WINDOW_LENGTH - 1):
            frame[n + 1] = window[n + 1] * (samples[n + 1] - PREEMPHASIS * samples[n] - offset)
    return frames


def power_spectra(frames: Floats, fft_size: int | None = None) -> Floats:
    """Return (frames, fft_size // 2 + 1) powers. `fft_size` defaults to the frame length."""
    spectra = scipy.fft.rfft(frames, fft_size)
    return np.square(spectra.real) + np.square(spectra.imag)


@functools.cache
def get_mel_filters(band_count: int, low: float, high: float, warp: float = 1.0) -> Floats:
    """Return (bins, band_count) triangular filters from `low` to `high` Hz, warped by VTLN."""
    edges = 700 * np.expm1(np.linspace(_to_mel(low), _to_mel(high), band_count + 2) / 1127)
    edge_mels, bin_mels = _to_mel(_warp_frequencies(edges, warp)), _to_mel(FREQUENCIES)
    filters = [np.interp(bin_mels, edge_mels[b : b + 3], [0, 1, 0]) for b in range(band_count)]
    return np.column_stack(filters).astype(np.float32)


def _warp_frequencies(frequencies: Floats, warp: float) -> Floats:
    """Apply Kaldi's piecewise linear VTLN, which fixes the ends of the sorted `frequencies`."""
    low, high = frequencies[0], frequencies[-1]
    cutoffs = (low + (high - low) * VTLN_CUTOFFS) * [max(warp, 1), min(warp, 1)]
    return np.interp(frequencies, [low, *cutoffs, high], [low, *cutoffs / warp, high])


def _to_mel(hertz: Floats | float) -> Floats:
    return 1127 * np.log1p(hertz / 700)


def compute_lifter_weights(count: int, lifter: float) -> Floats:
    """Return the sinusoidal lifter for cepstra 0 to `count` - 1, or ones if `lifter` is 0."""
    if lifter == 0:
        return np.ones(count)
    return 1 + lifter / 2 * np.sin(np.pi * np.arange(count) / lifter)
