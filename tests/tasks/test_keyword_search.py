import json
from collections import Counter

import numpy as np
import pytest
import soundfile

from avsr.base.errors import UserError
from avsr.decoding.lattice import POSTERIOR_SCALE
from avsr.graph.compiler import GraphCompiler
from avsr.graph.grammar import SlotGrammar
from avsr.graph.lang import LangConfig
from avsr.graph.units import WholeWords
from avsr.recognition.alternatives import Alternatives
from avsr.recognition.output_formats import TimedWord
from avsr.recognition.transcription import Transcript
from avsr.tasks.keyword_search import Hit, KeywordIndex, LatticeArcs
from benchmarks.tasks import compute_average_precision
from tests.tasks.helpers import run_avsr

VOCABULARY = ("<sil>", "one", "two", "three")
WORD_IDS = {word: word_id for word_id, word in enumerate(VOCABULARY)}


def build_text_index(**texts):
    """Index one-best transcripts in which word n lasts from n to n + 1 seconds."""
    lattices = {}
    for name, text in texts.items():
        words = [TimedWord(word, n, n + 1) for n, word in enumerate(text.split())]
        lattices[name] = LatticeArcs.from_words(words, WORD_IDS)
    return KeywordIndex.from_lattices(VOCABULARY, lattices)


def enumerate_paths(lattice, state=0):
    if state == lattice.state_count - 1:
        yield []
    for arc in np.flatnonzero(lattice.sources == state):
        yield from ([arc, *suffix] for suffix in enumerate_paths(lattice, lattice.targets[arc]))


@pytest.mark.parametrize("seed", range(3))
def test_search_confidence_matches_path_enumeration(engine, seed):
    config = LangConfig(None, WholeWords(states=2), SlotGrammar(("a b", "c d", "e f")), 1)
    compiler = GraphCompiler.from_lang(config.build_lang([]))
    graph, lexicon = compiler.decoding_graph, compiler.lexicon
    scores = np.random.default_rng(seed).normal(0, 8, (9, len(graph.pdf_ids)))
    lattice = engine.make_lattice(graph, scores.astype(np.float32), lattice_beam=1000.0)
    phrase_weights, total_weight = Counter(), 0.0
    for arcs in enumerate_paths(lattice):
        words = [lexicon.words[word_id] for word_id in lattice.words[arcs] if word_id]
        weight = np.exp(POSTERIOR_SCALE * lattice.scores[arcs].sum(dtype=float))
        total_weight += weight
        for start, stop in (0, 1), (1, 2), (0, 2), (1, 3), (0, 3):
            phrase_weights[" ".join(words[start:stop])] += weight

    segments = tuple(Alternatives(lexicon, lattice, start_time) for start_time in (0.0, 10.0))
    arcs = LatticeArcs.from_transcript(Transcript((), segments), lexicon.word_ids)
    index = KeywordIndex.from_lattices(lexicon.words, {"first": arcs, "second": arcs})
    assert len(phrase_weights) == 4 + 8 + 8
    for phrase, weight in phrase_weights.items():
        hits = [hit for hit in index.search(phrase) if hit.file == "second" and hit.start >= 10]
        assert sum(hit.confidence for hit in hits) == pytest.approx(weight / total_weight, abs=2e-3)
    assert index.search("e a") == []


def test_search_returns_each_occurrence_of_normalized_query():
    index = build_text_index(a="one one two", silent="", b="three one two")
    assert index.search("one") == [Hit("a", 0, 1, 1), Hit("a", 1, 2, 1), Hit("b", 1, 2, 1)]
    assert index.search(" One, TWO!") == [Hit("a", 1, 3, 1), Hit("b", 1, 3, 1)]
    assert build_text_index(silent="").search("one two") == []


def test_search_does_not_match_across_files():
    index = build_text_index(a="one one two", silent="", b="three one two")
    assert index.search("two three") == index.search("two three one") == []


@pytest.mark.parametrize(
    ("phrase", "message"),
    [("one four", "`four` is not in"), ("?!", "no word"), ("<sil>", "not in the vocabulary")],
)
def test_search_rejects_empty_and_out_of_vocabulary_queries(phrase, message):
    with pytest.raises(UserError, match=message):
        build_text_index(a="one").search(phrase)


def test_search_command_prints_hits_of_stored_index(tmp_path):
    build_text_index(**{"my $clip.mp4": "one two three"}).save(tmp_path)
    assert run_avsr("search", tmp_path, "two", "three").stdout == "1.00 1.00 3.00 my $clip.mp4\n"


@pytest.mark.parametrize("options", [[], ["--one-best"]])
def test_index_command_locates_phrase_at_reference_time(
    grid_model, dev_cuts, edge_cases, tmp_path, options
):
    cut = dev_cuts[0]
    run_avsr("index", tmp_path, grid_model, edge_cases / "corrupt.mp4", cut.video, *options)
    hit = json.loads(run_avsr("search", tmp_path, *cut.words[:2], "--format", "json").stdout)
    assert hit["file"] == str(cut.video) and hit["confidence"] > 0.9
    expected = cut.word_times[0][0], cut.word_times[1][1]
    assert (hit["start"], hit["end"]) == pytest.approx(expected, abs=0.15)
    has_competing_arcs = len(KeywordIndex.load(tmp_path).arcs.word_ids) > len(cut.words)
    assert has_competing_arcs == (not options)


@pytest.mark.parametrize("options", [[], ["--one-best"]])
def test_index_command_stores_files_without_speech_as_empty(grid_model, tmp_path, options):
    files, directory = [tmp_path / "short.wav", tmp_path / "long.wav"], tmp_path / "index"
    for file, seconds in zip(files, (3, 20), strict=True):
        soundfile.write(file, np.random.default_rng(0).normal(0, 0.05, 16000 * seconds), 16000)
    run_avsr("index", directory, grid_model, *files, *options)
    index = KeywordIndex.load(directory)
    assert index.files == tuple(map(str, files)) and len(index.arcs.word_ids) == 0
    for phrase in "blue", "bin blue at":
        assert run_avsr("search", directory, phrase).stdout == ""


def test_search_matches_word_with_punctuation():
    arcs = LatticeArcs.from_words([TimedWord("e-mail", 0, 1)], {"e-mail": 1})
    index = KeywordIndex.from_lattices(("<sil>", "e-mail"), {"a": arcs})
    assert index.search("E-mail,") == index.search("e mail") == [Hit("a", 0, 1, 1)]


def test_compute_average_precision_handles_misses_duplicates_and_ties():
    references = [Hit("a", 0, 1, 1), Hit("b", 0, 1, 1), Hit("missed", 0, 1, 1)]
    ranked = [Hit("a", 0, 1, 0.9), Hit("a", 0, 1, 0.8), Hit("b", 2, 3, 0.7), Hit("b", 0, 1, 0.6)]
    assert compute_average_precision(ranked, references) == pytest.approx((1 + 2 / 4) / 3)
    tied = [Hit("a", 0, 1, 1), Hit("wrong", 0, 1, 1)]
    assert compute_average_precision(tied, references) == pytest.approx(1 / 2 / 3)
    assert compute_average_precision([], references) == 0
