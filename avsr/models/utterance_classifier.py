"""A linear classifier of utterance-level statistics, with the interface of an emission model."""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Ints
from avsr.features.transforms import Affine
from avsr.models.emission import EmissionModel

DELTA_LAG = 3  # frames
LOG_FLOOR = 1e-3
ENERGY_THRESHOLD = 0.35  # as a fraction of the range from the 10th to the 95th energy percentile


@dataclass(frozen=True)
class StatisticsPooling:
    """Pools each feature over time.

    The statistics are the mean, the log standard deviation, the log mean absolute delta, the 10th
    and 90th percentiles, and the centered means of `parts` equal segments. With `endpoints`, the
    first feature must be an energy: it trims leading and trailing silence, and the log of the
    remaining length is appended.
    """

    parts: int = 3
    endpoints: bool = False

    def __call__(self, features: Floats) -> Floats:
        """Map (frames, dims) `features` to one vector."""
        if self.endpoints:
            floor, peak = np.percentile(features[:, 0], [10, 95])
            speech = np.flatnonzero(features[:, 0] >= floor + ENERGY_THRESHOLD * (peak - floor))
            features = features[speech[0] : speech[-1] + 1]
        padding = max(max(self.parts, DELTA_LAG + 1) - len(features), 0)
        features = np.pad(features, ((0, padding), (0, 0)), "edge")
        mean = features.mean(axis=0)
        mean_delta = np.abs(features[DELTA_LAG:] - features[:-DELTA_LAG]).mean(axis=0)
        log_scales = np.log(np.array([features.std(axis=0), mean_delta]) + LOG_FLOOR)
        deciles = np.sort(features, axis=0)[[len(features) // 10, -1 - len(features) // 10]]
        trend = [x.mean(axis=0) - mean for x in np.array_split(features, max(self.parts, 1))]
        log_length = [np.log(len(features))] if self.endpoints else []
        return np.concatenate([mean, *log_scales, *deciles, *trend[: self.parts], log_length])


@dataclass(frozen=True, eq=False)
class UtteranceClassifier(EmissionModel, name="summary"):
    """Every pdf of a word gets that word's score at every frame."""

    pooling: StatisticsPooling
    classifier: Affine  # from the pooled statistics to pdf scores

    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        scores = self.classifier(self.pooling(features)).astype(np.float32)
        return np.tile(scores if states is None else scores[states], (len(features), 1))
