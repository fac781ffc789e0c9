"""A set of diagonal-covariance GMMs, one per pdf, stored as one table of Gaussians."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from avsr.base import Floats, Ints, concat_ranges, is_valid_index_array
from avsr.stats import gmm_kernels as kernels

SPLIT_DISTANCE = 0.2  # standard deviations
MIN_OCCUPANCY = 2.0  # Gaussians with a lower count are removed


@dataclass(frozen=True, eq=False)
class DiagGmmSet:
    sizes: Ints  # (pdfs,) number of Gaussians in each GMM
    counts: Floats  # (gaussians,) occupancies in training
    means: Floats  # (gaussians, dims)
    variances: Floats  # (gaussians, dims)

    def __post_init__(self) -> None:
        if not (
            is_valid_index_array(self.sizes - 1, len(self.means))
            and self.sizes.sum() == len(self.means)
            and self.counts.shape + self.means.shape[1:] == self.variances.shape
        ):
            raise ValueError("the GMM sizes, counts, means and variances have inconsistent shapes.")

    @classmethod
    def create_flat(cls, pdf_count: int, dims: int) -> "DiagGmmSet":
        """Create one standard normal Gaussian per pdf, for a flat start."""
        shape = (pdf_count, dims)
        return cls(np.ones(pdf_count, int), np.ones(pdf_count), np.zeros(shape), np.ones(shape))

    @cached_property
    def offsets(self) -> Ints:
        """(pdfs + 1,) index of each GMM's first Gaussian, followed by the total count."""
        return _compute_offsets(self.sizes)

    @cached_property
    def pdf_ids(self) -> Ints:
        """(gaussians,) pdf id of each Gaussian."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def natural_params(self) -> Floats:
        """(gaussians, 1 + 2 dims): row @ expand_features(x) is the weighted log density of x."""
        weights = self.counts / self._sum_within_gmms(self.counts)
        constant = np.log(2 * np.pi * self.variances) + self.means**2 / self.variances
        gconsts = np.log(weights) - 0.5 * constant.sum(axis=1)
        return np.column_stack(
            [gconsts, self.means / self.variances, -0.5 / self.variances]
        ).astype(np.float32)

    def compute_log_likelihoods(self, features: Floats, pdf_ids: Ints | None = None) -> Floats:
        """Compute (frames, pdfs) log likelihoods for `pdf_ids`, by default for all pdfs."""
        natural_params, offsets = self.natural_params, self.offsets
        if pdf_ids is not None:
            natural_params = natural_params[concat_ranges(offsets[pdf_ids], self.sizes[pdf_ids])]
            offsets = _compute_offsets(self.sizes[pdf_ids])
        # Frames are the last axis, so that every inner loop is long and contiguous.
        maxima, sums = kernels.compute_max_and_sum_exp(
            natural_params @ expand_features(features).T, offsets
        )
        maxima += np.log(sums, out=sums)
        return maxima.T

    def accumulate_stats(self, features: Floats, pdf_ids: Ints, weights: Floats) -> Floats:
        """Accumulate (gaussians, 1 + 2 dims) sums of 1, x and x², with frame i in `pdf_ids[i]`."""
        stats = np.zeros(self.natural_params.shape)
        kernels.accumulate_stats(
            stats,
            expand_features(features),
            self.natural_params,
            self.offsets,
            pdf_ids.astype(np.int64),
            weights.astype(np.float32),
        )
        return stats

    def update(self, stats: Floats, smoothing: float = 0.0, floor: float = 0.01) -> "DiagGmmSet":
        """Run the M step. A GMM without data becomes the global Gaussian.

        Each variance is interpolated with its GMM's pooled variance, with weight smoothing /
        (smoothing + occupancy), and floored at `floor` times the global variance.
        """
        global_stats = stats.sum(axis=0) / stats[:, 0].sum()
        stats = stats + 1e-6 * global_stats
        counts = stats[:, 0]
        means, variances = _compute_mean_and_variance(stats)
        prior_weights = (smoothing / (smoothing + counts))[:, None]
        variances += prior_weights * (
            _compute_mean_and_variance(self._sum_within_gmms(stats))[1] - variances
        )
        variance_floor = np.maximum(floor * _compute_mean_and_variance(global_stats[None])[1], 1e-8)
        keep_mask = counts >= MIN_OCCUPANCY
        keep_mask[np.lexsort((-counts, self.pdf_ids))[self.offsets[:-1]]] = True
        sizes = np.bincount(self.pdf_ids[keep_mask])
        return DiagGmmSet(
            sizes,
            counts[keep_mask],
            means[keep_mask],
            np.maximum(variances, variance_floor)[keep_mask],
        )

    def split(self, sizes: Ints) -> "DiagGmmSet":
        """Split the highest-occupancy Gaussians, at most once each, to grow the GMMs to `sizes`."""
        order = np.lexsort((-self.counts, self.pdf_ids))
        split_mask = np.zeros(len(order), bool)
        split_mask[order] = (
            np.arange(len(order)) - self.offsets[self.pdf_ids] < (sizes - self.sizes)[self.pdf_ids]
        )
        parents = np.repeat(np.arange(len(order)), 1 + split_mask)
        signs = np.where(np.diff(parents, prepend=-1) > 0, 1, -1) * split_mask[parents]
        directions = np.random.default_rng(len(order)).standard_normal(self.means.shape)
        perturbations = SPLIT_DISTANCE * directions * np.sqrt(self.variances)
        return DiagGmmSet(
            np.bincount(self.pdf_ids[parents]),
            (self.counts / (1 + split_mask))[parents],
            self.means[parents] + signs[:, None] * perturbations[parents],
            self.variances[parents],
        )

    @property
    def occupancies(self) -> Floats:
        """(pdfs,) total training occupancy of each GMM."""
        return np.add.reduceat(self.counts, self.offsets[:-1])

    def _sum_within_gmms(self, values: Floats) -> Floats:
        """Return, for each Gaussian, the sum of `values` over its GMM."""
        return np.add.reduceat(values, self.offsets[:-1])[self.pdf_ids]


def expand_features(features: Floats) -> Floats:
    """Return (frames, 1 + 2 dims) columns 1, x and x²."""
    ones = np.ones((len(features), 1), np.float32)
    return np.concatenate([ones, features, features * features], axis=1, dtype=np.float32)


def _compute_offsets(sizes: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(sizes)])


def _compute_mean_and_variance(stats: Floats) -> tuple[Floats, Floats]:
    means, squares = np.split(stats[:, 1:] / stats[:, :1], 2, axis=1)
    return means, squares - means**2
