import csv
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from avsr.base.errors import UserError
from avsr.cli import main
from avsr.corpus.manifests import write_cuts
from avsr.corpus.utterance import StoredArray, Utterance
from avsr.experiments.report import write_report
from avsr.experiments.report_tracks import find_low_confidence_tracks
from avsr.experiments.results import (
    Decoding,
    UtteranceDiagnostics,
    write_decodings,
    write_diagnostics,
)
from avsr.experiments.significance import compare_with_single_streams, compute_effective_snr_gain
from avsr.experiments.split_results import ReportConfig, SplitResults, read_experiment
from avsr.experiments.table_formats import (
    Cell,
    Column,
    Table,
    format_csv,
    format_latex,
    format_markdown,
)

SCRIPT = "<script>alert(1)</script>"
NOISE = "=SUM(1)$^$"
WORDS = ("one", "two", SCRIPT, "four", "五")
CUTS = [Utterance(f"u{n:02}", f"s{n % 2}", WORDS, 0, 1, None, None) for n in range(20)]
CONDITIONS = [("clean", None), (NOISE, 10), (NOISE, 0), (NOISE, -5)]


def make_decoding(system, wer, noise="clean", snr=None, **changes):
    """Substitute `wer` of the 100 words, distributed evenly over the cuts."""
    error_counts = [len(range(n, wer, len(CUTS))) for n in range(len(CUTS))]
    words = {cut.id: ("x",) * k + WORDS[k:] for cut, k in zip(CUTS, error_counts, strict=True)}
    weights = "" if system in ("audio", "video") else "blind"
    decoding = Decoding(
        system, "multi", weights, "test", noise, snr, words, 0.5 if weights else None
    )
    return replace(decoding, **{"streams": None} | changes)


def make_sweep(system, wers):
    return [
        make_decoding(system, wer, *condition)
        for wer, condition in zip(wers, CONDITIONS, strict=True)
    ]


def write_experiment(directory, decodings):
    write_cuts(directory / "cuts/test.jsonl.gz", CUTS)
    write_decodings(directory / "decode/all.jsonl", decodings)
    return directory


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def exp(tmp_path_factory):
    fused = [1, 5, 15, 25]
    unreadable = {
        "hypotheses": {cut.id: WORDS for cut in CUTS[1:]},
        "failures": {"u00": "Truncated."},
    }
    decodings = [
        *make_sweep("audio", [1, 20, 60, 80]),
        make_decoding("video", 30, training="clean"),
        *make_sweep("multistream", [1, 6, 16, 26]),
        *make_sweep("product", fused),
        *make_sweep("final", fused),
        make_decoding("final", 0, video="blur 2", **unreadable),
    ]
    directory = write_experiment(tmp_path_factory.mktemp("exp"), decodings)
    alignments = {"audio": (("五", 0.1, 0.4), ("$^$", 0.4, 0.8))}
    diagnostics = UtteranceDiagnostics("u01", "clean", WORDS, alignments, {"audio": (0.2, 0.9)})
    write_diagnostics(directory / "decode/example.json", diagnostics)
    for name in ("data", "final"):
        (directory / name).mkdir()
    (directory / "data/generated").touch()
    selection = {"system": "product", "training": "multi", "weights": "blind", "dev_wer": 9.5}
    (directory / "final/choice.json").write_text(json.dumps(selection))
    result = CliRunner().invoke(main, ["report", str(directory)], catch_exceptions=False)
    assert "**final**" in result.stdout
    return directory


def test_results_csv_has_documented_columns_and_injected_wers(exp):
    header, *body = read_csv(exp / "results.csv")
    fixed = "system,training,weights,split,noise,snr,wer,ci_low,ci_high,words,video,"
    assert ",".join(header).startswith(fixed)
    assert [row[:7] for row in body[:4]] == [
        ["audio", "multi", "", "test", "clean", "", "1.00"],
        ["audio", "multi", "", "test", f"'{NOISE}", "10", "20.00"],
        ["audio", "multi", "", "test", f"'{NOISE}", "0", "60.00"],
        ["audio", "multi", "", "test", f"'{NOISE}", "-5", "80.00"],
    ]
    assert all(float(row[7]) <= float(row[6]) <= float(row[8]) for row in body)
    assert (body[-1][6], body[-1][9], body[-1][10]) == ("5.00", "100", "blur 2")


def test_report_tables_have_means_gains_and_failures(exp):
    means = {row[0]: row[3] for row in read_csv(exp / "report/wer-test.csv")}
    assert (means["video"], means["final"]) == ("30.0", "11.5")
    assert read_csv(exp / "report/gain-test.csv")[-1][:4] == ["final", "multi", "blind", "12.5"]
    assert read_csv(exp / "report/against-multistream-test.csv")[1][5:9] == ["0.0", *["-1.0"] * 3]
    assert read_csv(exp / "report/failures.csv")[1][:3] == ["test", "u00", "Truncated."]
    details = exp / "report/wer_details/test/final_multi_blind/clean_blur_2/wer"
    assert details.read_text().startswith("%WER 5.00 [ 5 / 100, 0 ins, 5 del, 0 sub ]")


def test_report_marks_generated_data_in_every_text_output(exp):
    outputs = [*exp.glob("[!.]*.*"), *exp.glob("report/[!.]*.*")]
    for path in outputs:
        if path.suffix not in (".png", ".pdf"):
            assert "generated" in path.read_text(encoding="utf-8").lower(), path
    assert {path.suffix for path in outputs} == {".csv", ".md", ".html", ".tex", ".png", ".pdf"}


def test_report_html_is_self_contained_with_valid_links(exp):
    page = (exp / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert set(re.findall(r'src="(\w+):', page)) == {"data"}
    links = re.findall(r'href="([^#"]+)"', page)
    links += re.findall(r"\]\((\S+)\)", (exp / "RESULTS.md").read_text(encoding="utf-8"))
    assert len(links) > 20
    assert all((exp / link).is_file() for link in links)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_report_html_escapes_user_text_in_browser(exp, tmp_path):
    command = ["chromium", "--headless", "--dump-dom", "--enable-logging=stderr", "--no-first-run"]
    command += [f"--disable-{x}" for x in ("gpu", "quic", "sync", "component-update")]
    command += ["--disable-background-networking", f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    page = (exp / "report.html").as_uri()
    browser = subprocess.run([*command, page], capture_output=True, text=True, timeout=120)
    assert "&lt;script&gt;alert(1)&lt;/script&gt;</td>" in browser.stdout
    assert "<h2>Example</h2>" in browser.stdout
    assert "CONSOLE" not in browser.stderr  # Chromium logs blocked or missing resources there


def test_write_report_accepts_one_decoding_and_removes_stale_exports(tmp_path):
    (tmp_path / "report").mkdir()
    (tmp_path / "report/stale.csv").touch()
    assert "**3.0**" in write_report(
        write_experiment(tmp_path, [make_decoding("audio", 3)]), ReportConfig()
    )
    assert "GENERATED" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "report/stale.csv").exists()


@pytest.mark.parametrize(
    ("decodings", "expected_message"),
    [
        ([], "has no decodings"),
        ([make_decoding("audio", 1), make_decoding("audio", 2)], "different hypotheses for audio"),
        ([make_decoding("audio", 1, hypotheses={"missing": ()})], "decode again"),
        ([make_decoding("audio", 1, split="missing")], "decode again"),
    ],
)
def test_read_experiment_rejects_missing_or_stale_decodings(tmp_path, decodings, expected_message):
    with pytest.raises(UserError, match=expected_message):
        read_experiment(write_experiment(tmp_path, decodings), ReportConfig())


def test_find_low_confidence_tracks_tolerates_missing_video(tmp_path, shared):
    clip = next(shared.glob("data/grid/video/s1/*.mp4"))
    cuts = []
    for cut, confidence in zip(CUTS, (0.9, 0.2, 0.8, 1.0, 0.5, 0.7), strict=False):
        np.save(path := tmp_path / f"{cut.id}.npy", np.full(25, confidence))
        video = clip if cut.id == "u01" else tmp_path / "missing.mp4"
        arrays = {"confidence": StoredArray(path, (25,), 0.04, 0)}
        cuts.append(replace(cut, video=video, arrays=arrays))
    write_cuts(tmp_path / "cuts/train.jsonl.gz", cuts)
    tracks = find_low_confidence_tracks(
        read_experiment(write_experiment(tmp_path, [make_decoding("audio", 1)]), ReportConfig())
    )
    assert [track.title for track in tracks] == ["u01", "u04", "u05", "u02"]
    assert tracks[0].jpeg.startswith(b"\xff\xd8")
    assert "missing.mp4" in tracks[1].caption


def test_compare_with_single_streams_uses_best_baseline_per_condition():
    decodings = [
        *make_sweep("audio", [1, 20, 60, 80]),
        make_decoding("video", 30, training="clean"),
    ]
    split = SplitResults(
        "test", CUTS, [*decodings, *make_sweep("late", [1, 5, 15, 60])], ReportConfig()
    )
    [comparison] = compare_with_single_streams(split)
    assert [(d.baseline, d.points, d.p_value < 0.05) for d in comparison.by_condition.values()] == [
        ("audio", 0, False),
        ("audio", -15, True),
        ("video", -15, True),
        ("video", 30, True),
    ]


def test_report_takes_roles_from_options(tmp_path):
    decodings = [
        *(replace(d, system="mic") for d in make_sweep("audio", [1, 20, 60, 80])),
        make_decoding("video", 30, training="clean"),
        *make_sweep("best", [1, 5, 15, 25]),
        *make_sweep("final", [1, 6, 16, 26]),
    ]
    decodings[4] = replace(decodings[4], system="camera")
    write_experiment(tmp_path, [*decodings, *(replace(d, split="eval") for d in decodings)])
    write_cuts(tmp_path / "cuts/eval.jsonl.gz", CUTS)
    options = "--final-system best --audio-system mic --video-system camera"
    options += " --test-split eval --dev-split test"
    result = CliRunner().invoke(main, ["report", str(tmp_path), *options.split()])
    assert result.stdout.startswith("**WER on eval")
    summary = read_csv(tmp_path / "report/summary-eval.csv")[1:]
    assert [(row[0], row[-2]) for row in summary] == [
        ("camera", "30.0"),
        ("mic", "40.2"),
        ("best", "11.5"),
    ]
    assert read_csv(tmp_path / "report/gain-eval.csv")[-1] == ["best", "multi", "blind", "12.5"]
    assert [path.name for path in (tmp_path / "report/wer_details").iterdir()] == ["eval"]


def test_mean_wers_omit_system_with_missing_condition():
    split = SplitResults(
        "test", CUTS, [*make_sweep("audio", [1, 2, 3, 4]), make_decoding("late", 1)], ReportConfig()
    )
    assert [system.name for system in split.mean_wers] == ["audio"]


@pytest.mark.parametrize(
    ("shift", "expected"),
    [(0, "0.0"), (7, "7.0"), (-4, "-4.0"), (16, "at least 15.0"), (-11, "below -10.0")],
)
def test_effective_snr_gain_equals_curve_shift(shift, expected):
    def make_curve(snr_shift):
        return {snr: 60 - (snr + snr_shift) for snr in (20, 10, 5, 0, -5)}

    assert str(compute_effective_snr_gain(make_curve(shift), make_curve(0))) == expected


def test_effective_snr_gain_is_none_without_reference_snr():
    assert compute_effective_snr_gain({0: 1, 5: 1}, {0: 9, 5: 8}) is None


def test_table_formats_escape_user_text():
    cells = [[Cell("=1|a_b\n*50%"), Cell("-5")]]
    table = Table("name", "T", "C", [Column("@x", numeric=False), Column("n")], cells)
    assert list(csv.reader(format_csv(table).splitlines(True))) == [
        ["'@x", "n"],
        ["'=1|a_b\n*50%", "-5"],
    ]
    assert r"| =1\|a_b \*50% |  -5 |" in format_markdown(table)
    assert r"=1\textbar{}a\_b {*}50\% & -5 \\" in format_latex(table)
