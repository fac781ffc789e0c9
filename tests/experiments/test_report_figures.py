"""The report's figures: external hypotheses, confusions, speakers, baselines and token types."""

import re
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest

from avsr.corpus import write_cuts, write_transcripts
from avsr.experiments import Decoding, ReportConfig, read_experiment, tables, write_decodings
from avsr.experiments.report import write_report
from avsr.experiments.report_headline import compute_key_metrics, describe_speakers
from avsr.experiments.results import StreamInfo
from avsr.experiments.significance import compare_with_single_streams, compute_gain_over_audio
from avsr.experiments.split_results import SplitResults
from avsr.scoring.kaldi_text import score_files
from tests.experiments.test_report import CUTS, make_decoding, make_sweep, read_csv

SCORING_PAGE = Path(__file__).parents[2] / "docs/scoring.md"


def make_cuts(*texts):
    return [replace(cut, words=tuple(t.split())) for cut, t in zip(CUTS, texts, strict=False)]


def get_cell_texts(table):
    return [[cell.text for cell in row] for row in table.rows]


@pytest.mark.parametrize("reference", ["don't go", "Don't go!"])
def test_documented_external_hypotheses_score_as_in_score_command(tmp_path, reference, caplog):
    cuts = make_cuts(reference, "bin blue", "set red")
    write_cuts(tmp_path / "exp/cuts/test.jsonl.gz", cuts)
    write_transcripts(tmp_path / "ref.txt", {cut.id: cut.words for cut in cuts})
    (tmp_path / "hyp.txt").write_text("u00 DON'T GO.\nu01 Bin, green\nextra one\n")
    [example] = re.findall(r"```python\n(.*?)```", SCORING_PAGE.read_text(), re.DOTALL)
    with chdir(tmp_path):
        exec(example, {})
    write_report(tmp_path / "exp", ReportConfig())
    assert "deletions: u02" in caplog.text and "not scored: extra" in caplog.text
    row = dict(zip(*read_csv(tmp_path / "exp/results.csv"), strict=True))
    assert float(row["wer"]) == score_files(tmp_path / "ref.txt", tmp_path / "hyp.txt").wer == 50
    assert row["failed"] == "1"
    assert read_csv(tmp_path / "exp/report/failures.csv")[1][1::2] == ["u02", "mine (clean)"]


def test_split_results_keep_case_of_corpus_without_normalization():
    streams = (StreamInfo("audio", "a", "a"),)
    decoding = make_decoding("audio", 0, hypotheses={"u00": ("may", "May")}, streams=streams)
    split = SplitResults("test", make_cuts("May May"), [decoding], ReportConfig())
    assert [result.scorer.wer for result in split.results.values()] == [50]


@pytest.mark.parametrize(
    ("system", "modality", "expected_count"),
    [("video", None, 10), ("lips", "video", 10), ("video", "audio", 40), ("final", "both", 40)],
)
def test_confusion_table_counts_video_once(system, modality, expected_count):
    streams = modality and (StreamInfo(modality, "a", "a"),)
    decodings = [replace(d, streams=streams) for d in make_sweep(system, [10] * 4)]
    split = SplitResults("test", CUTS, decodings, ReportConfig())
    table = tables.build_confusion_table(split, split.systems[0])
    assert get_cell_texts(table) == [["one", "x", "50", str(expected_count)]]


def test_video_baseline_with_attached_audio_has_no_figure_in_noise():
    attached = make_decoding("video", 1, streams=(StreamInfo("audio", "a", "a"),))
    split = SplitResults("test", CUTS, [attached, *make_sweep("audio", [1] * 4)], ReportConfig())
    assert get_cell_texts(tables.build_wer_table(split))[1][3:] == ["", "1.0", "", "", ""]


def test_gains_use_recorded_streams_as_baselines():
    gmm, net = StreamInfo("audio", "gmm", "mfcc"), StreamInfo("audio", "net", "fbank")
    dct, lips = StreamInfo("video", "dct", "dct"), StreamInfo("video", "lips", "pixels")
    systems = {
        "audio": ([1, 20, 60, 80], [gmm]),
        "video": ([30] * 4, [dct]),
        "mic": ([1, 5, 25, 40], [net]),
        "camera": ([20] * 4, [lips]),
        "joint": ([1, 5, 25, 30], [replace(gmm, model="x"), replace(dct, model="y")]),
        "early": ([1, 5, 20, 20], [StreamInfo("both", "z", "z", ("fbank", "pixels"))]),
        "final": ([1, 1, 5, 15], [net, lips]),
    }
    decodings = [
        replace(decoding, streams=tuple(streams))
        for name, (wers, streams) in systems.items()
        for decoding in make_sweep(name, wers)
    ]
    split = SplitResults("test", CUTS, decodings, ReportConfig())
    overall = {c.system.name: c.overall for c in compare_with_single_streams(split)}
    assert overall["joint"].baseline == "audio or video"
    assert (overall["early"].baseline, overall["early"].points) == ("camera or mic", 0)
    assert (overall["final"].baseline, overall["final"].points) == ("camera or mic", -6)
    assert compute_gain_over_audio(split, split.final, split.noises[0]).decibels == 10
    assert get_cell_texts(tables.build_gain_table(split))[-1][3:] == ["10.0", "mic"]
    assert {"mic", "camera"} < {system.name for system in split.summary_systems}


@pytest.mark.parametrize(
    ("test_speakers", "unseen_speakers", "expected_pattern", "expected_wers"),
    [
        ("aa", "bc", "test speaker is the training speaker.* 40.0% MER in unseen", ["40.0%"]),
        ("aa", "aa", "training speaker: these figures do not measure", []),
        ("ab", "aa", "includes 1 of the 2 test speakers.* 0.0% MER in test", ["0.0%"]),
        ("bc", "dd", "No test speaker is a training speaker", []),
    ],
)
def test_headline_states_speaker_overlap(
    tmp_path, test_speakers, unseen_speakers, expected_pattern, expected_wers
):
    """The metric is MER, because CUTS mixes English words with a Chinese character."""
    for split, speakers in ("train", "aa"), ("test", test_speakers), ("unseen", unseen_speakers):
        cuts = [replace(cut, speaker=speakers[i % 2]) for i, cut in enumerate(CUTS)]
        write_cuts(tmp_path / f"cuts/{split}.jsonl.gz", cuts)
    decodings = [make_decoding("final", 1), make_decoding("final", 40, split="unseen")]
    write_decodings(tmp_path / "decode/all.jsonl", decodings)
    experiment = read_experiment(tmp_path, ReportConfig())
    assert re.search(expected_pattern, describe_speakers(experiment))
    assert [m.value for m in compute_key_metrics(experiment)] == ["1.0%", *expected_wers]


def test_failure_table_names_system_that_rejected_cut(tmp_path):
    write_cuts(tmp_path / "cuts/test.jsonl.gz", make_cuts("a b", "c d"))
    rejected = {"hypotheses": {"u01": ("c", "d")}, "failures": {"u00": "No speech."}}
    decodings = [replace(decoding, **rejected) for decoding in make_sweep("final", [0] * 4)[2:]]
    write_decodings(tmp_path / "decode/test.jsonl", decodings)
    experiment = read_experiment(tmp_path, ReportConfig())
    assert get_cell_texts(tables.build_failure_table(experiment)) == [
        ["test", "u00", "No speech.", "final (multi, blind) in 2 conditions"]
    ]
    assert [mean.wer for mean in experiment.splits[0].mean_wers.values()] == [50]


def test_report_states_that_characters_are_tokens(tmp_path):
    write_cuts(tmp_path / "cuts/test.jsonl.gz", make_cuts("今 天 很 好"))
    decoding = Decoding("final", "clean", "", "test", "clean", None, {"u00": ("今天不好。",)})
    write_decodings(tmp_path / "decode/test.jsonl", [decoding])
    assert "character error rate" in write_report(tmp_path, ReportConfig())
    for name in "report.html", "RESULTS.md", "report/wer-test.tex", "report/summary-test.md":
        assert "character error rate" in (tmp_path / name).read_text(encoding="utf-8")
    row = dict(zip(*read_csv(tmp_path / "results.csv"), strict=True))
    assert (row["wer"], row["words"], row["metric"]) == ("25.00", "4", "CER")
