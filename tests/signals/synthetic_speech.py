"""Synthetic audio and visual features with a common envelope, and so with a known offset."""

import numpy as np
import scipy.ndimage

from avsr.features.av_input import CONFIDENCE_KEY, AudioVisualInput, TimeSeries

FEATURE_KEY = "lips"


def synthesize_input(seed, duration=4.0, audio_delay=0.0, speech_ranges=None, noise=0.003):
    """Delay the audio by `audio_delay` seconds. There is speech only within `speech_ranges`."""
    rng = np.random.default_rng(seed)
    knots = np.arange(-1, duration + 1, 0.01)
    opening = np.exp(3 * scipy.ndimage.gaussian_filter1d(rng.standard_normal(len(knots)), 4))
    if speech_ranges is not None:
        opening *= np.any(
            [(start <= knots) & (knots < end) for start, end in speech_ranges], axis=0
        )
    times, video_times = (
        np.arange(round(duration * 16000)) / 16000,
        np.arange(round(duration * 25)) / 25,
    )
    envelope = 0.05 * np.interp(times - audio_delay, knots, opening) + noise
    features = np.outer(np.interp(video_times, knots, opening), np.linspace(-1, 1, 21))
    features += 0.05 * rng.standard_normal(features.shape)
    series = {CONFIDENCE_KEY: np.ones(len(video_times)), FEATURE_KEY: features}
    return AudioVisualInput(
        duration,
        (envelope * rng.standard_normal(len(times))).astype(np.float32),
        {name: TimeSeries(values.astype(np.float32), 0.0, 0.04) for name, values in series.items()},
    )
