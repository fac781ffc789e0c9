"""Input beyond a documented limit is rejected within bounded memory and CPU time."""

import resource
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile

from avsr.corpus.manifests import write_cuts
from avsr.corpus.utterance import Utterance

RESOURCE_LIMITS = {resource.RLIMIT_DATA: 1500 * 2**20, resource.RLIMIT_CPU: 30}


def run_rejected_command(*arguments):
    """Run avsr under RESOURCE_LIMITS, require a clean failure, and return its stderr."""

    def set_limits():
        for resource_id, limit in RESOURCE_LIMITS.items():
            resource.setrlimit(resource_id, (limit, limit))

    command = [sys.executable, "-m", "avsr", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=set_limits)
    assert process.returncode == 1 and "Traceback" not in process.stderr, process.stderr[-1000:]
    return process.stderr


def test_score_rejects_huge_file(tmp_path):
    with (tmp_path / "text").open("wb") as file:
        file.truncate(10**10)
    assert "over 500 MB" in run_rejected_command("score", tmp_path / "text", tmp_path / "text")


@pytest.mark.parametrize(
    ("word_count", "expected_message"), [(600_000, "ref:2 has over"), (50_000, "30,000")]
)
def test_score_rejects_huge_line(tmp_path, word_count, expected_message):
    for name in "ref", "hyp":
        (tmp_path / name).write_text(f"a one\nb{f' {name}' * word_count}\n")
    assert expected_message in run_rejected_command("score", tmp_path / "ref", tmp_path / "hyp")


def test_track_rejects_huge_frame(tmp_path):
    with av.open(str(tmp_path / "big.mkv"), "w") as file:
        stream = file.add_stream("mjpeg", 25, width=9000, height=4400, pix_fmt="yuvj420p")
        file.mux(stream.encode(av.VideoFrame(9000, 4400, "yuvj420p")))
    assert "larger than 8K" in run_rejected_command("track", tmp_path / "big.mkv")


def test_track_rejects_huge_duration(tmp_path):
    soundfile.write(tmp_path / "long.flac", np.zeros(4 * 3600 * 100, np.int16), 100)
    assert "longer than 3 hours" in run_rejected_command("track", tmp_path / "long.flac")


def make_doubling_rules(first, doubling_count):
    """Return rules that expand to 2 ** `doubling_count` copies of `first`."""
    lines = [f"$p{n + 1} = $p{n} $p{n}" for n in range(doubling_count)]
    return "\n".join([f"$p0 = {first}", *lines, f"$p{doubling_count}"])


@pytest.mark.parametrize(
    ("config", "rules", "expected_message"),
    [
        ("grammar: {rules: {file: rules}}", make_doubling_rules("a", 30), "1,500,000 arcs"),
        ("grammar: {rules: {file: rules}}", make_doubling_rules("[a]", 14), "optional items"),
        ("grammar: {rules: {file: rules}}", "(a | b)* a" + " (a | b)" * 40, "too many ways"),
        ("units: {words: {states: 1000000000}}", "", "must be in [1, 100]"),
        ("units: " + "[" * 5000, "", "not valid YAML"),
    ],
    ids=["long", "optional", "exponential", "states", "nested"],
)
def test_lang_rejects_huge_graph(tmp_path, config, rules, expected_message):
    (tmp_path / "lang.yaml").write_text(config)
    (tmp_path / "rules").write_text(rules)
    write_cuts(tmp_path / "cuts.jsonl", [Utterance("a", "ann", ("a",), 0, 1, None, None)])
    options = "--cuts", tmp_path / "cuts.jsonl", "--config", tmp_path / "lang.yaml"
    assert expected_message in run_rejected_command("lang", tmp_path / "lang", *options)
