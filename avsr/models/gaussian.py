"""A diagonal-covariance GMM for each pdf."""

from dataclasses import dataclass, replace

import numpy as np

from avsr.base import Floats, Ints
from avsr.models.emission import Estimable
from avsr.stats import DiagGmmSet

OCCUPANCY_POWER = 0.2  # as in Kaldi: a pdf with 32 times the occupancy gets twice the Gaussians


@dataclass(frozen=True, eq=False)
class GaussianModel(Estimable, name="gaussians"):
    mixtures: DiagGmmSet
    smoothing: float  # the prior count, in frames, of the GMM's pooled variance in each variance
    frames_per_gaussian: float  # the minimum average occupancy, which limits mixing up

    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        return self.mixtures.compute_log_likelihoods(features, states)

    def statistics(self, features: Floats, states: Ints, weights: Floats) -> Floats:
        return self.mixtures.accumulate_stats(features, states, weights)

    def updated(self, statistics: Floats) -> "GaussianModel":
        return replace(self, mixtures=self.mixtures.update(statistics, self.smoothing))

    def mix_up(self, component_count: int) -> "GaussianModel":
        """Split toward `component_count` Gaussians at the median occupancy. 1 splits nothing."""
        if component_count == 1:
            return self
        occupancies = self.mixtures.occupancies
        targets = np.round(
            component_count * (occupancies / np.median(occupancies)) ** OCCUPANCY_POWER
        )
        sizes = np.minimum(targets, occupancies / self.frames_per_gaussian).astype(int)
        return replace(self, mixtures=self.mixtures.split(sizes))
