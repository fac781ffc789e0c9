"""Compiled HMMs against the enumeration of each stream's state sequences."""

import itertools

import numpy as np
import pytest

from avsr.graph.compiler import GraphCompiler
from avsr.graph.grammar import SlotGrammar
from avsr.graph.lang import LangConfig
from avsr.graph.topology import Topology
from avsr.graph.units import WholeWords

STATES = 3


def make_compiler(silence_states=0):
    config = LangConfig(
        units=WholeWords(states=STATES),
        grammar=SlotGrammar(("a b", "c")),
        silence_states=silence_states,
    )
    return GraphCompiler.from_lang(config.build_lang([]))


def iter_state_sequences(frames):
    """Yield every left-to-right sequence of one unit's states with length `frames`."""
    for changes in itertools.combinations(range(1, frames), STATES - 1):
        yield np.searchsorted(changes, np.arange(frames), side="right")


def search_by_enumeration(lexicon, audio, video, asynchrony):
    def score_unit(word, start, end):
        states, frames = (
            np.array(lexicon.get_pdf_ids(lexicon.word_ids[word])),
            np.arange(start, end),
        )
        return max(
            audio[frames, states[one]].sum() + video[frames, states[other]].sum()
            for one, other in itertools.product(iter_state_sequences(end - start), repeat=2)
            if np.abs(one - other).max() <= asynchrony
        )

    return max(
        (score_unit(word, 0, boundary) + score_unit("c", boundary, len(audio)), word)
        for word in "ab"
        for boundary in range(STATES, len(audio) - STATES + 1)
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("asynchrony", [0, 1, 2])
def test_product_hmm_matches_enumeration_of_state_sequences(engine, seed, asynchrony):
    compiler = make_compiler().to_multi_stream(2, asynchrony)
    audio, video = np.random.default_rng(seed).normal(0, 3, (2, 9, 9)).astype(np.float32)
    graph = compiler.decoding_graph
    scores = audio[:, graph.pdf_ids[:, 0]] + video[:, graph.pdf_ids[:, 1]]
    [arcs] = engine.find_best_paths(graph, scores[..., None], np.array([1e-6]), np.zeros(1))
    score, word = search_by_enumeration(compiler.lexicon, audio, video, asynchrony)
    assert scores[np.arange(9), graph.labels[arcs]].sum() == pytest.approx(score, abs=1e-3)
    assert compiler.lexicon.words[graph.words[arcs[0]]] == word


def test_synchronous_multi_stream_graph_equals_single_stream_graph():
    single_stream = make_compiler(silence_states=2)
    counts = np.random.default_rng(0).uniform(1, 50, len(single_stream.topology.sources))
    single_stream = GraphCompiler(single_stream.lang, single_stream.topology.update(counts))
    one, two = single_stream.decoding_graph, single_stream.to_multi_stream(2, 0).decoding_graph
    for name in "sources", "targets", "labels", "words", "scores", "final_scores":
        np.testing.assert_array_equal(getattr(one, name), getattr(two, name))
    np.testing.assert_array_equal(two.pdf_ids, one.pdf_ids.repeat(2, axis=1))


@pytest.mark.parametrize(("streams", "asynchrony"), [(1, 0), (2, 1), (3, 2)])
def test_duration_probabilities_sum_to_one(engine, streams, asynchrony):
    graph = make_compiler().to_multi_stream(streams, asynchrony).decoding_graph
    zero_scores = [np.zeros((frames, len(graph.pdf_ids)), np.float32) for frames in range(6, 90)]
    totals = [engine.compute_posteriors(graph, scores).total_score for scores in zero_scores]
    assert np.exp(totals).sum() == pytest.approx(1, abs=1e-3)


def test_topology_update_estimates_self_loop_probs():
    topology = Topology.from_units([[0, 1]]).update(np.array([9e5, 1e5, 2e5, 8e5]))
    np.testing.assert_allclose(topology.self_loop_probs, [0.9, 0.2], atol=1e-4)
