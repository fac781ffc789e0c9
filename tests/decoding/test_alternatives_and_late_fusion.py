"""N-best lists, confidences, SLF and late fusion against the forced alignment of each sentence."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

from avsr.base.config import ConfigError
from avsr.decoding.lattice import POSTERIOR_SCALE
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features.av_input import AudioVisualInput
from avsr.graph.compiler import GraphCompiler
from avsr.graph.grammar import SlotGrammar
from avsr.graph.lang import LangConfig
from avsr.graph.units import WholeWords
from avsr.recognition.alternatives import Alternatives
from avsr.recognition.late_fusion import LatticeRescoring, NBestRescoring
from avsr.recognition.stream import StreamScores
from avsr.recognition.weights import DecodingParams, FixedWeights, UtteranceScores

SLOTS = ("a b c", "d e", "a f")
SENTENCES = list(itertools.product(*map(str.split, SLOTS)))
GRAMMAR_SCORE = -np.log(len(SENTENCES))
FRAME_COUNT = 11


class Alignment(NamedTuple):
    score: float
    pdf_ids: np.ndarray
    start_frames: np.ndarray


def make_compiler(silence_states=1):
    config = LangConfig(None, WholeWords(states=2), SlotGrammar(SLOTS), silence_states)
    return GraphCompiler.from_lang(config.build_lang([]))


def make_random_scores(seed, compiler, stream_count=1):
    shape = (stream_count, FRAME_COUNT, compiler.lexicon.pdf_count)
    return np.random.default_rng(seed).normal(-5, 4, shape).astype(np.float32)


def align_sentences(compiler, scores, lm_scale=1.0, penalty=0.0):
    """Map each sentence to its best alignment, in order of descending score."""
    alignments = {}
    for words in SENTENCES:
        graph = compiler.compile_training_graph(words)
        arcs = NumbaEngine().find_best_path(graph, scores[:, graph.pdf_ids[:, 0]], lm_scale)
        pdf_ids = graph.pdf_ids[graph.labels[arcs], 0]
        score = scores[np.arange(FRAME_COUNT), pdf_ids].sum() - penalty * len(words)
        score += lm_scale * (graph.scores[arcs].sum() + GRAMMAR_SCORE)
        alignments[words] = Alignment(score, pdf_ids, np.flatnonzero(graph.words[arcs] > 0))
    return dict(sorted(alignments.items(), key=lambda item: -item[1].score))


def make_alternatives(engine, compiler, scores, *options):
    graph = compiler.decoding_graph
    lattice = engine.make_lattice(graph, scores[:, graph.pdf_ids[:, 0]], *options)
    return Alternatives(compiler.lexicon, lattice)


def decode(fusion, engine, compiler, scores, params, frame_masks=None):
    frame_masks = np.ones(scores.shape[:2]) if frame_masks is None else frame_masks
    stream_scores = [
        StreamScores(None, compiler.lexicon, *arrays)
        for arrays in zip(scores, frame_masks, strict=True)
    ]
    av_input = AudioVisualInput(FRAME_COUNT / 100, np.zeros(0))
    compiler = compiler.to_multi_stream(len(scores), 0)
    return fusion.decode(compiler, UtteranceScores(av_input, stream_scores), params, engine)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [1, 5, 20])
def test_nbest_matches_alignment_scores_and_times(engine, seed, count):
    compiler = make_compiler()
    [scores] = make_random_scores(seed, compiler)
    expected = align_sentences(compiler, scores, 2.0, 1.5)
    nbest = make_alternatives(engine, compiler, scores, 2.0, 1.5).nbest(count)
    assert [tuple(str(entry).split()) for entry in nbest] == list(expected)[:count]
    for entry, alignment in zip(nbest, expected.values(), strict=False):
        assert entry.score == pytest.approx(alignment.score, abs=0.02)
        assert [round(100 * word.start) for word in entry.words] == alignment.start_frames.tolist()


def test_nbest_is_limited_to_lattice_beam(engine):
    compiler = make_compiler()
    [scores] = make_random_scores(1, compiler)
    alignments = align_sentences(compiler, scores)
    cutoff = max(alignment.score for alignment in alignments.values()) - 6
    expected = [" ".join(words) for words in alignments if alignments[words].score > cutoff]
    nbest = make_alternatives(engine, compiler, scores, 1.0, 0.0, 6.0).nbest(20)
    assert 1 < len(expected) < len(SENTENCES)
    assert list(map(str, nbest)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_add_confidences_sums_over_sentences_and_segmentations(engine, seed):
    compiler = make_compiler(silence_states=0)
    [scores] = make_random_scores(seed, compiler)
    word_probabilities = defaultdict(lambda: np.zeros(FRAME_COUNT))
    for words, boundaries in itertools.product(
        SENTENCES, itertools.combinations(range(2, FRAME_COUNT - 1), 2)
    ):
        segments = list(zip(words, (0, *boundaries), (*boundaries, FRAME_COUNT), strict=True))
        total = 0.0  # transition scores are omitted, because they are equal for all paths
        for word, start, end in segments:
            first, second = compiler.lexicon.get_pdf_ids(compiler.lexicon.word_ids[word])
            alignment_scores = [
                scores[start:t, first].sum() + scores[t:end, second].sum()
                for t in range(start + 1, end)
            ]
            total += max(alignment_scores, default=-np.inf)
        for word, start, end in segments:
            word_probabilities[word][start:end] += np.exp(POSTERIOR_SCALE * total)
    normalizer = sum(word_probabilities.values())
    alternatives = make_alternatives(engine, compiler, scores)
    for word in alternatives.add_confidences(alternatives.nbest(3)[-1].words):
        frames = slice(round(100 * word.start), round(100 * word.end))
        expected = (word_probabilities[word.word] / normalizer)[frames].max()
        assert word.confidence == pytest.approx(expected, abs=1e-3)


def test_to_slf_contains_best_path(engine):
    compiler = make_compiler()
    [scores] = make_random_scores(0, compiler)
    lines = make_alternatives(engine, compiler, scores).to_slf("cut").splitlines()
    links = [dict(field.split("=") for field in line.split()) for line in lines if line[0] == "J"]
    best_paths = {"0": (0.0, 0.0, ())}
    for link in links:
        total, acoustic, words = best_paths[link["S"]]
        total, acoustic = total + float(link["a"]) + float(link["l"]), acoustic + float(link["a"])
        path = total, acoustic, (*words, link["W"])
        best_paths[link["E"]] = max(best_paths.get(link["E"], path), path)
    total, acoustic, words = best_paths[max(best_paths, key=int)]
    expected_words, expected = next(iter(align_sentences(compiler, scores).items()))
    expected_acoustic = scores[np.arange(FRAME_COUNT), expected.pdf_ids].sum()
    assert tuple(word for word in words if word != "!NULL") == expected_words
    assert (total, acoustic) == pytest.approx((expected.score, expected_acoustic), abs=0.02)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fusion", [NBestRescoring(), LatticeRescoring()])
@pytest.mark.parametrize("stream_count", [2, 3])
def test_late_fusion_maximizes_weighted_sum_of_alignments(engine, seed, fusion, stream_count):
    compiler = make_compiler()
    scores = make_random_scores(seed, compiler, stream_count)
    random_weights = np.random.default_rng(seed).dirichlet([1] * stream_count, 2)
    weight_sets = [*random_weights, *np.eye(stream_count)[[0, -1]]]
    params = [DecodingParams(FixedWeights(tuple(weights)), 2.0, 1.0) for weights in weight_sets]
    hypotheses = decode(fusion, engine, compiler, scores, params)
    alignments = [align_sentences(compiler, stream_scores, 2.0, 1.0) for stream_scores in scores]
    for weights, hypothesis in zip(weight_sets, hypotheses, strict=True):
        totals = {words: weights @ [a[words].score for a in alignments] for words in SENTENCES}
        assert hypothesis.words == max(totals, key=totals.get)
        pdf_ids = np.column_stack([a[hypothesis.words].pdf_ids for a in alignments])
        np.testing.assert_array_equal(hypothesis.pdf_ids, pdf_ids)
        acoustic = np.take_along_axis(scores, pdf_ids.T[..., None], 2).sum(axis=(1, 2)) @ weights
        total = acoustic + 2.0 * hypothesis.graph_score - 1.0 * len(SLOTS)
        assert total == pytest.approx(max(totals.values()), abs=0.01)


def test_late_fusion_selects_only_first_pass_hypotheses(engine):
    compiler = make_compiler()
    scores = make_random_scores(3, compiler, 2)
    audio_ranking, video_ranking = (list(align_sentences(compiler, s)) for s in scores)
    params = [DecodingParams(FixedWeights((0.0, 1.0)))]
    [hypothesis] = decode(NBestRescoring(sentences=3), engine, compiler, scores, params)
    assert video_ranking[0] not in audio_ranking[:3]
    assert hypothesis.words == min(audio_ranking[:3], key=video_ranking.index)


def test_late_fusion_uses_second_stream_if_first_is_missing(engine):
    compiler = make_compiler()
    scores = make_random_scores(0, compiler, 2)
    frame_masks = np.array([np.zeros(FRAME_COUNT), np.ones(FRAME_COUNT)])
    params = [DecodingParams(FixedWeights((0.9, 0.1)))]
    fusion = NBestRescoring(sentences=1)
    [hypothesis] = decode(fusion, engine, compiler, scores, params, frame_masks)
    assert hypothesis.words == next(iter(align_sentences(compiler, scores[1])))


@pytest.mark.parametrize(
    ("cls", "name"),
    [(NBestRescoring, "beam"), (NBestRescoring, "sentences"), (LatticeRescoring, "arcs_per_word")],
)
def test_late_fusion_rejects_zero(cls, name):
    with pytest.raises(ConfigError, match=f"{name} must be .*, got 0"):
        cls(**{name: 0})
