import itertools

import numpy as np
import pytest

from avsr.base.config import deserialize
from avsr.decoding.factory import create_engine
from avsr.graph.compiler import GraphCompiler
from avsr.graph.lang import LangConfig
from avsr.training.mmi import compute_lfmmi_objective
from tests.training.helpers import NUMBA

SLOTS = ("a b", "c d")
WORDS = ("a", "d")


@pytest.fixture(scope="module")
def compiler():
    spec = {"units": {"words": {"states": 2}}, "grammar": {"slots": {"words": list(SLOTS)}}}
    lang = deserialize(LangConfig, spec).build_lang([("a", "c"), ("b", "d")])
    return GraphCompiler.from_lang(lang)


@pytest.fixture
def scores(compiler):
    shape = 14, compiler.lexicon.pdf_count
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def enumerate_paths(graph, scores):
    """Return the log total score and the (frames, pdfs) posteriors of all complete paths."""
    paths = [(0, 0.0, ())]
    for frame_scores in scores:
        paths = [
            (
                graph.targets[arc],
                score + graph.scores[arc] + frame_scores[pdf_id],
                (*pdf_ids, pdf_id),
            )
            for state, score, pdf_ids in paths
            for arc in np.flatnonzero(graph.sources == state)
            for pdf_id in [graph.pdf_ids[graph.labels[arc], 0]]
        ]
    total, occupancies = 0.0, np.zeros(scores.shape)
    for state, score, pdf_ids in paths:
        probability = np.exp(float(score + graph.final_scores[state]))
        total += probability
        occupancies[np.arange(len(scores)), list(pdf_ids)] += probability
    return np.log(total), occupancies / total


def test_lfmmi_matches_path_enumeration(compiler, scores, engine):
    scores = scores[:8]
    numerator = enumerate_paths(compiler.compile_training_graph(WORDS), scores)
    denominator = enumerate_paths(compiler.decoding_graph, scores)
    objective, gradient = compute_lfmmi_objective(compiler, WORDS, scores, engine)
    assert objective == pytest.approx(numerator[0] - denominator[0], abs=1e-4)
    np.testing.assert_allclose(gradient, numerator[1] - denominator[1], atol=1e-4)


def test_lfmmi_gradient_matches_finite_differences(compiler, scores, engine):
    _, gradient = compute_lfmmi_objective(compiler, WORDS, scores, engine)
    for direction in np.random.default_rng(1).normal(size=(5, *scores.shape)).astype(np.float32):
        upper, lower = (
            compute_lfmmi_objective(compiler, WORDS, scores + step * direction, engine)[0]
            for step in (0.01, -0.01)
        )
        assert (upper - lower) / 0.02 == pytest.approx((gradient * direction).sum(), abs=2e-3)


def test_lfmmi_on_numba_matches_k2(compiler, scores):
    pytest.importorskip("k2")
    expected = compute_lfmmi_objective(compiler, WORDS, scores, create_engine("k2"))
    objective, gradient = compute_lfmmi_objective(compiler, WORDS, scores, NUMBA)
    assert objective == pytest.approx(expected[0], abs=1e-4)
    np.testing.assert_allclose(gradient, expected[1], atol=1e-4)


def test_lfmmi_gradient_matches_k2_autograd(compiler, scores):
    k2 = pytest.importorskip("k2")
    import torch

    from avsr.decoding.k2_engine import make_dense_fsas
    from avsr.decoding.k2_fsa import to_k2_fsa

    leaf = torch.tensor(scores, requires_grad=True)
    for sign, graph in (1, compiler.compile_training_graph(WORDS)), (-1, compiler.decoding_graph):
        dense = make_dense_fsas(leaf[None, :, graph.pdf_ids[:, 0]])
        lattice = k2.intersect_dense(k2.create_fsa_vec([to_k2_fsa(graph)]), dense, 1000.0)
        (sign * lattice.get_tot_scores(use_double_scores=True, log_semiring=True)).backward()
    _, gradient = compute_lfmmi_objective(compiler, WORDS, scores, NUMBA)
    np.testing.assert_allclose(gradient, leaf.grad.numpy(), atol=1e-4)


def test_lfmmi_sentence_posteriors_sum_to_one(compiler, scores, engine):
    sentences = itertools.product(*map(str.split, SLOTS))
    ratios = [np.exp(compute_lfmmi_objective(compiler, s, scores, engine)[0]) for s in sentences]
    assert np.mean(ratios) == pytest.approx(1, abs=1e-4)  # each has a grammar probability of 1/4


def test_lfmmi_returns_none_for_too_few_frames(compiler, scores, engine):
    assert compute_lfmmi_objective(compiler, WORDS, scores[:3], engine) is None
