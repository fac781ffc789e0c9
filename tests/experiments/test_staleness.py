"""Decodings are refused after their cuts or noises change, and only then."""

import json
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from avsr.base import UserError
from avsr.corpus import StoredArray, Utterance, read_cuts, write_cuts
from avsr.experiments import Decoding, ReportConfig, read_experiment, write_decodings
from avsr.experiments.fingerprints import compute_cut_fingerprints
from avsr.experiments.provenance import add_fingerprints
from avsr.experiments.report import write_report
from avsr.experiments.results import read_decodings
from avsr.experiments.staleness import require_current_cuts
from avsr.media import NoiseFile
from avsr.training.conditions import NoiseSweep, SweepConfig

WORDS = ("one", "two")


def write_wav(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(seed).uniform(-0.5, 0.5, 1600), 16000)
    return path


def write_split(exp, split):
    cuts = []
    for index in range(2):
        audio = write_wav(exp / f"data/{split}{index}.wav", index)
        (video := audio.with_suffix(".mp4")).write_bytes(b"video")
        cuts.append(Utterance(f"{split}{index}", "ann", WORDS, 0.0, 0.1, audio, video))
    write_cuts(exp / f"cuts/{split}.jsonl.gz", cuts)


@pytest.fixture
def exp(tmp_path):
    for split in "dev", "test":
        write_split(tmp_path / "exp", split)
    return tmp_path / "exp"


def write_decoded(exp, split, sweep=NoiseSweep(), name=None, system="audio"):  # noqa: B008
    """Write what `avsr decode` would for a system with no errors."""
    cuts = read_cuts(exp / f"cuts/{split}.jsonl.gz")
    hypotheses = {cut.id: cut.words for cut in cuts}
    conditions = [("clean", None), ("white", 0), *((noise.name, 0) for noise in sweep.recordings)]
    decodings = [Decoding(system, "clean", "", split, *c, hypotheses) for c in conditions]
    write_decodings(exp / f"decode/{name or split}.jsonl", add_fingerprints(decodings, cuts, sweep))


def write_external(exp):
    decoding = Decoding("mine", "clean", "", "test", "clean", None, {"test1": WORDS})
    write_decodings(exp / "decode/test.jsonl", [decoding])


def write_without_fingerprints(exp, age=0):
    record = {"system": "mine", "training": "clean", "weights": "", "split": "test"}
    record |= {"noise": "clean", "snr": None, "hypotheses": {"test0": "one two"}}
    (path := exp / "decode/test.jsonl").parent.mkdir()
    path.write_text(json.dumps(record))
    os.utime(path, (time.time() - age,) * 2)


def update_cut(exp, **changes):
    first, *others = read_cuts(manifest := exp / "cuts/test.jsonl.gz")
    write_cuts(manifest, [replace(first, **changes), *others])


def make_sweep(path, seed):
    return NoiseSweep(recordings=(NoiseFile(write_wav(path, seed)),))


def read_split_names(exp):
    return [split.name for split in read_experiment(exp, ReportConfig()).splits]


@pytest.mark.parametrize("write", [write_external, lambda exp: write_decoded(exp, "test")])
@pytest.mark.parametrize(
    ("change", "expected_part"),
    [
        (lambda exp: write_wav(exp / "data/test0.wav", seed=9), "audio"),
        (lambda exp: (exp / "data/test1.mp4").write_bytes(b"other"), "video"),
        (lambda exp: update_cut(exp, words=("one", "six")), "references"),
        (lambda exp: update_cut(exp, start=0.05, duration=0.05), "references"),
        (lambda exp: update_cut(exp, id="test9"), "references"),
    ],
)
def test_read_experiment_refuses_decodings_of_changed_cuts(exp, write, change, expected_part):
    write(exp)
    change(exp)
    with pytest.raises(UserError, match=rf"test\.jsonl is stale, because the {expected_part}"):
        read_split_names(exp)
    write(exp)
    assert read_split_names(exp) == ["test"]


def test_read_experiment_accepts_moved_and_prepared_again_experiment(exp, tmp_path):
    write_decoded(exp, "test", make_sweep(exp / "cafe.wav", 0))
    moved = shutil.move(exp, tmp_path / "moved")
    assert read_split_names(moved) == ["test"]  # its manifests refer to missing files
    write_split(moved, "test")
    update_cut(moved, arrays={"outside_new": StoredArray(moved / "new.npy", (10, 1), 0.01, 0)})
    assert read_split_names(moved) == ["test"]


@pytest.mark.parametrize(
    "make_new_sweep",
    [
        lambda exp: make_sweep(exp / "cafe.wav", 1),
        lambda exp: make_sweep(exp / "other/cafe.wav", 1),
        lambda exp: make_sweep(exp / "street.wav", 0),
        lambda exp: NoiseSweep(),
        lambda exp: replace(make_sweep(exp / "cafe.wav", 0), config=SweepConfig(snrs=(3,))),
    ],
)
def test_read_experiment_omits_dev_after_noises_change(exp, make_new_sweep, caplog):
    write_decoded(exp, "dev", make_sweep(exp / "cafe.wav", 0))
    write_decoded(exp, "test", sweep := make_new_sweep(exp))
    assert read_split_names(exp) == ["test"]
    assert "dev.jsonl is stale" in caplog.text
    write_decoded(exp, "dev", sweep)
    assert read_split_names(exp) == ["test", "dev"]


@pytest.mark.parametrize("new_path", ["cafe.wav", "other/cafe.wav"])
def test_read_experiment_refuses_added_decodings_of_changed_noise(exp, new_path):
    write_decoded(exp, "test", make_sweep(exp / "cafe.wav", 0), "my", "mine")
    write_decoded(exp, "test", make_sweep(exp / new_path, 1))
    with pytest.raises(UserError, match=r"my\.jsonl is stale.*cafe"):
        read_split_names(exp)


def test_read_experiment_accepts_added_decodings_with_fewer_or_copied_noises(exp):
    write_decoded(exp, "dev", make_sweep(exp / "cafe.wav", 0))
    write_decoded(exp, "test", make_sweep(exp / "copy/cafe.wav", 0))
    write_decoded(exp, "test", NoiseSweep(), "my", "mine")
    assert read_split_names(exp) == ["test", "dev"]


def test_read_experiment_omits_decodings_of_removed_split(exp):
    write_split(exp, "unseen")
    for split in "test", "unseen":
        write_decoded(exp, split)
    (exp / "cuts/unseen.jsonl.gz").unlink()
    assert read_split_names(exp) == ["test"]


def test_read_experiment_dates_decodings_without_fingerprints(exp):
    write_without_fingerprints(exp, age=60)
    with pytest.raises(UserError, match=r"test0\.mp4 changed after it was written"):
        read_split_names(exp)
    os.utime(exp / "cuts/test.jsonl.gz", (time.time() - 120,) * 2)
    assert read_split_names(exp) == ["test"]


def test_write_report_pins_decodings_without_fingerprints(exp):
    write_without_fingerprints(exp)
    for _ in range(2):
        write_report(exp, ReportConfig())
    update_cut(exp, words=("one", "six"))
    with pytest.raises(UserError, match="the references of the test cuts changed"):
        read_split_names(exp)


def test_require_current_cuts_refuses_other_cuts(exp):
    write_decoded(exp, "dev")
    decodings = read_decodings(path := exp / "decode/dev.jsonl")
    require_current_cuts(path, decodings, cuts := read_cuts(exp / "cuts/dev.jsonl.gz"))
    with pytest.raises(UserError, match="is stale"):
        require_current_cuts(path, decodings, cuts[1:])


def test_compute_cut_fingerprints_detects_change_at_end_of_large_video(tmp_path):
    cut = Utterance("a", "ann", WORDS, 0.0, 1.0, None, tmp_path / "a.mp4")
    fingerprints = []
    for last_byte in b"0", b"0", b"1":
        cut.video.write_bytes(bytes(5_000_000) + last_byte)
        fingerprints.append(compute_cut_fingerprints([cut]))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
