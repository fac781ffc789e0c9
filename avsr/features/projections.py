"""Linear transforms that are estimated from the training frames and their alignments."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from avsr.base import ConfigError, Floats, check_ranges
from avsr.features.transforms import Affine, FeatureTransform
from avsr.stats import ScatterStats, estimate_lda, estimate_mllt, estimate_pca


class Projection(FeatureTransform):
    """A transform that training replaces by the `Affine` that `fit` returns."""

    needs_class_scatters: ClassVar[bool] = False

    @abstractmethod
    def estimate_matrix(self, stats: ScatterStats) -> Floats:
        """Return the (output dims, input dims) projection matrix."""

    def fit(self, stats: ScatterStats) -> Affine:
        axes = self.estimate_matrix(stats)
        offset = (-axes @ stats.mean).astype(np.float32)  # maps the training mean to zero
        return Affine(np.ascontiguousarray(axes.T, np.float32), offset)

    def __call__(self, features: Floats) -> Floats:
        raise ConfigError(f"`{self.registry_name}` must be fitted before it is applied.")


@dataclass(frozen=True)
class DimensionReduction(Projection):
    """A projection to at most `dims` dimensions."""

    dims: int = 40

    def __post_init__(self) -> None:
        check_ranges(self, dims="[1, inf]")


@dataclass(frozen=True)
class Pca(DimensionReduction, name="pca"):
    def estimate_matrix(self, stats: ScatterStats) -> Floats:
        return estimate_pca(stats.covariance, self.dims)


@dataclass(frozen=True)
class EnergySelection(DimensionReduction, name="strongest"):
    """Selects the `dims` dimensions with the highest energy in the training data."""

    def estimate_matrix(self, stats: ScatterStats) -> Floats:
        energies = np.diag(stats.scatters.sum(axis=0))
        return np.eye(len(energies))[np.argsort(-energies, kind="stable")[: self.dims]]


@dataclass(frozen=True)
class Lda(DimensionReduction, name="lda"):
    shrinkage: float = 0.0

    def estimate_matrix(self, stats: ScatterStats) -> Floats:
        return estimate_lda(stats, self.dims, self.shrinkage)


@dataclass(frozen=True)
class Mllt(Projection, name="mllt"):
    needs_class_scatters = True

    def estimate_matrix(self, stats: ScatterStats) -> Floats:
        return estimate_mllt(stats)


@dataclass(frozen=True)
class TotalVarianceNormalization(Projection, name="balance"):
    """Scales to a total variance of 1, so that shape and texture weigh equally in a joint `pca`."""

    def estimate_matrix(self, stats: ScatterStats) -> Floats:
        variances = np.diag(stats.covariance)
        return np.eye(len(variances)) / np.sqrt(max(variances.sum(), np.finfo(np.float32).eps))
