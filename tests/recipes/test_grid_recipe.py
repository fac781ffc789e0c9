"""The GRID recipe on real recordings. One test sentence in 25 is unreadable: 4% of the words."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner
from prepare_grid import make_entry

from avsr import Recognizer
from avsr.cli import main
from avsr.decoding.k2_fsa import has_k2
from avsr.experiments.results import read_decodings
from avsr.scoring.edit_distance import count_word_errors
from tests.recipes.running import read_wers, run_recipe, sample_clip_names, start_recipe


def get_reference(path):
    return make_entry(("s1", path.stem), path, None).words


def run_avsr(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def clips(shared):
    return [
        shared / f"data/grid/video/{name}.mp4"
        for name in sample_clip_names(shared / "data", "dev", 5)
    ]


def test_grid_recipe_single_streams_recognize_test_set(grid_exp):
    wers = read_wers(grid_exp)
    assert 4 <= wers["audio", "clean", "", "clean"] < 9
    assert wers["video", "clean", "", "clean"] < 20


def test_grid_recipe_fusion_beats_each_stream(grid_exp):
    wers = read_wers(grid_exp)
    streams = [("audio", "multi", ""), ("video", "clean", "")]
    multistream, product = ("multistream", "multi", "oracle"), ("product", "multi", "blind")

    def compute_mean_wer(system):
        return (wers[*system, "clean"] + wers[*system, "white0"]) / 2

    for stream in streams:
        assert wers[*multistream, "white0"] < wers[*stream, "white0"]
        for fusion in multistream, product:
            assert compute_mean_wer(fusion) < 0.8 * compute_mean_wer(stream)


def test_grid_recipe_logs_each_command(grid_exp):
    lines = (grid_exp / "log/run.log").read_text().splitlines()
    commands = [line for line in lines if line.startswith(("avsr ", "python "))]
    logs = [path.read_text() for path in grid_exp.glob("log/*.log") if path.name != "run.log"]
    assert sorted(log.splitlines()[1] for log in logs) == sorted(commands)
    assert "\nPass 1" in (grid_exp / "log/train.audio.log").read_text()


def test_grid_recipe_writes_documented_outputs(grid_exp):
    header = "system,training,weights,split,noise,snr,wer,ci_low,ci_high,words"
    assert (grid_exp / "results.csv").read_text().startswith(header)
    assert "product" in (grid_exp / "RESULTS.md").read_text()
    assert json.loads((grid_exp / "final/choice.json").read_text())["weights"] == "blind"
    [unreadable] = read_decodings(grid_exp / "decode/test.jsonl")[0].failures
    assert unreadable in (grid_exp / "report.html").read_text()


def test_lhotse_loads_audio_and_visual_features(grid_exp):
    import lhotse

    cut = next(iter(lhotse.load_manifest(grid_exp / "cuts/dev.jsonl.gz")))
    [extractor] = Recognizer.load(grid_exp / "models/video").visual_extractors
    assert cut.load_audio().shape == (1, round(16000 * cut.duration))
    assert cut.load_custom(extractor.key).shape == (75, extractor.count)


@pytest.mark.skipif(not has_k2(), reason="needs k2")
def test_decode_on_numba_matches_k2(grid_exp, tmp_path):
    options = (
        "--cuts",
        grid_exp / "cuts/test.jsonl.gz",
        "--sweep",
        grid_exp.parent / "conf/sweep.yaml",
    )
    run_avsr("decode", tmp_path / "test.jsonl", grid_exp / "final", *options, "--engine", "numba")
    k2_decodings = [
        d for d in read_decodings(grid_exp / "decode/test.jsonl") if d.system == "final"
    ]
    assert re.search(r"\bk2\.$", (grid_exp / "log/decode.test.log").read_text(), re.MULTILINE)
    assert read_decodings(tmp_path / "test.jsonl") == k2_decodings


def test_transcribe_keeps_order_and_skips_corrupt_file(grid_exp, clips, tmp_path, caplog):
    model = shutil.copytree(grid_exp / "final", tmp_path / "moved")
    unusual_name, corrupt = (
        shutil.copyfile(clips[0], tmp_path / "é $(x) 'a'.MP4"),
        tmp_path / "notes.mp4",
    )
    corrupt.write_text("not a video")
    result = run_avsr("transcribe", model, *clips[:0:-1], corrupt, unusual_name)
    *lines, last = result.stdout.splitlines()
    assert [line.split()[0] for line in lines] == [clip.stem for clip in clips[:0:-1]]
    assert (
        sum(
            count_word_errors(get_reference(c), line.split()[1:])
            for c, line in zip(clips[:0:-1], lines, strict=True)
        )
        <= 1
    )
    assert last == f"é_$(x)_'a' {Recognizer.load(model).transcribe(clips[0])}"
    assert "notes.mp4" in caplog.text
    assert result.exit_code == 0
    assert run_avsr("transcribe", model, corrupt).exit_code == 1


@pytest.mark.parametrize(("streams", "max_errors"), [("audio", 2), ("video", 9)])
def test_transcribe_accepts_single_stream(grid_exp, clips, streams, max_errors):
    recognizer = Recognizer.load(grid_exp / "final")
    hypotheses = [recognizer.transcribe(clip, streams).text.split() for clip in clips]
    assert sum(map(count_word_errors, map(get_reference, clips), hypotheses)) <= max_errors


def test_transcribe_reads_original_mpeg_files(grid_exp, shared):
    files = sorted(shared.glob("data/grid_mpg/*/*.mpg"))
    lines = run_avsr("transcribe", grid_exp / "final", *files).stdout.splitlines()
    hypotheses = {file: line.split()[1:] for file, line in zip(files, lines, strict=True)}
    # This small model may reject one of the six new speakers.
    assert sum(len(words) == 6 for words in hypotheses.values()) >= len(files) - 1
    assert (
        sum(
            count_word_errors(get_reference(f), hypotheses[f])
            for f in files
            if f.parent.name == "s1"
        )
        <= 2
    )


def test_transcribe_does_not_import_torch(grid_exp, clips):
    code = "import avsr, sys; avsr.Recognizer.load(sys.argv[1]).transcribe(sys.argv[2])"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)", grid_exp / "final", clips[0]]
    modules = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert not {"torch", "lhotse", "k2"} & set(modules)


def test_train_reruns_only_after_config_change(grid_exp, tmp_path):
    exp = shutil.copytree(grid_exp, tmp_path / "exp")
    options = "--cuts", exp / "cuts/train.jsonl.gz", "--align-with", exp / "models/audio"
    config = shutil.copyfile(grid_exp.parent / "conf/video.yaml", tmp_path / "video.yaml")

    def train_and_get_mtime():
        assert run_avsr("train", tmp_path / "video", "--config", config, *options).exit_code == 0
        return (tmp_path / "video/arrays.npz").stat().st_mtime_ns

    assert (first := train_and_get_mtime()) == train_and_get_mtime()
    config.write_text(config.read_text().replace("dims: 60", "dims: 20"))
    assert train_and_get_mtime() > first


def test_decode_labels_and_downweights_degraded_video(grid_exp, tmp_path):
    final, cuts = grid_exp / "final", tmp_path / "cuts"
    run_avsr(
        "extract", grid_exp / "data", cuts, final, "--degrade", "covered_0.5", "--split", "test"
    )
    run_avsr(
        "decode", tmp_path / "out.jsonl", final, "--cuts", cuts / "test.jsonl.gz", "--only", "clean"
    )
    [covered] = read_decodings(tmp_path / "out.jsonl")
    intact = next(d for d in read_decodings(grid_exp / "decode/test.jsonl") if d.system == "final")
    assert covered.video == "covered_0.5"
    assert covered.audio_weight > intact.audio_weight
    assert (
        sum(
            count_word_errors(intact.hypotheses[key], words)
            for key, words in covered.hypotheses.items()
        )
        <= 5
    )


def kill_recipe_when_logged(exp, stage, log_name, text):
    """Start at `stage`, and kill all processes as soon as the command's log contains `text`."""
    process, log = start_recipe("grid", exp, "--stage", stage), exp / "log" / log_name
    deadline = time.monotonic() + 600
    while process.poll() is None and time.monotonic() < deadline:
        if log.exists() and text in log.read_text():
            break
        time.sleep(0.01)
    assert process.returncode is None, process.communicate()[0]
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert text in log.read_text() and "# Ended" not in log.read_text()


def test_grid_recipe_resumes_after_kill_with_same_results(grid_exp, tmp_path):
    exp = tmp_path / "exp"
    for name in "data", "lang", "cuts":
        shutil.copytree(grid_exp / name, exp / name)

    kill_recipe_when_logged(exp, "3", "train.audio.log", "\nPass 1")
    assert not (exp / "models/audio/description.json").exists()
    kill_recipe_when_logged(exp, "3", "decode.test.log", "avsr decode")
    assert "up to date" in (exp / "log/train.bootstrap.log").read_text()
    assert not (exp / "decode/test.jsonl").exists()

    run_recipe("grid", exp, "--stage", "7")
    for name in "results.csv", "decode/dev.jsonl", "decode/test.jsonl":
        assert (exp / name).read_bytes() == (grid_exp / name).read_bytes()


def test_transcribe_does_not_overwrite_transcript(grid_exp, clips, tmp_path):
    clip = shutil.copy(clips[0], tmp_path / "x.mp4")
    (tmp_path / "x.txt").write_text("mine")
    command = [sys.executable, "-m", "avsr", "transcribe", grid_exp / "final", clip]
    result = subprocess.run([*command, "--out-dir", tmp_path], capture_output=True, text=True)
    assert result.returncode and "x.txt was not written by" in result.stderr
    assert (tmp_path / "x.txt").read_text() == "mine"
