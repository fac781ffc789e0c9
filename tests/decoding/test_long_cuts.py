"""Cuts that are long enough for float32 rounding and k2's 16-bit frame counts to matter."""

import numpy as np
import pytest

from avsr.decoding.numba_engine import NumbaEngine
from tests.decoding.enumeration import make_graph

# Two one-state words that alternate. Label 2 is on no arc that a complete path can take.
GRAPH = make_graph(
    [
        *[(0, 1, 0, 1, -0.7), (1, 1, 0, -1, -0.3), (1, 2, 1, 2, -1.3)],
        *[(2, 2, 1, -1, -0.3), (2, 1, 0, 1, -1.3), (3, 2, 2, -1, 0)],
    ],
    {1: 0.0, 2: 0.0},
)
WORD_FRAMES = 500


def make_noisy_scores(frame_count, seed):
    """Return the true labels, and scores in which they are far below the best, as in noise."""
    labels = np.arange(frame_count) // WORD_FRAMES % 2
    scores = np.random.default_rng(seed).normal(-230, 3, (frame_count, 3))
    scores[np.arange(frame_count), labels] += 60
    scores[:, 2] = 0
    return labels, scores.astype(np.float32)


@pytest.mark.parametrize("frame_count", [3000, 6000])
@pytest.mark.parametrize("seed", range(2))
def test_engine_keeps_best_path_despite_float32_rounding(engine, search_mode, frame_count, seed):
    labels, scores = make_noisy_scores(frame_count, seed)
    lane_scores = np.dstack([scores, 8 * scores, scores / 100 + 10 * np.eye(3)[labels]])
    for path in engine.find_best_paths(GRAPH, lane_scores, np.ones(3), np.zeros(3)):
        np.testing.assert_array_equal(GRAPH.labels[path], labels)
    [(words, _)] = engine.make_lattice(GRAPH, scores, lattice_beam=0.5).find_nbest(5)
    assert words == (1, 2) * (frame_count // (2 * WORD_FRAMES))


def test_find_best_path_beyond_16_bit_frame_count(engine):
    labels, scores = make_noisy_scores(66_100, 0)
    path = engine.find_best_path(GRAPH, scores)
    np.testing.assert_array_equal(GRAPH.labels[path], labels)
    np.testing.assert_array_equal(path, NumbaEngine().find_best_path(GRAPH, scores))


def test_compute_posteriors_beyond_16_bit_frame_count(engine):
    labels, scores = make_noisy_scores(66_100, 0)
    posteriors = engine.compute_posteriors(GRAPH, scores)
    np.testing.assert_allclose(posteriors.label_posteriors, np.eye(3)[labels], atol=1e-3)
