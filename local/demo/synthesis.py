"""Formant synthesis: a pulse train through resonators, plus frication noise (Klatt, 1980)."""

import numpy as np

from avsr.base import Floats
from avsr.media import SAMPLE_RATE, Samples
from demo.phones import CONTROL_RATE, Articulation

HOP = SAMPLE_RATE // CONTROL_RATE
OVERLAP = 4
FREQUENCIES = np.fft.rfftfreq(HOP * OVERLAP, 1 / SAMPLE_RATE)
BANDWIDTHS = (90.0, 110.0, 160.0)
BACKGROUND_NOISE_STD = 0.0005


def synthesize_speech(
    articulation: Articulation, is_female: bool, rng: np.random.Generator
) -> Samples:
    """Synthesize `articulation` with a random pitch and vocal tract length."""
    sample_count = len(articulation.formants) * HOP
    pitch = rng.uniform(175, 220) if is_female else rng.uniform(95, 135)
    formants = articulation.formants * rng.uniform(0.97, 1.04) * (1.09 if is_female else 1.0)
    voicing, frication, frication_frequency = articulation.sources.T[:, :, None]
    voiced = _apply_filter(
        _generate_pulses(articulation, pitch, sample_count),
        voicing * _compute_vocal_tract_gain(formants),
    )
    unvoiced = _apply_filter(
        rng.normal(0, 0.25, sample_count), frication * _compute_bandpass_gain(frication_frequency)
    )
    speech = rng.uniform(0.04, 0.08) * (voiced + unvoiced) / voiced.std()
    return (speech + rng.normal(0, BACKGROUND_NOISE_STD, sample_count)).astype(np.float32)


def _generate_pulses(articulation: Articulation, pitch: float, sample_count: int) -> Floats:
    """Generate one pulse per glottal period, with the pitch falling within each word."""
    knots = [time for word in articulation.words for time in (word.start, word.end)]
    contour = np.interp(
        np.arange(sample_count) / SAMPLE_RATE, knots, [1.1, 0.9] * (len(knots) // 2)
    )
    periods = np.floor(np.cumsum(pitch * contour / SAMPLE_RATE))
    return np.diff(periods, prepend=0) * np.sqrt(SAMPLE_RATE / pitch) / 2


def _compute_vocal_tract_gain(formants: Floats) -> Floats:
    """Return the gain (frames, frequencies) of cascaded resonators and the spectral tilt."""
    gain = (
        _compute_resonator_gain(3500.0, 250.0)
        * _compute_resonator_gain(4500.0, 300.0)
        / np.hypot(1, FREQUENCIES / 300)
    )
    for center, bandwidth in zip(formants.T, BANDWIDTHS, strict=True):
        gain = gain * _compute_resonator_gain(center[:, None], bandwidth)
    return gain


def _compute_resonator_gain(center: Floats | float, bandwidth: float) -> Floats:
    return center**2 / np.hypot(center**2 - FREQUENCIES**2, bandwidth * FREQUENCIES)


def _compute_bandpass_gain(center: Floats) -> Floats:
    return 4 / (1 + ((FREQUENCIES - center) / 900) ** 2)


def _apply_filter(source: Floats, gains: Floats) -> Floats:
    """Filter `source` with time-varying `gains` (frames, frequencies), by overlap-add."""
    window_length, frame_count = HOP * OVERLAP, len(gains)
    frames = np.lib.stride_tricks.sliding_window_view(
        np.pad(source, window_length // 2), window_length
    )[::HOP]
    window = np.hanning(window_length)
    filtered_frames = np.fft.irfft(np.fft.rfft(frames[:frame_count] * window) * gains) * window
    output = np.zeros((frame_count + OVERLAP, HOP))
    for index, block in enumerate(np.split(filtered_frames, OVERLAP, axis=1)):
        output[index : index + frame_count] += block
    return output.ravel()[window_length // 2 :][: len(source)]
