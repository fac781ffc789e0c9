"""A log-linear combination of several models in one stream."""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Ints
from avsr.models.emission import EmissionModel


@dataclass(frozen=True, eq=False)
class LogLinearEnsemble(EmissionModel, name="blend"):
    """The weighted sum of the log scores of `models`, whose features are concatenated."""

    models: tuple[EmissionModel, ...]
    feature_dims: tuple[int, ...]
    weights: tuple[float, ...]

    @property
    def max_reversal_ratio(self) -> float:
        return self.models[int(np.argmax(self.weights))].max_reversal_ratio

    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        blocks = np.split(features, np.cumsum(self.feature_dims)[:-1], axis=1)
        terms = [
            np.float32(weight) * model.scores(np.ascontiguousarray(block), states)
            for model, block, weight in zip(self.models, blocks, self.weights, strict=True)
        ]
        return np.sum(terms, axis=0)
