"""Exported graphs, as OpenFst, k2 and Graphviz read them."""

import shutil
from xml.etree import ElementTree

import kaldifst
import numpy as np
import pytest
from click.testing import CliRunner

from avsr.base import storage
from avsr.cli import main
from avsr.decoding.numba_engine import NumbaEngine
from avsr.graph.compiler import GraphCompiler
from avsr.graph.lang import LangConfig
from avsr.graph.ngrams import NGramGrammar
from avsr.graph.units import Graphemes

SPECIAL_WORD = 'a"\\&lt;'


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """(directory, random (frames, labels) scores, their best path's words, and its score)."""
    directory, config = (
        tmp_path_factory.mktemp("graph"),
        LangConfig(None, Graphemes(2), NGramGrammar(2)),
    )
    lang = config.build_lang([["ab", "b"], ["b", "ba", SPECIAL_WORD]])
    storage.save(lang, directory / "lang")
    assert run_graph_command(directory / "lang", "--out-dir", directory).exit_code == 0
    graph = GraphCompiler.from_lang(lang).decoding_graph
    scores = np.random.default_rng(1).normal(0, 5, (30, len(graph.pdf_ids))).astype(np.float32)
    arcs = NumbaEngine().find_best_path(graph, scores)
    total = scores[np.arange(30), graph.labels[arcs]].sum() + graph.scores[arcs].sum()
    words = [lang.lexicon.words[word] for word in graph.words[arcs] if word > 0]
    return directory, scores, words, total + graph.final_scores[graph.targets[arcs[-1]]]


def run_graph_command(*arguments):
    return CliRunner().invoke(main, ["graph", *map(str, arguments)], catch_exceptions=False)


def format_dense_fst(scores):
    arcs = (f"{t} {t + 1} {k + 1} {k + 1} {-score}\n" for (t, k), score in np.ndenumerate(scores))
    return "".join(arcs) + f"{len(scores)}\n"


def lookup_words(directory, word_ids):
    table = kaldifst.SymbolTable.read_text(str(directory / "words.txt"))
    return [table.find(word_id) for word_id in word_ids if word_id > 0]


def test_exported_openfst_graph_has_same_best_path(exported):
    directory, scores, words, total = exported
    graph = kaldifst.compile((directory / "graph.fst.txt").read_text())
    kaldifst.arcsort(graph)
    best = kaldifst.shortest_path(
        kaldifst.compose(kaldifst.compile(format_dense_fst(scores)), graph)
    )
    _, _, word_ids, cost = kaldifst.get_linear_symbol_sequence(best)
    assert lookup_words(directory, word_ids) == words and len(words) > 1
    assert -cost.value == pytest.approx(total, abs=1e-2)


def test_exported_k2_graph_has_same_best_path(exported):
    k2, torch = pytest.importorskip("k2"), pytest.importorskip("torch")
    directory, scores, words, total = exported
    graph = k2.Fsa.from_str((directory / "graph.k2.txt").read_text(), acceptor=False)
    frames = torch.from_numpy(np.pad(scores, [(0, 0), (1, 0)]))[None]
    dense = k2.DenseFsaVec(frames, torch.tensor([[0, 0, len(scores)]], dtype=torch.int32))
    best = k2.shortest_path(k2.intersect_dense(k2.create_fsa_vec([graph]), dense, 1), True)
    assert lookup_words(directory, best.aux_labels.tolist()) == words
    assert best.scores.sum().item() == pytest.approx(total, abs=1e-2)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_draw_escapes_special_characters(exported, tmp_path):
    run_graph_command(exported[0] / "lang", "--draw", tmp_path / "graph.svg")
    texts = [node.text or "" for node in ElementTree.parse(tmp_path / "graph.svg").iter()]
    assert any(text.startswith(f"a:{SPECIAL_WORD}/") for text in texts)
    assert any(text.startswith("ε/") for text in texts)


def test_draw_enforces_arc_limit(exported, tmp_path):
    options = "--draw", tmp_path / "graph.dot", "--states", "--words"
    assert (
        "limit for a drawing"
        in run_graph_command(exported[0] / "lang", *options, "ab " * 30).output
    )
    assert run_graph_command(exported[0] / "lang", *options, "b").exit_code == 0
    # Two silences of three states and a letter of two: two arcs per state, and two into each unit.
    assert (tmp_path / "graph.dot").read_text().count("->") == 2 * (3 + 3 + 2) + 2 * 3


def test_graph_command_rejects_unknown_words(exported, tmp_path):
    options = "--draw", tmp_path / "graph.dot", "--words", "ab zz"
    assert (
        "out-of-vocabulary words (zz)" in run_graph_command(exported[0] / "lang", *options).output
    )
