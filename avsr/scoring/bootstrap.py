"""Bootstrap intervals and significance tests over utterances (Bisani and Ney, ICASSP 2004)."""

from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from avsr.base import Ints

REPLICATIONS = 2000
SIGNIFICANCE_LEVEL = 0.05
MIN_BOOTSTRAP_UTTERANCES = 20  # with fewer, an interval is widened to include the Wilson interval


def compute_wer_interval(errors: Sequence[int], words: Sequence[int]) -> tuple[float, float]:
    """Return the 95% percentile interval of the WER, in percent, from per-utterance counts.

    With no errors the bootstrap has zero variance, so the exact binomial bound is used instead.
    """
    if not any(errors):
        return 0.0, 100 * (1 - (SIGNIFICANCE_LEVEL / 2) ** (1 / max(sum(words), 1)))
    error_sums, word_sums = _sample_bootstrap_sums(errors, words)
    rates = 100 * error_sums / np.maximum(word_sums, 1)
    low, high = np.quantile(rates, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2])
    if len(errors) < MIN_BOOTSTRAP_UTTERANCES and sum(errors) <= sum(words):
        wilson_low, wilson_high = _compute_wilson_interval(sum(errors), sum(words))
        low, high = min(low, wilson_low), max(high, wilson_high)
    return float(low), float(high)


def _compute_wilson_interval(errors: int, words: int) -> tuple[float, float]:
    """Return the interval in percent, treating each word as an independent trial."""
    z = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2)
    center, radius = errors + z**2 / 2, z * (errors * (1 - errors / words) + z**2 / 4) ** 0.5
    return 100 * (center - radius) / (words + z**2), 100 * (center + radius) / (words + z**2)


def compute_paired_p_value(errors: Sequence[int], other_errors: Sequence[int]) -> float:
    """Return the two-sided p-value for equal WERs, from errors on the same utterances."""
    differences = [a - b for a, b in zip(errors, other_errors, strict=True)]
    [sums] = _sample_bootstrap_sums(differences)
    tail_count = min(int((sums <= 0).sum()), int((sums >= 0).sum()))
    # The bootstrap understates the probability that a few differences all have the same sign.
    min_sign_test_p_value = 2 * 0.5 ** sum(map(bool, differences))
    return min(1.0, max(2 * (tail_count + 1) / (REPLICATIONS + 1), min_sign_test_p_value))


def _sample_bootstrap_sums(*columns: Sequence[int]) -> Ints:
    """Return (columns, REPLICATIONS) sums over utterances drawn with replacement.

    Utterances with equal counts are interchangeable, so a multinomial draw over the distinct rows
    suffices. The cost then hardly depends on the utterance count, nor the result on their order.
    """
    rows, counts = zip(*sorted(Counter(zip(*columns, strict=True)).items()), strict=True)
    probabilities = np.array(counts) / sum(counts)
    draws = np.random.default_rng(0).multinomial(sum(counts), probabilities, REPLICATIONS)
    return (draws @ np.array(rows)).T
