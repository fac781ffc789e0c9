"""Speaker adaptation of GMM parameters: MAP, MLLR and related methods.

`stats` are the (gaussians, 1 + 2 dims) sufficient statistics of the adaptation data. `prior` is the
weight of the unadapted model, in frames (tau).
"""

from dataclasses import replace

import numpy as np
import scipy

from avsr.base import Bools, Floats
from avsr.stats.gmm import DiagGmmSet

RIDGE = 1e-6


def adapt_means_map(gmms: DiagGmmSet, stats: Floats, prior: float) -> DiagGmmSet:
    """Apply MAP adaptation to the means (Gauvain and Lee, 1994)."""
    shifts = _compute_residuals(gmms, stats) / (stats[:, :1] + prior)
    return replace(gmms, means=gmms.means + shifts)


def adapt_means_mllr(
    gmms: DiagGmmSet, stats: Floats, class_mask: Bools, prior: float
) -> DiagGmmSet:
    """Apply one MLLR transform to the means that `class_mask` (gaussians,) selects.

    Each dimension is a weighted regression (Leggetter and Woodland, 1995). The `prior` count is
    assigned to the unadapted means of all Gaussians, in proportion to their training counts.
    """
    counts = stats[:, 0] * class_mask + prior * gmms.counts / gmms.counts.sum()
    residuals = _compute_residuals(gmms, stats) * class_mask[:, None]
    inputs = np.column_stack([gmms.means, np.ones(len(counts))])
    means = gmms.means.copy()
    for dim, precisions in enumerate(1 / gmms.variances.T):
        gram = (inputs.T * counts * precisions) @ inputs
        row = np.linalg.solve(
            gram + RIDGE * np.eye(len(gram)), precisions * residuals[:, dim] @ inputs
        )
        means[class_mask, dim] += inputs[class_mask] @ row
    return replace(gmms, means=means)


def adapt_means_smoothed(
    gmms: DiagGmmSet, stats: Floats, prior: float, length_scale: float
) -> DiagGmmSet:
    """Add one shift to all means of each GMM, interpolated from similar GMMs if it has no data.

    The shifts are the posterior mean of a Gaussian process over the GMM centers. `length_scale` is
    relative to the typical distance between two centers.
    """
    starts = gmms.offsets[:-1]
    centers = np.add.reduceat(gmms.counts[:, None] * gmms.means, starts)
    centers /= gmms.occupancies[:, None] * np.sqrt(gmms.variances.mean(axis=0))
    counts = np.add.reduceat(stats[:, 0], starts)
    observed = counts > 0
    shifts = (
        np.add.reduceat(_compute_residuals(gmms, stats), starts)[observed] / counts[observed, None]
    )
    distances = scipy.spatial.distance.cdist(centers, centers[observed], "sqeuclidean")
    kernel = np.exp(-distances / (4 * length_scale**2 * centers.var(axis=0).sum() + 1e-12))
    smoothed_shifts = kernel @ np.linalg.solve(
        kernel[observed] + np.diag(prior / counts[observed]), shifts
    )
    return replace(gmms, means=gmms.means + smoothed_shifts[gmms.pdf_ids])


def scale_variances(gmms: DiagGmmSet, stats: Floats, prior: float) -> DiagGmmSet:
    """Scale the variances by a factor per dimension, estimated from `stats` (Gales, 1998)."""
    counts, (first_order, second_order) = stats[:, :1], np.split(stats[:, 1:], 2, axis=1)
    squares = second_order - 2 * first_order * gmms.means + counts * gmms.means**2
    factors = ((squares / gmms.variances).sum(axis=0) + prior) / (counts.sum() + prior)
    return replace(gmms, variances=gmms.variances * factors)


def inflate_variances(gmms: DiagGmmSet, factor: float, pooling: float) -> DiagGmmSet:
    """Interpolate the log variances with their mean (weight `pooling`), and scale by `factor`."""
    log_variances = np.log(gmms.variances)
    return replace(
        gmms,
        variances=factor
        * np.exp(log_variances + pooling * (log_variances.mean(axis=0) - log_variances)),
    )


def _compute_residuals(gmms: DiagGmmSet, stats: Floats) -> Floats:
    """Return the (gaussians, dims) weighted sums of frame minus mean."""
    return stats[:, 1 : 1 + gmms.means.shape[1]] - stats[:, :1] * gmms.means
