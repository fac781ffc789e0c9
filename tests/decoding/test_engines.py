"""Best paths and posteriors of both engines against the enumeration of all paths."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from avsr.base.errors import UserError
from avsr.decoding import pruning
from avsr.decoding.factory import create_engine
from avsr.decoding.pruning import BeamOptions
from tests.decoding.enumeration import enumerate_paths, make_graph, make_random_graph


def test_find_best_path_on_five_arc_graph(engine):
    arcs = [(0, 1, 0, 1, 0), (1, 1, 0, -1, 0), (1, 2, 1, 2, 0), (1, 2, 2, 3, -5), (2, 2, 1, -1, 0)]
    graph = make_graph(arcs, {2: 0.0})
    scores = np.array([[0, -1, -1], [0, -1, -1], [-9, -3, 0], [-9, 0, -9]], np.float32)
    assert graph.words[engine.find_best_path(graph, scores)].tolist() == [1, -1, 2, -1]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("lane_count", [1, 19])
def test_find_best_paths_matches_enumeration(engine, search_mode, seed, lane_count):
    rng = np.random.default_rng(seed)
    graph = make_random_graph(rng)
    scores = rng.normal(-80, 3, (6, len(graph.pdf_ids), lane_count)).astype(np.float32)
    lm_scales, penalties = rng.uniform(0.5, 4, lane_count), rng.normal(0, 2, lane_count)
    best_paths = engine.find_best_paths(graph, scores, lm_scales, penalties)
    assert len(best_paths) == lane_count
    for lane, arcs in enumerate(best_paths):
        paths = enumerate_paths(graph, scores[..., lane], lm_scales[lane], penalties[lane])
        assert paths[tuple(arcs)] == pytest.approx(max(paths.values()), abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_compute_posteriors_matches_enumeration(engine, seed):
    rng = np.random.default_rng(seed)
    graph = make_random_graph(rng)
    scores = rng.normal(-80, 2, (6, len(graph.pdf_ids))).astype(np.float32)
    paths = enumerate_paths(graph, scores)
    total_score = logsumexp(list(paths.values()))
    label_posteriors, arc_occupancies = np.zeros(scores.shape), np.zeros(len(graph.sources))
    for arcs, score in paths.items():
        label_posteriors[np.arange(6), graph.labels[list(arcs)]] += np.exp(score - total_score)
        np.add.at(arc_occupancies, list(arcs), np.exp(score - total_score))
    posteriors = engine.compute_posteriors(graph, scores)
    assert posteriors.total_score == pytest.approx(total_score, abs=1e-3)
    np.testing.assert_allclose(posteriors.label_posteriors, label_posteriors, atol=1e-4)
    np.testing.assert_allclose(posteriors.arc_occupancies, arc_occupancies, atol=1e-4)


def test_engine_returns_none_without_complete_path(engine, search_mode):
    graph = make_graph([(0, 1, 0, 1, 0), (1, 2, 0, -1, 0), (2, 3, 0, -1, 0)], {3: 0.0})
    scores = np.zeros((2, 1), np.float32)
    assert engine.find_best_path(graph, scores) is None
    assert engine.compute_posteriors(graph, scores) is None
    assert engine.make_lattice(graph, scores) is None


def test_engine_keeps_only_complete_path_despite_low_score(engine, search_mode):
    graph = make_graph([(0, 0, 0, -1, 0), (0, 1, 1, 1, 0), (1, 2, 1, -1, 0)], {2: 0.0})
    scores = np.tile(np.float32([0, -5000]), (5, 1))
    assert graph.labels[engine.find_best_path(graph, scores)].tolist() == [0, 0, 0, 1, 1]
    assert engine.compute_posteriors(graph, scores).total_score == pytest.approx(-10000)
    assert engine.make_lattice(graph, scores).find_nbest(5) == [((1,), pytest.approx(-10000))]


@pytest.mark.parametrize(
    ("options", "expected_word"),
    [(BeamOptions(), 2), (BeamOptions(beam=5.0), 1), (BeamOptions(max_active=1), 1)],
)
def test_find_best_path_applies_beam_options(engine, options, expected_word, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_EXACT_ARCS", 0)
    if type(engine).__name__ == "K2Engine":
        monkeypatch.setattr("avsr.decoding.k2_engine.MIN_ACTIVE", 0)
    arcs = [(0, 1, 0, 1, 0), (1, 1, 0, -1, 0), (0, 2, 1, 2, 0), (2, 2, 1, -1, 0)]
    graph = make_graph(arcs, {1: 0.0, 2: 0.0})
    scores = np.zeros((60, 2), np.float32)
    scores[0, 1], scores[40, 0] = -20, -50  # word 2 is 20 behind until frame 40, and then best
    path = replace(engine, beam_options=options).find_best_path(graph, scores)
    assert graph.words[path[0]] == expected_word


@pytest.mark.parametrize("name", ["beam", "max_active", "lattice_beam"])
@pytest.mark.parametrize("value", [0, -1, math.inf, math.nan])
def test_beam_options_reject_invalid_value(name, value):
    with pytest.raises(UserError, match=f"^{name} must be finite and > 0, got {value}"):
        BeamOptions(**{name: value})


def test_iter_retry_beams_rejects_too_many_frames():
    with pytest.raises(UserError, match="Cannot search 10000000 frames"):
        next(BeamOptions().iter_retry_beams(10**7, 1.0))


def test_create_engine_passes_beam_options():
    options = BeamOptions(lattice_beam=8.0)
    assert create_engine("auto", beam_options=options).beam_options == options


def test_create_engine_raises_without_k2(monkeypatch):
    monkeypatch.setattr("avsr.decoding.k2_fsa.has_k2", lambda: False)
    with pytest.raises(UserError, match="--engine k2 needs k2"):
        create_engine("k2")
