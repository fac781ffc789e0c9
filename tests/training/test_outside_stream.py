"""Streams of precomputed features or scores (the `outside` extractor), and `avsr attach`."""

from contextlib import chdir

import numpy as np
import pytest
import scipy.signal

from avsr import Recognizer
from avsr.base import storage
from avsr.base.errors import UserError
from avsr.corpus.manifests import read_cuts, write_cuts
from avsr.experiments import read_decodings
from avsr.experiments.fingerprints import compute_cut_fingerprints
from avsr.features.av_input import AudioVisualInput
from avsr.features.precomputed import attach_arrays
from avsr.graph.lang import LangConfig
from tests.training.helpers import count_errors, run_cli
from tests.training.vowel_corpus import synthesize_cuts


def compute_log_spectra(cut):
    """Return features at 50 frames per second."""
    samples = cut.load_audio()
    frames = samples[: len(samples) // 320 * 320].reshape(-1, 320)
    return np.log(scipy.signal.welch(frames, nperseg=128)[1][:, :30])


def compute_log_likelihoods(recognizer, cut):
    [scores] = recognizer.compute_scores(AudioVisualInput.from_utterance(cut)).stream_scores
    return scores.log_likelihoods


def attach_and_train(directory, name, compute_array, frame_rate, trainer_name, option=""):
    (directory / name).mkdir()
    for split in "train", "dev":
        for cut in read_cuts(directory / f"{split}.jsonl.gz"):
            np.save(directory / name / f"{cut.id}.npy", compute_array(cut))
    config, model = directory / f"{name}.yaml", directory / "models" / name
    config.write_text(f"extractor: {{outside: {{name: {name}{option}}}}}\nmodel: {trainer_name}")
    inputs = "--cuts", directory / "train.jsonl.gz", "--lang", directory / "lang"
    for command in (
        ("attach", directory, name, directory / name, "--rate", frame_rate),
        ("train", model, "--config", config, *inputs),
    ):
        result = run_cli(*command)
        assert result.exit_code == 0, result.output
    return Recognizer.load(model)


def test_train_accepts_precomputed_features_and_scores(tmp_path):
    for split, repetitions in ("train", 6), ("dev", 1):
        cuts = synthesize_cuts(tmp_path, split, repetitions)
        write_cuts(tmp_path / f"{split}.jsonl.gz", cuts)
    storage.save(LangConfig().build_lang([cut.words for cut in cuts]), tmp_path / "lang")
    gmm = attach_and_train(tmp_path, "spectra", compute_log_spectra, 50, "gaussians")
    precomputed = attach_and_train(
        tmp_path, "scores", lambda cut: compute_log_likelihoods(gmm, cut), 100, "scores"
    )
    attached_cuts = read_cuts(tmp_path / "dev.jsonl.gz")
    for cut in attached_cuts:
        actual, expected = (compute_log_likelihoods(model, cut) for model in (precomputed, gmm))
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)
    assert count_errors(precomputed, attached_cuts) == 0
    without_array = AudioVisualInput.from_utterance(cuts[0])
    assert not precomputed.compute_scores(without_array).frame_mask.any()


@pytest.mark.parametrize(
    ("invalid_array", "expected_message"),
    [
        (np.zeros((10, 4)), "check --rate"),
        (np.zeros((35, 5)), "the same number"),
        (np.zeros(35), r"shape \(frames, dims\)"),
        (np.full((35, 4), np.nan), "finite"),
        (np.array([{}]), "numpy.save"),
    ],
)
def test_attach_arrays_rejects_invalid_array(tmp_path, invalid_array, expected_message):
    write_cuts(tmp_path / "dev.jsonl.gz", cuts := synthesize_cuts(tmp_path, "dev", 1))
    np.save(tmp_path / f"{cuts[0].id}.npy", np.zeros((35, 4)))
    np.save(tmp_path / f"{cuts[1].id}.npy", invalid_array)
    with pytest.raises(UserError, match=f"{cuts[1].id}.*{expected_message}"):
        attach_arrays(tmp_path, "external", tmp_path, 50)
    assert not any(cut.arrays for cut in read_cuts(tmp_path / "dev.jsonl.gz"))


@pytest.mark.parametrize(
    ("option", "expected_noises"), [("", ["clean"]), (", source: video", ["clean", "white"])]
)
def test_decode_omits_noise_that_attached_audio_lacks(tmp_path, option, expected_noises):
    for split, repetitions in ("train", 6), ("dev", 1):
        cuts = synthesize_cuts(tmp_path, split, repetitions)
        write_cuts(tmp_path / f"{split}.jsonl.gz", cuts)
    storage.save(LangConfig().build_lang([cut.words for cut in cuts]), tmp_path / "lang")
    attach_and_train(tmp_path, "spectra", compute_log_spectra, 50, "gaussians", option)
    (tmp_path / "audio.yaml").write_text("extractor: mfcc")
    (tmp_path / "both.yaml").write_text("asynchrony: 0")
    (tmp_path / "sweep.yaml").write_text("{snrs: [0], babble: false}")
    with chdir(tmp_path):
        for command in (
            "train models/audio --config audio.yaml --lang lang --cuts train.jsonl.gz",
            "combine models/both models/audio models/spectra --config both.yaml "
            "--cuts dev.jsonl.gz",
            "tune tuned models/spectra models/both --cuts dev.jsonl.gz --sweep sweep.yaml",
            "decode out.jsonl models/audio tuned/spectra tuned/both --cuts dev.jsonl.gz "
            "--sweep sweep.yaml",
        ):
            result = run_cli(*command.split())
            assert result.exit_code == 0, result.output
    decodings = read_decodings(tmp_path / "out.jsonl")
    noises = {d.system: [e.noise for e in decodings if e.system == d.system] for d in decodings}
    assert noises == {
        "audio": ["clean", "white"],
        "spectra": expected_noises,
        "both": expected_noises,
    }
    streams = {decoding.system: decoding.streams for decoding in decodings}
    assert streams["both"] == streams["audio"] + streams["spectra"]
    expected_fingerprints = compute_cut_fingerprints(cuts)
    assert all(d.fingerprints.items() >= expected_fingerprints.items() for d in decodings)
