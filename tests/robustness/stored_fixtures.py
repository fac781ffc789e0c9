"""The location of the stored-format fixtures, and an input for their GRID model."""

from pathlib import Path

import numpy as np

from avsr.features.av_input import CONFIDENCE_KEY, AudioVisualInput, TimeSeries

FORMATS_DIRECTORY = Path(__file__).with_name("formats")


def synthesize_av_input(recognizer):
    """Return 3 s of a frequency-modulated tone, with sinusoidal DCT features."""
    times, frame_indices = np.arange(48000) / 16000, np.arange(75)[:, None]
    samples = (np.sin(900 * times + 300 * np.sin(7 * times)) * np.sin(times) / 2).astype(np.float32)
    series = {CONFIDENCE_KEY: TimeSeries(np.ones(75, np.float32), 0.0, 0.04)}
    for extractor in recognizer.visual_extractors:
        values = 50 * np.sin(frame_indices * np.arange(1, extractor.count + 1) / 40)
        series[extractor.key] = TimeSeries(values.astype(np.float32), 0.0, 0.04)
    return AudioVisualInput(3.0, samples, series)
