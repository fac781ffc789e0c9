import logging
import re
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats

from avsr.base.cache import compute_fingerprint
from avsr.base.config import ConfigError, deserialize
from avsr.base.errors import UserError
from avsr.base.executor import Executor
from avsr.decoding.factory import create_engine
from avsr.features.av_input import AudioVisualInput
from avsr.features.mfcc import Mfcc
from avsr.features.projections import Lda, Mllt
from avsr.features.transforms import Cmvn, Deltas, Splice
from avsr.graph.lang import LangConfig
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.training import EmRound, FusionConfig, GmmTrainer, ModelTrainer, StreamConfig, shards
from avsr.training.alignments import compute_forced_alignment
from avsr.training.equal_align import compute_equal_alignment
from tests.training.helpers import NUMBA, count_errors, make_trainer, train_recognizer
from tests.training.vowel_corpus import synthesize_cuts

GMMS = GmmTrainer((EmRound("viterbi", 2), EmRound("baum-welch", 2, gaussians=2)))
DELTAS = StreamConfig(Mfcc(), (Cmvn(), Deltas()), GMMS)
LDA_MLLT = StreamConfig(Mfcc(), (Cmvn(), Splice(2), Lda(12), Mllt()), GMMS)
load_input = AudioVisualInput.from_utterance


@pytest.fixture(scope="module")
def train_cuts(tmp_path_factory):
    return synthesize_cuts(tmp_path_factory.mktemp("train"), "train", 6)


@pytest.fixture(scope="module")
def held_out_cuts(tmp_path_factory):
    return synthesize_cuts(tmp_path_factory.mktemp("test"), "test", 3)


def train_rounds(cuts, directory, *rounds):
    return train_recognizer(cuts, directory, replace(DELTAS, model=GmmTrainer(rounds)))


def compute_total_log_likelihood(recognizer, cuts):
    [stream], total = recognizer.streams, 0.0
    for cut in cuts:
        graph = recognizer.graph_compiler.compile_training_graph(cut.words)
        scores = stream.model.scores(stream.pipeline(load_input(cut)), graph.pdf_ids[:, 0])
        total += NUMBA.compute_posteriors(graph, scores).total_score
    return total


def test_train_from_transcripts_gives_movable_model(train_cuts, held_out_cuts, tmp_path):
    bootstrap = train_recognizer(train_cuts, tmp_path, DELTAS)
    train_recognizer(train_cuts, tmp_path, LDA_MLLT, bootstrap).save(tmp_path / "model")
    moved = Recognizer.load((tmp_path / "model").rename(tmp_path / "moved"))
    assert count_errors(moved, held_out_cuts) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["moved"]


def test_baum_welch_increases_likelihood(train_cuts, tmp_path):
    models = [train_rounds(train_cuts, tmp_path, EmRound("baum-welch", n)) for n in (1, 2, 3)]
    totals = [compute_total_log_likelihood(model, train_cuts) for model in models]
    assert totals[0] < totals[1] < totals[2]


def test_train_on_numba_matches_k2(train_cuts, tmp_path):
    pytest.importorskip("k2")
    numba_gmms, k2_gmms = (
        train_recognizer(train_cuts, tmp_path, DELTAS, engine=engine).streams[0].model.mixtures
        for engine in (NUMBA, create_engine("k2"))
    )
    np.testing.assert_allclose(numba_gmms.means, k2_gmms.means, atol=0.02)


@pytest.mark.parametrize(("align", "tolerance"), [("viterbi", 0.01), ("given", 1.5)])
def test_train_logs_likelihood_matching_scipy(train_cuts, tmp_path, caplog, align, tolerance):
    """Pass 2 reports the likelihood of the single Gaussians that pass 1 estimated."""
    initial = train_rounds(train_cuts, tmp_path)
    [stream], lexicon, densities = initial.streams, initial.graph_compiler.lexicon, []
    for cut in train_cuts:
        av_input, gmms = load_input(cut), stream.model.mixtures
        if align == "given":
            pdf_ids = compute_equal_alignment(lexicon, cut, av_input)
        else:
            pdf_ids = compute_forced_alignment(initial, NUMBA, cut, av_input)
        normal = scipy.stats.norm(gmms.means[pdf_ids], np.sqrt(gmms.variances[pdf_ids]))
        densities.extend(normal.logpdf(stream.pipeline(av_input)).sum(axis=1))
    caplog.clear()
    with caplog.at_level(logging.INFO, "avsr.training.em"):
        train_rounds(train_cuts, tmp_path, EmRound(align))
    _, line = (record.message for record in caplog.records if record.name == "avsr.training.em")
    assert line.startswith(f"Pass 2/2 (EM, {align}): ")
    assert line.endswith(f"{lexicon.pdf_count} Gaussians, 0 of 36 utterances failed to align")
    logged = float(re.search(r"log-likelihood (\S+)", line)[1])
    assert logged == pytest.approx(np.mean(densities), abs=tolerance)


def test_train_lists_each_skipped_cut_once(train_cuts, tmp_path, caplog):
    too_short, unreadable, *valid = train_cuts
    cuts = [replace(too_short, duration=0.05), replace(unreadable, load_error="missing"), *valid]
    with caplog.at_level(logging.INFO, "avsr"):
        train_recognizer(cuts, tmp_path, DELTAS)
    assert [caplog.text.count(cut.id) for cut in (too_short, unreadable, valid[0])] == [1, 1, 0]
    assert caplog.text.count("1 of 35 utterances failed to align") == 4


def test_train_raises_if_no_cut_aligns(train_cuts, tmp_path):
    with pytest.raises(UserError, match="too short"):
        train_recognizer([replace(cut, duration=0.05) for cut in train_cuts], tmp_path, DELTAS)


def test_train_rejects_out_of_vocabulary_words(train_cuts, tmp_path):
    lang = LangConfig().build_lang([cut.words for cut in train_cuts[:5]])
    with pytest.raises(UserError, match=r"uoe.*avsr lang"):
        train_recognizer(train_cuts, tmp_path, DELTAS, lang)


def test_train_is_independent_of_job_count(train_cuts, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SECONDS", 5.0)
    with Executor(1) as serial, Executor(2) as parallel:
        models = [
            train_recognizer(train_cuts, tmp_path, LDA_MLLT, executor=executor)
            for executor in (serial, parallel)
        ]
    assert compute_fingerprint(models[0]) == compute_fingerprint(models[1])


def test_mix_up_is_limited_by_occupancy(train_cuts, tmp_path):
    cuts = train_cuts[:6]  # one per word
    config = replace(LDA_MLLT, model=GmmTrainer((EmRound("baum-welch", 6, gaussians=64),)))
    recognizer = train_recognizer(cuts, tmp_path, config)
    assert recognizer.streams[0].model.mixtures.sizes.max() < 8
    assert count_errors(recognizer, cuts) == 0


def test_combine_blend_scores_weighted_sum(train_cuts, held_out_cuts, tmp_path):
    models = [train_recognizer(train_cuts, tmp_path, config) for config in (DELTAS, LDA_MLLT)]
    trainer, config = (
        make_trainer(train_cuts, tmp_path),
        FusionConfig(blend=True, weights=(1.0, 0.2)),
    )
    trainer.combine(SystemInfo("blend"), config, models).save(tmp_path / "blend")
    blend, av_input = Recognizer.load(tmp_path / "blend"), load_input(held_out_cuts[0])
    first, second, blended = (
        stream.model.scores(stream.pipeline(av_input))
        for recognizer in (*models, blend)
        for stream in recognizer.streams
    )
    np.testing.assert_allclose(blended, first + 0.2 * second, rtol=1e-5)
    assert count_errors(blend, held_out_cuts) == 0


@pytest.mark.parametrize("asynchrony", [0, 1])
def test_combine_reestimates_streams_jointly(train_cuts, held_out_cuts, tmp_path, asynchrony):
    models = [train_recognizer(train_cuts, tmp_path, c) for c in (DELTAS, LDA_MLLT, DELTAS)]
    config = FusionConfig(asynchrony, rounds=(EmRound("baum-welch"),))
    joint = make_trainer(train_cuts, tmp_path).combine(SystemInfo("joint"), config, models)
    assert count_errors(joint, held_out_cuts) == 0
    assert joint.streams[1].fingerprint != models[1].streams[0].fingerprint


def test_equal_alignment_finds_speech_boundaries(train_cuts):
    cut = train_cuts[0]
    lexicon = LangConfig().build_lang([cut.words]).lexicon
    timed = replace(cut, word_times=((0.3, 0.4),))
    for variant, expected in (cut, (15, 100 * cut.duration - 15)), (timed, (30, 40)):
        pdf_ids = compute_equal_alignment(lexicon, variant, load_input(variant))
        speech = np.flatnonzero(pdf_ids >= 3)  # silence has pdfs 0 to 2
        assert (speech[0], speech[-1] + 1) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        ({"network": {"dropout": 1}}, "dropout must be in [0, 1), got 1.0."),
        ({"network": {"dilations": [1, 0]}}, "dilations must be in [1, 64], got 0."),
        ({"network": {"augment": {"mixup": 2}}}, "mixup must be in [0, 1], got 2.0."),
        ({"pmc": {"quiet": 0}}, "quiet must be in (0, 1], got 0.0."),
        ({"gaussians": {"smoothing": "nan"}}, "smoothing must be in [0, inf), got nan."),
    ],
)
def test_config_error_names_parameter_range_and_value(spec, expected_message):
    with pytest.raises(ConfigError, match=re.escape(expected_message)):
        deserialize(ModelTrainer, spec)
