import itertools

import numpy as np
import pytest
from scipy import stats

from avsr.scoring.bootstrap import compute_paired_p_value, compute_wer_interval
from avsr.scoring.edit_distance import ErrorCounts, align_words, count_word_errors


def compute_edit_distance(reference, hypothesis):
    """Try every sequence of edits."""
    if not reference or not hypothesis:
        return len(reference) + len(hypothesis)
    return min(
        compute_edit_distance(reference[1:], hypothesis[1:]) + (reference[0] != hypothesis[0]),
        compute_edit_distance(reference[1:], hypothesis) + 1,
        compute_edit_distance(reference, hypothesis[1:]) + 1,
    )


def test_align_words_matches_exhaustive_search():
    sentences = [words for size in range(5) for words in itertools.product("ab", repeat=size)]
    for reference, hypothesis in itertools.product(sentences, repeat=2):
        pairs = align_words(reference, hypothesis)
        expected = compute_edit_distance(reference, hypothesis)
        assert (
            count_word_errors(reference, list(hypothesis))
            == ErrorCounts.from_alignments([pairs]).errors
            == expected
        )
        assert tuple(ref_word for ref_word, _ in pairs if ref_word) == reference
        assert tuple(hyp_word for _, hyp_word in pairs if hyp_word) == hypothesis


def test_compute_wer_interval_matches_scipy_in_any_order():
    rng = np.random.default_rng(1)
    words = rng.integers(1, 15, 300)
    errors = rng.binomial(words, 0.2)
    expected = stats.bootstrap(
        (errors, words),
        lambda errors, words, axis: 100 * errors.sum(axis) / words.sum(axis),
        paired=True,
        method="percentile",
        random_state=rng,
    ).confidence_interval
    assert compute_wer_interval(errors, words) == pytest.approx(tuple(expected), abs=0.15)
    assert compute_wer_interval(errors[::-1], words[::-1]) == compute_wer_interval(errors, words)


def test_compute_wer_interval_without_errors_is_binomial_bound():
    expected = stats.binomtest(0, 750).proportion_ci().high
    assert compute_wer_interval([0] * 125, [6] * 125) == pytest.approx((0, 100 * expected))


def test_compute_paired_p_value_approximates_paired_t_test():
    rng = np.random.default_rng(2)
    common_errors = rng.poisson(3, 2000)
    first, second = common_errors + rng.poisson(0.5, 2000), common_errors + rng.poisson(0.53, 2000)
    expected = stats.ttest_rel(first, second).pvalue
    assert compute_paired_p_value(first, second) == pytest.approx(expected, abs=0.04)


def test_compute_paired_p_value_detects_small_consistent_difference():
    errors = list(range(1, 41))
    assert compute_paired_p_value(errors, [count - 1 for count in errors]) < 0.002
    assert compute_paired_p_value(errors, errors) == 1


def test_bootstrap_uses_binomial_bounds_for_few_utterances():
    errors, other_errors = [2, 3, 1, 1, 2, 2], [3, 3, 2, 1, 3, 3]
    assert compute_paired_p_value(errors, other_errors) == pytest.approx(
        stats.binomtest(4, 4).pvalue
    )
    low, high = stats.binomtest(29, 36).proportion_ci(method="wilson")
    assert compute_wer_interval([5, 5, 5, 5, 5, 4], [6] * 6) == pytest.approx(
        (100 * low, 100 * high)
    )
