"""The recipes leave the user's files and their own inputs unchanged."""

import shutil

import pytest
import soundfile

from avsr.base import UserError
from avsr.cli.recipe_support import check_config_names
from avsr.corpus import read_cuts, write_cuts
from avsr.corpus.utterance import StoredArray, Utterance
from tests.recipes.running import ROOT, run_recipe, start_recipe

KNOWN_NAMES = {path.stem for path in ROOT.glob("utils/conf/*.yaml")} | {"lang", "sweep"}


def assert_recipe_refuses(exp, message, *options):
    before = {path: path.is_file() and path.read_bytes() for path in exp.rglob("*")}
    process = start_recipe("custom", exp, *options)
    output = process.communicate()[0]
    assert process.returncode == 1 and message in output and "Stage" not in output, output
    assert {path: path.is_file() and path.read_bytes() for path in exp.rglob("*")} == before


@pytest.mark.parametrize(
    "name", ["report/notes.txt", "results.csv", "cuts/dev.jsonl.gz", "log/run.log"]
)
def test_recipe_refuses_user_file_before_first_stage(tmp_path, name):
    path = tmp_path / "project" / name
    path.parent.mkdir(parents=True)
    path.write_text("the user's")
    assert_recipe_refuses(tmp_path / "project", path.name, "--corpus", tmp_path)


@pytest.mark.parametrize("name", ["cuts", "data", "data/clips"])
def test_recipe_refuses_corpus_in_its_output_directory(tmp_path, name):
    (corpus := tmp_path / "project" / name).mkdir(parents=True)
    (corpus / "train.jsonl.gz").write_text("the user's")
    assert_recipe_refuses(tmp_path / "project", f"{corpus} is an input", "--corpus", corpus)


def test_recipe_refuses_misspelled_config(tmp_path):
    conf = shutil.copytree(ROOT / "egs/custom/conf", tmp_path / "conf")
    (conf / "tracker.yml").write_text("mouth\n")
    assert_recipe_refuses(tmp_path / "exp", "Did you mean tracker.yaml?", "--corpus", tmp_path)


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("Tracker.yaml", "tracker"),
        ("tracker", "tracker"),
        ("tracker.yaml.txt", "tracker"),
        ("tracking.yaml", "tracker"),
        ("vidoe.yaml", "video"),
        ("audio_net.yaml", "audio-net"),
        ("audio-nte.yaml", "audio-net"),
        ("multi-stream.yaml", "multistream"),
    ],
)
def test_check_config_names_suggests_nearest_name(tmp_path, file_name, expected):
    (tmp_path / file_name).touch()
    with pytest.raises(UserError, match=f"Did you mean {expected}.yaml"):
        check_config_names(tmp_path, KNOWN_NAMES)


def test_check_config_names_accepts_variants_backups_and_referenced_files(tmp_path):
    for name in "audio2.yaml my-video.yaml video.yaml.bak video.yaml~ lang.txt langs.yaml".split():  # noqa: SIM905
        (tmp_path / name).touch()
    (tmp_path / "tables.yaml").write_text("lang: langs.yaml\n")
    for conf in tmp_path, *ROOT.glob("egs/*/conf"):
        check_config_names(conf, KNOWN_NAMES | {"video-bootstrap"})


def test_recipe_recognizes_experiment_without_ledgers(grid_exp, tmp_path):
    """avsr 0.2 wrote no ledgers."""
    ignore = shutil.ignore_patterns(".avsr-outputs", "*.wav", "*.npy")
    exp = shutil.copytree(grid_exp, tmp_path / "exp", ignore=ignore)
    user_files = [exp / "report/notes.md", exp / "report/wer_details/notes.md"]
    for path in user_files:
        path.write_text("the user's")
    (user_decoding := exp / "decode/adapted.mine.jsonl").touch()
    run_recipe("grid", exp, "--stage", "7", "--engine", "numba")
    assert all(path.exists() for path in (*user_files, user_decoding))


def test_read_cuts_finds_files_of_moved_experiment(tmp_path):
    old, new = tmp_path / "old/exp", tmp_path / "renamed"
    audio, array = "data/audio/a-0123.wav", "cuts/test/dct/4567.npy"
    for name in audio, array:
        (old / name).parent.mkdir(parents=True)
    (old / array).touch()
    soundfile.write(old / audio, [0.0] * 16000, 16000)
    arrays = {"dct": StoredArray(old / array, (25, 2), 0.04, 0.02)}
    cut = Utterance("a", "s", ("bin",), 0.0, 1.0, old / audio, None, arrays=arrays)
    write_cuts(old / "cuts/test.jsonl.gz", [cut])
    old.rename(new)
    [moved] = read_cuts(new / "cuts/test.jsonl.gz")
    assert (moved.audio, moved.arrays["dct"].path) == (new / audio, new / array)
