import shutil
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats

from avsr.base import Executor, UserError
from avsr.corpus.manifests import read_cuts
from avsr.features.av_input import AudioVisualInput
from avsr.media.noise import CLEAN, NoiseCondition, WhiteNoise
from avsr.scoring.verification import VerificationScores
from avsr.stats.adaptation import adapt_means_map
from avsr.tasks.speakers import Speakers
from avsr.tasks.speakers.model import normalize_by_cohort
from avsr.tasks.speakers.stats import accumulate_stats, get_gmms
from avsr.tasks.speakers.training import Trials, enroll_speakers, require_closed_set, score_trials
from tests.tasks.helpers import (
    HAPPY,
    SAD,
    make_cut,
    read_csv,
    read_output_fields,
    run_avsr,
    train_speakers,
    write_ravdess_clip,
)


def test_compute_error_rates_matches_counted_trials():
    scores = VerificationScores(np.array([1.0, 3, 4, 5]), np.array([-1.0, 0, 0.5, 2]))
    assert scores.compute_error_rates(2.0) == (25, 25)
    assert scores.compute_error_rates(3.5) == (0, 50)
    assert scores.equal_error_rate == 25
    assert 1 < scores.equal_error_threshold < 2


def test_equal_error_rate_matches_normal_cdf():
    rng = np.random.default_rng(0)
    scores = VerificationScores(rng.normal(2, 1, 20000), rng.normal(0, 1, 20000))
    assert scores.equal_error_rate == pytest.approx(100 * scipy.stats.norm.cdf(-1), abs=0.5)
    assert scores.equal_error_threshold == pytest.approx(1, abs=0.05)


def test_equal_error_rate_handles_separable_and_constant_scores():
    assert VerificationScores(np.ones(3), np.zeros(5)).equal_error_rate == 0
    assert VerificationScores(np.zeros(3), np.zeros(5)).equal_error_rate == 50


@pytest.mark.parametrize(
    ("excluded_speakers", "cohort"), [(None, [0, 1, 3, 4, 5]), (np.array([4]), [0, 1, 3, 5])]
)
def test_normalize_by_cohort_omits_claimed_and_excluded_speakers(excluded_speakers, cohort):
    scores = np.random.default_rng(0).normal(size=(1, 6))
    expected = scores[0, 2] - scores[0, cohort].mean()
    assert normalize_by_cohort(scores, excluded_speakers)[0, 2] == pytest.approx(expected)


def test_find_identification_errors_counts_ties():
    llrs = np.array([[2.0, 1, 0, 0], [0, 0, 0, 0], [0, 3, 1, 0]])[None, :, :, None]
    trials = Trials(["clean"], llrs, np.zeros(3, int))
    assert trials.find_identification_errors(np.ones(1)).tolist() == [0, 1, 1]


def test_require_closed_set_rejects_repeated_cuts_and_unknown_speakers():
    train = [make_cut(name, name) for name in "abcd"]
    with pytest.raises(UserError, match="both enrolled and tested"):
        require_closed_set(train, train[:1])
    with pytest.raises(UserError, match="no cuts to enroll e from"):
        require_closed_set(train, [make_cut("e", "e")])


@pytest.mark.parametrize("config_name", ["text-independent", "text-dependent"])
def test_train_speakers_identifies_held_out_cuts(ravdess_exp, config_name):
    rows = read_csv(train_speakers(ravdess_exp, config_name) / "test.csv")
    errors = {(row["system"], row["condition"]): float(row["identification_error"]) for row in rows}
    assert errors["lips", "clean"] == errors["all", "white_10"] == 0
    assert errors["audio", "clean"] < 20


def test_train_speakers_skips_up_to_date_model(ravdess_exp, speaker_model):
    modification_time = (speaker_model / "arrays.npz").stat().st_mtime_ns
    train_speakers(ravdess_exp, speaker_model.name)
    assert (speaker_model / "arrays.npz").stat().st_mtime_ns == modification_time


def test_compute_llrs_approximates_exact_ratio_under_strong_prior(ravdess_exp, speaker_model):
    model = replace(Speakers.load(speaker_model), relevance_factor=20_000)
    av_input = AudioVisualInput.from_utterance(read_cuts(ravdess_exp / "cuts/test.jsonl.gz")[0])
    [stats] = accumulate_stats(model.ubm, av_input, [CLEAN], "test")
    stream, pdf_ids = model.ubm.streams[1], model.ubm.graph_compiler.decoding_graph.pdf_ids[:, 0]
    ubm_gmms, features = get_gmms(stream), stream.pipeline(av_input)
    adapted = adapt_means_map(ubm_gmms, model.speaker_stats["actor01"][1], model.relevance_factor)
    speaker_scores, ubm_scores = (
        gmms.compute_log_likelihoods(features, pdf_ids).max(axis=1) for gmms in (adapted, ubm_gmms)
    )
    expected = (speaker_scores - ubm_scores).mean()
    assert model.compute_llrs(stats)[0, 1] == pytest.approx(expected, rel=0.1)


def test_enrol_adds_speaker_for_identify_and_verify(speaker_model, tmp_path):
    model = shutil.copytree(speaker_model, tmp_path / "model")
    enrollment_clips = write_ravdess_clip(tmp_path, 7, HAPPY), write_ravdess_clip(tmp_path, 7, SAD)
    clip, impostor = write_ravdess_clip(tmp_path, 7, SAD, 2), write_ravdess_clip(tmp_path, 2, SAD)
    run_avsr("enrol", model, "zoë", *enrollment_clips)
    for streams in "audio", "video", "both":
        [fields] = read_output_fields("identify", model, clip, "--streams", streams)
        assert fields[:2] == [clip.stem, "zoë"]
    assert read_output_fields("verify", model, "zoë", clip)[0][-1] == "accept"
    assert "reject" in run_avsr("verify", model, "zoë", impostor, exit_code=1).stdout
    assert "--replace" in run_avsr("enrol", model, "zoë", clip, exit_code=1).output
    assert "not enrolled" in run_avsr("verify", model, "unknown", clip, exit_code=1).output


def test_verify_uses_only_enrolled_streams(speaker_model, tmp_path):
    directory = shutil.copytree(speaker_model, tmp_path / "model")
    clip = write_ravdess_clip(tmp_path, 7, SAD)
    run_avsr("enrol", directory, "ada", clip, "--streams", "audio")
    model = Speakers.load(directory)
    assert model.verify("ada", clip) == model.verify("ada", clip, "audio")
    with pytest.raises(UserError, match="lacks the streams that ada was enrolled with"):
        model.verify("ada", clip, "video")


@pytest.mark.parametrize("task", ["enroll", "score"])
def test_speaker_task_measures_snr_within_word_times(speaker_model, ravdess_exp, monkeypatch, task):
    model, snrs = Speakers.load(speaker_model), []
    cut = replace(read_cuts(ravdess_exp / "cuts/test.jsonl.gz")[0], word_times=((0.0, 0.25),))
    speech = cut.load_audio()[:4000]  # mostly silence, so that another range gives another SNR

    def record_snr(ubm, stream, av_input):
        if stream.uses_audio:
            noise = av_input.samples[:4000] - speech
            snrs.append(10 * np.log10(np.sum(speech**2) / np.sum(noise**2)))
        return np.ones(get_gmms(stream).natural_params.shape)

    monkeypatch.setattr("avsr.tasks.speakers.stats._accumulate_stream", record_snr)
    conditions = [NoiseCondition(WhiteNoise(), 10.0)]
    if task == "enroll":
        enroll_speakers(model.ubm, [cut], conditions, Executor())
    else:
        score_trials(model, [cut], conditions, "test", Executor())
    assert snrs == pytest.approx([10.0], abs=0.3)
