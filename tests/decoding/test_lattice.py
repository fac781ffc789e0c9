"""Lattices of random graphs on both engines, against the enumeration of all paths."""

import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from avsr.decoding import lattice_search, state_lattice
from avsr.decoding.composition import ConstrainedGraph
from avsr.decoding.lattice import POSTERIOR_SCALE
from avsr.decoding.numba_engine import NumbaEngine
from avsr.decoding.pruning import BeamOptions
from avsr.graph.fsa import build_prefix_tree
from tests.decoding.enumeration import enumerate_paths, make_graph, make_random_graph

FRAME_COUNT, LM_SCALE, PENALTY = 7, 1.5, 0.7


def make_search_inputs(seed):
    rng = np.random.default_rng(seed)
    graph = make_random_graph(rng)
    scores = rng.normal(-80, 6, (FRAME_COUNT, len(graph.pdf_ids))).astype(np.float32)
    return graph, scores, LM_SCALE, PENALTY


def get_sentence(graph, arcs):
    return tuple(int(word) for word in graph.words[list(arcs)] if word > 0)


def enumerate_sentences(graph, *inputs):
    """Map each word sequence to the score of its best path."""
    paths = sorted(enumerate_paths(graph, *inputs).items(), key=lambda path: path[1])
    return {get_sentence(graph, arcs): score for arcs, score in paths}


def enumerate_word_posteriors(graph, *inputs):
    """Map each (word, start frame, next word's start frame) to its posterior.

    Paths that start the same words at the same frames and states count once, with the best score.
    """
    segmentations = {}
    for arcs, score in sorted(enumerate_paths(graph, *inputs).items(), key=lambda path: path[1]):
        starts = [(graph.words[arc], frame, graph.sources[arc]) for frame, arc in enumerate(arcs)]
        segmentations[tuple(start for start in starts if start[0] > 0)] = score
    probabilities = softmax(POSTERIOR_SCALE * np.array(list(segmentations.values())))
    posteriors = defaultdict(float)
    for starts, probability in zip(segmentations, probabilities, strict=True):
        frames = [*(frame for _, frame, _ in starts), FRAME_COUNT]
        for (word, start, _), end in zip(starts, frames[1:], strict=True):
            posteriors[word, start, end] += probability
    return dict(posteriors)


def sum_word_posteriors(lattice):
    posteriors = defaultdict(float)
    for arc in np.flatnonzero(lattice.words > 0):
        start, end = lattice.state_frames[[lattice.sources[arc], lattice.targets[arc]]]
        posteriors[lattice.words[arc], start, end] += lattice.posteriors[arc]
    return dict(posteriors)


@pytest.fixture
def unlimited_density(monkeypatch):
    monkeypatch.setattr(state_lattice, "MAX_WORD_ARCS_PER_FRAME", 1000)


@pytest.mark.parametrize("seed", range(20))
def test_find_nbest_matches_enumeration(engine, search_mode, unlimited_density, seed):
    inputs = make_search_inputs(seed)
    expected = enumerate_sentences(*inputs)
    lattice = engine.make_lattice(*inputs)
    assert dict(lattice.find_nbest(1000)) == pytest.approx(expected, abs=0.01)
    expected_scores = sorted(expected.values(), reverse=True)[:5]
    assert [score for _, score in lattice.find_nbest(5)] == pytest.approx(expected_scores, abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_word_posteriors_match_enumeration(engine, search_mode, unlimited_density, seed):
    inputs = make_search_inputs(seed)
    posteriors = sum_word_posteriors(engine.make_lattice(*inputs))
    assert posteriors == pytest.approx(enumerate_word_posteriors(*inputs), abs=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_make_lattice_keeps_sentences_within_lattice_beam(engine, search_mode, seed):
    inputs, beam = make_search_inputs(seed), 8.0
    sentences = enumerate_sentences(*inputs)
    costs = {words: max(sentences.values()) - score for words, score in sentences.items()}
    lattice = replace(engine, beam_options=BeamOptions(lattice_beam=beam)).make_lattice(*inputs)
    nbest = {words for words, _ in lattice.find_nbest(1000)}
    assert {words for words in costs if costs[words] <= beam} <= nbest
    assert max(costs[words] for words in nbest) <= beam + 0.11


@pytest.mark.parametrize("seed", range(20))
def test_numba_lattice_equals_k2_lattice(search_mode, seed, monkeypatch):
    k2 = pytest.importorskip("k2")
    from avsr.decoding.k2_engine import K2Engine

    inputs = make_search_inputs(seed)
    lattice = NumbaEngine().make_lattice(*inputs)
    monkeypatch.setattr(lattice_search, "_collect_arcs", None)  # k2 must not use numba's search
    k2_lattice = K2Engine().make_lattice(*inputs)
    for name in ("sources", "targets", "words", "scores", "state_frames", "word_end_frames"):
        np.testing.assert_array_equal(getattr(lattice, name), getattr(k2_lattice, name))
    assert lattice.find_nbest(10) == k2_lattice.find_nbest(10)

    fsas = k2.create_fsa_vec([k2_lattice.fsa()])
    fsas.scores = fsas.scores * POSTERIOR_SCALE
    k2_posteriors = fsas.get_arc_post(use_double_scores=True, log_semiring=True).exp().numpy()
    k2_posteriors = k2_posteriors[np.argsort(fsas.graph_arcs.numpy())][:-1]
    np.testing.assert_allclose(lattice.posteriors, k2_posteriors, atol=1e-4)


def make_word_loop(word_count):
    """Make a graph in which any word follows any other, and each has one state with a self-loop."""
    words = range(1, word_count + 1)
    arcs = [(source, word, word - 1, word, -1) for source in (0, *words) for word in words]
    arcs += [(word, word, word - 1, -1, 0) for word in words]
    return make_graph(arcs, dict.fromkeys(words, 0.0))


def test_make_lattice_limits_density_without_changing_result(search_mode, monkeypatch):
    graph, frame_count = make_word_loop(100), 50
    scores = np.random.default_rng(0).normal(0, 5, (frame_count, 100)).astype(np.float32)
    frames, _ = NumbaEngine().find_lattice_arcs(graph, scores, 1.0, 0.0, 300.0)
    lattice = NumbaEngine().make_lattice(graph, scores)
    assert len(frames) < frame_count * len(graph.sources) / 5
    assert len(lattice.words) < 1.1 * state_lattice.MAX_WORD_ARCS_PER_FRAME * frame_count
    [(words, _)] = lattice.find_nbest(1)
    assert words == get_sentence(graph, NumbaEngine().find_best_path(graph, scores))

    monkeypatch.setattr(lattice_search, "INITIAL_ARCS_PER_STATE", 1000)
    monkeypatch.setattr(state_lattice, "MAX_STATES_PER_FRAME", 1000)
    monkeypatch.setattr(state_lattice, "MAX_WORD_ARCS_PER_FRAME", 1000)
    narrow_beam = lattice.beam - state_lattice.SCORE_TOLERANCE
    expected = NumbaEngine().make_lattice(graph, scores, lattice_beam=narrow_beam)
    np.testing.assert_array_equal(lattice.scores, expected.scores)


@pytest.mark.parametrize("seed", range(20))
def test_compose_keeps_exactly_the_paths_of_accepted_sentences(seed):
    graph, scores, *_ = make_search_inputs(seed)
    paths = enumerate_paths(graph, scores)
    sentences = sorted({get_sentence(graph, arcs) for arcs in paths})[::2]
    sentence_scores = {words: -1.5 * index for index, words in enumerate(sentences)}
    constrained = ConstrainedGraph.compose(graph, build_prefix_tree(sentence_scores.items()))
    composed_paths = enumerate_paths(constrained.interpolate_scores(4.0, 0.25), scores)
    expected = {
        arcs: score + 0.75 * sentence_scores[words]
        for arcs, score in paths.items()
        if (words := get_sentence(graph, arcs)) in sentence_scores
    }
    actual = {tuple(constrained.arc_map[list(arcs)]): s for arcs, s in composed_paths.items()}
    assert len(actual) == len(composed_paths)
    assert actual == pytest.approx(expected, abs=1e-3)


def test_numba_lattices_import_neither_torch_nor_k2():
    code = """
import sys
import numpy as np
import avsr.recognition.alternatives, avsr.recognition.late_fusion
from avsr.decoding import create_engine
from avsr.decoding.composition import ConstrainedGraph
from tests.decoding.enumeration import make_graph

graph = make_graph([(0, 0, 0, 1, 0.0)], {0: 0.0})
lattice = create_engine("auto").make_lattice(graph, np.zeros((3, 1), np.float32))
lattice.posteriors, ConstrainedGraph.compose(graph, lattice.determinize(5))
print(*sys.modules)
"""
    root = Path(__file__).parents[2]
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).split()
    assert not {"torch", "k2"} & set(modules)
