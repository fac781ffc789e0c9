"""Log band energies at 50 frames per second: a low-resolution spectrogram for VAD and synchrony."""

import numpy as np
import scipy.fft

from avsr.base import Floats
from avsr.features.av_input import FRAME_SHIFT, HOP_LENGTH, AudioVisualInput

SUBSAMPLING_FACTOR = 2  # band frame i corresponds to input frame SUBSAMPLING_FACTOR * i
BAND_FRAME_SHIFT = SUBSAMPLING_FACTOR * FRAME_SHIFT
WINDOW = np.sqrt(np.hanning(SUBSAMPLING_FACTOR * HOP_LENGTH)).astype(np.float32)
EDGES = np.array([2, 5, 9, 14, 20, 27, 35, 45, 57, 72, 90, 112, 140])  # 50 Hz bins, mel-like
BINS = np.arange(len(WINDOW) // 2 + 1).repeat(2)[:, None]  # for the real and imaginary parts
FILTERS = ((EDGES[:-1] <= BINS) & (EDGES[1:] > BINS)).astype(np.float32)
ENERGY_FLOOR = np.float32(1e-3)  # relative to the band's mean energy


def compute_log_band_energies(av_input: AudioVisualInput) -> Floats:
    """Return (band frames, bands) natural log energies of non-overlapping windows."""
    frames = np.zeros((-(-av_input.frame_count // SUBSAMPLING_FACTOR), len(WINDOW)), np.float32)
    samples = av_input.samples[: frames.size]
    frames.ravel()[: len(samples)] = samples
    frames *= WINDOW
    spectra = scipy.fft.rfft(frames).view(np.float32)
    energies = np.square(spectra, out=spectra) @ FILTERS
    return np.log(energies + ENERGY_FLOOR * energies.mean(axis=0) + np.float32(1e-20))


def split_into_chunks(
    av_input: AudioVisualInput, max_duration: float = 60.0
) -> list[AudioVisualInput]:
    """Split at band frame boundaries into equal chunks of <= `max_duration` seconds."""
    if (count := int(np.ceil(av_input.duration / max_duration))) <= 1:
        return [av_input]
    start_frames = np.round(np.arange(count) * av_input.duration / count / BAND_FRAME_SHIFT)
    starts = (start_frames * BAND_FRAME_SHIFT).tolist()
    return list(map(av_input.slice, starts, [*starts[1:], av_input.duration]))
