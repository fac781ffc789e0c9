"""PCA, LDA and MLLT. Each estimator returns an (output dims, dims) projection matrix."""

import numpy as np

from avsr.base import Floats
from avsr.stats.scatter import ScatterStats

RIDGE = 1e-5  # relative to the mean variance; regularizes constant and duplicate features


def estimate_pca(covariance: Floats, dims: int) -> Floats:
    """Return the `dims` unit eigenvectors with the largest eigenvalues, in decreasing order."""
    axes = np.linalg.eigh(covariance)[1].T[::-1][:dims]
    max_entries = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return axes * np.sign(max_entries)[:, None]  # signs independent of the LAPACK build


def estimate_lda(stats: ScatterStats, dims: int, shrinkage: float = 0.0) -> Floats:
    """Estimate the LDA projection, scaled to unit within-class variance.

    `shrinkage` interpolates the within-class covariance with its diagonal.
    """
    offsets = stats.class_means - stats.mean
    between = (offsets.T * stats.counts) @ offsets / stats.counts.sum()
    within = stats.covariance - between
    within = (1 - shrinkage) * within + shrinkage * np.diag(np.diag(within))
    whitening = compute_whitening_matrix(within)
    return estimate_pca(whitening @ between @ whitening.T, dims) @ whitening


def compute_whitening_matrix(covariance: Floats) -> Floats:
    """Compute W such that W C Wᵀ = I, with bounded gain in directions of zero variance."""
    stds = np.sqrt(np.maximum(np.diag(covariance), 0))
    stds[stds <= RIDGE * stds.max()] = np.inf
    variances, axes = np.linalg.eigh(covariance / np.outer(stds, stds))
    return (axes / np.sqrt(np.maximum(variances, 0) + RIDGE)).T / stds


def estimate_mllt(stats: ScatterStats, iteration_count: int = 10) -> Floats:
    """Estimate the MLLT matrix, which maximizes diagonal-Gaussian likelihood (Gopinath, 1998).

    It is updated row by row (Gales, 1999). Each class covariance is smoothed with the pooled
    covariance, with a prior count of `dims`, so that a rare class cannot make it singular.
    """
    scatters, dims = stats.class_scatters, stats.sums.shape[1]
    pooled = scatters.sum(axis=0) / stats.counts.sum()
    pooled += RIDGE * max(np.trace(pooled) / dims, RIDGE) * np.eye(dims)
    covariances = (scatters + dims * pooled) / (stats.counts + dims)[:, None, None]
    flat, class_priors = covariances.reshape(len(scatters), -1), stats.counts / stats.counts.sum()
    transform = np.eye(dims)
    for _ in range(iteration_count):
        variances = (transform[:, :, None] * transform[:, None, :]).reshape(dims, -1) @ flat.T
        weighted = ((class_priors / variances) @ flat).reshape(dims, dims, dims)
        for row in range(dims):
            cofactors = np.linalg.solve(transform, np.eye(dims)[row])
            direction = np.linalg.solve(weighted[row], cofactors)
            transform[row] = direction / np.sqrt(direction @ cofactors)
    return transform
