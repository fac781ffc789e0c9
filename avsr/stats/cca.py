"""Canonical correlation, mutual information and regression for two sets of Gaussian variables.

Each function takes the joint `covariance`, whose first `split` rows belong to the first set.
"""

from typing import NamedTuple

import numpy as np

from avsr.base import Floats
from avsr.stats.projections import compute_whitening_matrix


class CcaResult(NamedTuple):
    """Canonical projections, sorted by decreasing correlation.

    Row k of `first` and of `second` give unit-variance variates that have correlation
    `correlations[k]` with each other, and 0 with all other variates.
    """

    first: Floats
    second: Floats
    correlations: Floats


def estimate_cca(covariance: Floats, split: int, shrinkage: float = 0.0) -> CcaResult:
    """Estimate CCA (Hotelling, 1936), with `shrinkage` of each covariance towards its diagonal."""
    first, second = (
        compute_whitening_matrix((1 - shrinkage) * block + shrinkage * np.diag(np.diag(block)))
        for block in (covariance[:split, :split], covariance[split:, split:])
    )
    left, correlations, right = np.linalg.svd(
        first @ covariance[:split, split:] @ second.T, full_matrices=False
    )
    return CcaResult(left.T @ first, right @ second, correlations)


def mutual_information(covariance: Floats, split: int) -> float:
    """Compute ½ log₂(|A| |V| / |AV|) in bits (Nock, Iyengar and Neti).

    The result is finite for constant variables too.
    """
    correlations = estimate_cca(covariance, split).correlations
    return float(-0.5 * np.log2(1 - correlations**2).sum())


def estimate_regression(covariance: Floats, split: int) -> Floats:
    """Return the (second dims, first dims) least-squares map from the first set to the second."""
    whitening = compute_whitening_matrix(covariance[:split, :split])
    return covariance[split:, :split] @ whitening.T @ whitening
