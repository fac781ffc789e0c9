"""Numba kernels of `DiagGmmSet`. GMM m consists of the Gaussians `offsets[m]:offsets[m + 1]`.

Rows are indexed rather than iterated over, since numba otherwise loses their contiguity and does
not vectorize.
"""

import numba
import numpy as np

from avsr.base import Floats, Ints

MIN_LOG_RATIO = np.float32(-20.0)  # smaller terms do not change a float32 sum


@numba.njit(cache=True, fastmath=True)
def compute_max_and_sum_exp(scores: Floats, offsets: Ints) -> tuple[Floats, Floats]:
    """Reduce (gaussians, frames) `scores` per GMM to max and sum(exp(scores - max))."""
    maxima = np.empty((len(offsets) - 1, scores.shape[1]), np.float32)
    sums = np.zeros_like(maxima)
    for pdf_id in range(len(maxima)):
        maximum, total = maxima[pdf_id], sums[pdf_id]
        first, end = offsets[pdf_id], offsets[pdf_id + 1]
        for frame in range(len(maximum)):
            maximum[frame] = scores[first, frame]
        for gaussian in range(first + 1, end):
            row = scores[gaussian]
            for frame in range(len(maximum)):
                maximum[frame] = max(maximum[frame], row[frame])
        for gaussian in range(first, end):
            row = scores[gaussian]
            for frame in range(len(maximum)):
                total[frame] += _approximate_exp(row[frame] - maximum[frame])
    return maxima, sums


@numba.njit(cache=True, fastmath=True)
def _approximate_exp(score: np.float32) -> np.float32:
    """Compute exp(score) within 2e-6 for score <= 0. Unlike libm's exp, this vectorizes."""
    x = max(score, MIN_LOG_RATIO) * np.float32(1 / 32)
    higher_terms = np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))
    result = np.float32(1) + x * (np.float32(1) + x * higher_terms)
    for _ in range(5):
        result *= result
    return result


@numba.njit(cache=True, fastmath=True)
def accumulate_stats(
    stats: Floats,
    expanded: Floats,
    natural_params: Floats,
    offsets: Ints,
    pdf_ids: Ints,
    weights: Floats,
) -> None:
    """Add each row of `expanded` to `stats`, times its weight and its GMM's Gaussian posteriors."""
    posteriors = np.empty(np.diff(offsets).max(), np.float32)
    for row in range(len(expanded)):
        frame, first = expanded[row], offsets[pdf_ids[row]]
        size = offsets[pdf_ids[row] + 1] - first
        for gaussian in range(size):
            parameters, score = natural_params[first + gaussian], np.float32(0)
            for dim in range(len(frame)):
                score += parameters[dim] * frame[dim]
            posteriors[gaussian] = score
        maximum, total = posteriors[:size].max(), np.float32(0)
        for gaussian in range(size):
            posteriors[gaussian] = _approximate_exp(posteriors[gaussian] - maximum)
            total += posteriors[gaussian]
        for gaussian in range(size):
            if posteriors[gaussian] > 1e-4:
                target, weight = (
                    stats[first + gaussian],
                    weights[row] * posteriors[gaussian] / total,
                )
                for dim in range(len(frame)):
                    target[dim] += weight * frame[dim]
