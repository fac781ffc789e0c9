"""Sufficient statistics of labeled frames, for estimating linear projections."""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Ints


@dataclass(frozen=True)
class ScatterStats:
    counts: Floats  # (classes,)
    sums: Floats  # (classes, dims)
    scatters: Floats  # sums of x xᵀ: (classes, dims, dims), or (1, dims, dims) for all classes

    @classmethod
    def from_frames(
        cls, frames: Floats, labels: Ints, class_count: int, by_class: bool = False
    ) -> "ScatterStats":
        counts = np.bincount(labels, minlength=class_count)
        groups = np.split(frames[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
        sums = [group.sum(axis=0) for group in groups]
        scatters = [group.T @ group for group in (groups if by_class else [frames])]
        return cls(*(np.array(values, dtype=np.float64) for values in (counts, sums, scatters)))

    def __add__(self, other: "ScatterStats") -> "ScatterStats":
        return ScatterStats(
            self.counts + other.counts, self.sums + other.sums, self.scatters + other.scatters
        )

    @property
    def mean(self) -> Floats:
        return self.sums.sum(axis=0) / self.counts.sum()

    @property
    def class_means(self) -> Floats:
        return self.sums / np.maximum(self.counts, 1)[:, None]

    @property
    def covariance(self) -> Floats:
        return self.scatters.sum(axis=0) / self.counts.sum() - np.outer(self.mean, self.mean)

    @property
    def class_scatters(self) -> Floats:
        """(classes, dims, dims) scatter about each class's mean. Requires `by_class=True`."""
        return self.scatters - self.sums[:, :, None] * self.class_means[:, None, :]
