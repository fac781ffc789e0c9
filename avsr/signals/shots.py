"""Shot changes, detected as outliers in the frame-to-frame change of the visual features."""

from functools import lru_cache

import numpy as np

from avsr.features import TimeSeries

MIN_JUMP = 3.5  # times the 90th percentile of the changes; speech stays below 2.5


@lru_cache(maxsize=4)  # a sweep asks for one series in every noise condition
def has_shot_change(features: TimeSeries, confidence: TimeSeries) -> bool:
    """Return whether `features` jump between two frames in which the mouth was found."""
    is_valid = confidence.values > 0
    changes = np.linalg.norm(np.diff(features.values[is_valid], axis=0), axis=1)
    return bool(changes.size and changes.max() > MIN_JUMP * np.quantile(changes, 0.9))
