"""Running several visual extractors in one pass over a mouth track."""

from collections.abc import Iterable, Sequence

import numpy as np

from avsr.base import Floats
from avsr.features.av_input import CONFIDENCE_KEY, TimeSeries
from avsr.features.extractor import VisualExtractor
from avsr.lips import Mouths

DEFAULT_FRAME_SHIFT = 0.04  # seconds; for a single frame, whose rate cannot be measured


def extract_visual_features(
    track: Iterable[Mouths], extractors: Sequence[VisualExtractor], origin: float = 0.0
) -> dict[str, TimeSeries]:
    """Return the features and the tracker's confidence, timed relative to `origin` seconds."""
    extractors_by_key = {extractor.key: extractor for extractor in extractors}
    blocks: dict[str, list[Floats]] = {key: [] for key in [CONFIDENCE_KEY, *extractors_by_key]}
    timestamps = []
    for mouths in track:
        timestamps.append(mouths.times)
        blocks[CONFIDENCE_KEY].append(mouths.confidence)
        for key, extractor in extractors_by_key.items():
            blocks[key].append(extractor.extract(mouths))
    if not timestamps:
        return {}
    times = np.concatenate(timestamps) - origin
    return {key: _resample_uniformly(np.concatenate(rows), times) for key, rows in blocks.items()}


def _resample_uniformly(values: Floats, times: Floats) -> TimeSeries:
    """Resample `values` at about the median frame rate, so that a variable rate causes no drift."""
    duration = float(times[-1] - times[0])
    if duration <= 0:
        return TimeSeries(values[:1].astype(np.float32), float(times[0]), DEFAULT_FRAME_SHIFT)
    interval_count = max(round(duration / max(float(np.median(np.diff(times))), 0.005)), 1)
    uniform_times = np.linspace(times[0], times[-1], interval_count + 1)
    positions = np.interp(uniform_times, times, np.arange(len(times))).round(3)
    rows = np.ascontiguousarray(TimeSeries(values, 0.0, 1.0).interpolate(positions), np.float32)
    return TimeSeries(rows, float(times[0]), duration / interval_count)
