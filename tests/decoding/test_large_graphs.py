"""Determinized graphs, back-off and pruning against the exact alignment of each sentence."""

from dataclasses import replace

import numpy as np
import pytest

from avsr.decoding import pruning, state_lattice
from avsr.decoding.numba_engine import NumbaEngine
from avsr.decoding.pruning import BeamOptions
from avsr.decoding.rescoring import SequentialRescorer
from avsr.graph.compilation import determinize_lg
from avsr.graph.compiler import GraphCompiler
from avsr.graph.fsa import EPSILON
from avsr.graph.grammar import SlotGrammar
from avsr.graph.lang import Lang, LangConfig
from avsr.graph.lexicon import Lexicon
from avsr.graph.ngrams import NGramGrammar
from avsr.recognition.alternatives import Alternatives
from avsr.recognition.hypothesis import Hypothesis

# A prefix of another word, a suffix of another word, homophones, and two pronunciations.
PRONUNCIATIONS = {"a": ["a"], "ab": ["ab"], "bab": ["bab", "bb"], "ba": ["ba"], "bah": ["ba"]}
TRANSCRIPTS = [text.split() for text in ("a ab", "a ab ba", "bab bah", "ab a", "ba", "a ab")]
FRAME_COUNT, LM_SCALE, PENALTY = 9, 1.5, 0.5
LEXICON = Lexicon.from_pronunciations(
    {word: list(map(tuple, units)) for word, units in PRONUNCIATIONS.items()}, {"a": 2, "b": 1}, 1
)


@pytest.fixture(scope="module")
def grammar():
    return NGramGrammar().build_fsa(LEXICON.word_ids, TRANSCRIPTS)


@pytest.fixture(scope="module")
def sentences(grammar):
    """The best grammar score and the training graph of each sentence that fits in FRAME_COUNT."""
    compiler = GraphCompiler.from_lang(Lang(LEXICON, LEXICON.compose_with_grammar(grammar)))
    best_scores = {}

    def expand_state(state, words, score):
        total = score + grammar.final_scores[state]
        best_scores[words] = max(best_scores.get(words, -np.inf), total)
        for arc in np.flatnonzero(grammar.sources == state):
            is_epsilon = grammar.labels[arc] == EPSILON
            prefix = words if is_epsilon else (*words, LEXICON.words[grammar.words[arc]])
            if sum(2 + (word not in ("a", "bab")) for word in prefix) <= FRAME_COUNT:
                expand_state(grammar.targets[arc], prefix, score + grammar.scores[arc])

    expand_state(0, (), 0.0)
    return [(score, compiler.compile_training_graph(words)) for words, score in best_scores.items()]


def decode(engine, graph, scores):
    """Return the best path's score and hypothesis, given (frames, pdfs) `scores`."""
    arcs = engine.find_best_path(graph, scores[:, graph.pdf_ids[:, 0]], LM_SCALE, PENALTY)
    hypothesis = Hypothesis.from_arcs(LEXICON, graph, arcs, np.ones((len(scores), 1)))
    score = scores[np.arange(len(scores)), hypothesis.pdf_ids[:, 0]].sum()
    return score + LM_SCALE * hypothesis.graph_score - PENALTY * len(hypothesis.words), hypothesis


def rank_sentences(sentences, scores):
    """Return the (score, hypothesis) of each sentence, best first, from exact search."""
    results = []
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(pruning, "MAX_EXACT_ARCS", 10**6)
        for grammar_score, graph in sentences:
            score, hypothesis = decode(NumbaEngine(), graph, scores)
            results.append((score + LM_SCALE * grammar_score, hypothesis))
    return sorted(results, key=lambda result: -result[0])


def make_random_scores(seed, frame_count=FRAME_COUNT):
    return np.random.default_rng(seed).normal(-5, 5, (frame_count, 4)).astype(np.float32)


def compile_graph(grammar, determinize=True):
    lg = determinize_lg(LEXICON, grammar) if determinize else LEXICON.compose_with_grammar(grammar)
    return GraphCompiler.from_lang(Lang(LEXICON, lg)).decoding_graph


@pytest.mark.parametrize("determinize", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_find_best_path_finds_best_sentence_and_word_times(
    engine, search_mode, grammar, sentences, seed, determinize
):
    scores = make_random_scores(seed)
    expected_score, expected = rank_sentences(sentences, scores)[0]
    score, hypothesis = decode(engine, compile_graph(grammar, determinize), scores)
    assert score == pytest.approx(expected_score, abs=0.02)
    assert hypothesis.get_timed_words() == expected.get_timed_words()


@pytest.mark.parametrize("seed", range(3))
def test_nbest_and_rescoring_with_delayed_word_labels(
    engine, search_mode, grammar, sentences, seed, monkeypatch
):
    monkeypatch.setattr(state_lattice, "MAX_WORD_ARCS_PER_FRAME", 1000)
    graph, audio, video = compile_graph(grammar), make_random_scores(seed), make_random_scores(99)
    label_scores = [scores[:, graph.pdf_ids[:, 0]] for scores in (audio, video)]
    expected = rank_sentences(sentences, audio)
    lattice = engine.make_lattice(graph, label_scores[0], LM_SCALE, PENALTY)
    nbest = Alternatives(LEXICON, lattice).nbest(6)
    assert [entry.score for entry in nbest] == pytest.approx([s for s, _ in expected[:6]], abs=0.03)
    assert list(nbest[0].words) == expected[0][1].get_timed_words()

    video_scores = {result.words: score for score, result in rank_sentences(sentences, video)}
    _, best = max(expected, key=lambda result: result[0] + video_scores[result[1].words])
    rescorer = SequentialRescorer(
        graph, label_scores, LM_SCALE, PENALTY, 300, lambda x: x.determinize(999), engine
    )
    audio_path, _ = rescorer.find_paths(np.array([0.5, 0.5]))
    hypothesis = Hypothesis.from_arcs(LEXICON, graph, audio_path, None)
    assert hypothesis.get_timed_words() == best.get_timed_words()


def test_find_best_path_retries_until_a_path_is_complete(engine, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_EXACT_ARCS", 0)
    lang = LangConfig(grammar=SlotGrammar(("word",) * 30)).build_lang([])
    graph = GraphCompiler.from_lang(lang).decoding_graph
    scores = np.full((400, len(graph.pdf_ids)), -2000, np.float32)
    scores[:, :3] = 0  # silence scores far higher than any word at every frame
    assert (graph.words[engine.find_best_path(graph, scores)] > 0).sum() == 30
    assert engine.find_best_path(graph, scores[:359]) is None


def test_narrow_beam_keeps_path_that_stays_near_the_best(grammar, monkeypatch):
    graph, engine = compile_graph(grammar), NumbaEngine()
    scores = make_random_scores(0, 200) / 5 + 40 * np.eye(4, dtype=np.float32)[[3, 1, 2, 0] * 50]
    expected_score, _ = decode(engine, graph, scores)
    monkeypatch.setattr(pruning, "MAX_EXACT_CELLS", 100)
    monkeypatch.setattr(pruning, "RETRY_BEAMS", ())
    monkeypatch.setattr(NumbaEngine, "find_exact_paths", None)
    engine = replace(engine, beam_options=BeamOptions(beam=30.0, max_active=12))
    assert graph.state_count > 50
    assert decode(engine, graph, scores)[0] == pytest.approx(expected_score)
    lattice = engine.make_lattice(graph, scores[:, graph.pdf_ids[:, 0]], LM_SCALE, PENALTY, 1.0)
    assert lattice.find_nbest(1)[0][1] == pytest.approx(expected_score, abs=0.1)
