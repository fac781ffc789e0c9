import random
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from avsr.cli import main


@pytest.fixture
def score(tmp_path, monkeypatch):
    """Run `avsr score` on the given contents of `ref` and `hyp`."""
    monkeypatch.chdir(tmp_path)

    def run(reference, hypothesis, *options):
        (tmp_path / "ref").write_text(reference, encoding="utf-8")
        (tmp_path / "hyp").write_text(hypothesis, encoding="utf-8")
        return CliRunner().invoke(main, ["score", "ref", "hyp", *options], catch_exceptions=False)

    return run


def make_random_text(rng, ids):
    return "".join(f"{key} {' '.join(rng.choices('abcA', k=rng.randrange(9)))}\n" for key in ids)


@pytest.mark.skipif(not shutil.which("compute-wer"), reason="needs Kaldi's compute-wer on PATH")
@pytest.mark.parametrize("seed", range(8))
def test_score_matches_compute_wer(score, seed):
    rng = random.Random(seed)
    ids = [f"u{index:03}" for index in range(rng.randrange(5, 200))]
    result = score(
        make_random_text(rng, ids), make_random_text(rng, ids[seed % 2 :]), "--no-normalise"
    )
    command = ["compute-wer", "--text", "--mode=all", "ark:ref", "ark:hyp"]
    kaldi = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[:3] == kaldi.stdout.splitlines()


def test_score_normalizes_both_files_unless_disabled(score):
    files = "a Hello, world\n", "a hello WORLD!\n"
    assert score(*files).stdout.startswith("%WER 0.00 [ 0 / 2,")
    assert score(*files, "--no-normalise").stdout.startswith("%WER 100.00 [ 2 / 2,")


@pytest.mark.parametrize(
    ("reference", "hypothesis", "error_count"),
    [
        ("-5", "5", 1), ("50%", "50", 1), ("$5", "5", 1), (".5", "5", 1), ("3.5", "35", 1),
        ("C++", "C", 1), ("C#", "C", 1), ("[noise]", "noise", 1), ("−5.", "-5", 0),
        ("[noise].", "[noise]", 0), ("<unk>,", "<UNK>", 0),
        ("İstanbul", "istanbul", 0), ("İZMİR", "i\u0307zmi\u0307r", 0), ("IŞIK", "ışık", 0),
        ("ılık", "ILIK", 0), ("Işık", "IŞIK", 0), ("kır", "kir", 1), ("KİR", "kır", 1),
        ("I saw İzmir", "i saw izmir", 0), ("STRASSE", "straße", 0), ("STRAẞE", "Strasse", 0),
        ("ΟΔΟΣ", "οδοσ", 0), ("ΟΔΟΣ", "οδός", 0), ("ΜΑΪΟΥ", "Μαΐου", 0), ("πότε", "ποτέ", 1),
    ],
)  # fmt: skip
def test_score_distinguishes_symbols_but_not_case(score, reference, hypothesis, error_count):
    first_line = score(f"a {reference}", f"a {hypothesis}").stdout.splitlines()[0]
    assert f" [ {error_count} / " in first_line


@pytest.mark.parametrize(
    ("reference", "hypothesis", "counts", "metric"),
    [
        ("今天天气很好。", "今天 天汽 很好", "1 / 6", "(CER)"),
        ("これはペンです [noise]", "これはパンです [noise]", "1 / 8", "(CER)"),
        ("สวัสดี", "สวัสดา", "2 / 4", "(CER)"),
        ("我用iPhone打电话", "我 用 phone 打 电 话", "1 / 6", "(MER)"),
    ],
)
def test_score_counts_characters_in_unspaced_scripts(score, reference, hypothesis, counts, metric):
    lines = score(f"a {reference}", f"a {hypothesis}").stdout.splitlines()
    assert f"[ {counts}," in lines[0]
    assert metric in lines[-1]


def test_score_reports_no_characters_if_tokens_are_words(score):
    assert "Characters" not in score("a one", "a 一").stdout
    assert "Characters" not in score("a 你好 吗", "a 你好", "--no-normalise").stdout


@pytest.mark.parametrize(
    ("reference", "hypothesis", "counts"),
    [
        ("open the door (a-1)\nshut the gate (a-2)", "shut a gate (a-2)\nopen the door (a-1)",
         "1 / 6"),
        (";; a comment\ngo on(x)\ngo (y)", "go on (x -3120)\n(y)", "1 / 3"),
        ("go (well) on (a-1)", "a-1 go well on", "0 / 3"),
        ("u1 yes (laughs)\nu2 no (coughs)", "u1 yes (laughs)\nu2 so (coughs)", "1 / 4"),
        ("{ I am / I'm } { uh / @ } here (a-1)", "i'm hear (a-1)", "1 / 2"),
    ],
)  # fmt: skip
def test_score_detects_trn(score, reference, hypothesis, counts):
    assert f"[ {counts}," in score(reference, hypothesis).stdout


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs Debian's sctk on PATH")
def test_score_matches_sclite(score):
    reference = "open the door (a-1)\nclose the window (a-2)\n{ i am / i'm } { uh / @ } in (b-1)\n"
    hypothesis = "Open door now (a-1)\nclose the widow (a-2)\ni am in (b-1)\n"
    summary = score(reference, hypothesis).stdout
    command = "sctk sclite -r ref trn -h hyp trn -i spu_id -o rsum stdout"
    table = subprocess.check_output(command.split(), text=True)
    row = next(line for line in table.splitlines() if "| Sum" in line).replace("|", " ").split()
    assert f"[ {row[7]} / {row[2]}," in summary


def test_score_counts_empty_transcripts_as_insertions_or_deletions(score):
    assert score("a\nb x y\n", "a z\nb\n").stdout.startswith("%WER 150.00 [ 3 / 2, 1 ins, 2 del,")
    assert score("a\n", "a\n").stdout.startswith("%WER 0.00 [ 0 / 0,")
    assert score("a\n", "a z\n").stdout.startswith("%WER 100.00 [ 1 / 0, 1 ins,")


def test_score_logs_unmatched_ids(score, caplog):
    result = score("a x\nmissing y z\n", "a x\nextra w\n")
    assert result.stdout.startswith("%WER 66.67 [ 2 / 3, 0 ins, 2 del, 0 sub ] [PARTIAL]")
    assert "counted as deletions: missing" in caplog.text
    assert "not scored: extra" in caplog.text


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        ("a x\n", "a x\na y\n", "hyp:2: the id a is already on line 1"),
        ("\n", "a x\n", "ref is empty"),
        ("x (a-1)\ny\nz (a-3)\n", "x (a-1)\n", "ref:2 has no id"),
        ("x (a-1)\ny (a-1)\n", "x (a-1)\n", "ref:2: the id a-1 is already on line 1"),
        ("a x\n", "a.mp4 x\n", "share no id"),
    ],
)
def test_score_rejects_invalid_files(score, reference, hypothesis, message):
    result = score(reference, hypothesis)
    assert result.exit_code == 1
    assert message in result.output


def test_score_writes_details(score, tmp_path):
    (tmp_path / "utt2spk").write_text("a ann\nb bob\nc bob\n")
    files = "a set blue now\nb lay red\nc red\n", "a set glue now now\nb red\nc red\n"
    score(*files, "--utt2spk", "utt2spk", "--details", "out")

    def read_rows(name):
        return [line.split() for line in (tmp_path / "out" / name).read_text().splitlines()]

    assert read_rows("per_utt")[4:8] == [
        ["b", "ref", "lay", "red"],
        ["b", "hyp", "***", "red"],
        ["b", "op", "D", "C"],
        ["b", "#csid", "1", "0", "0", "1"],
    ]
    assert read_rows("per_spk")[1:] == [
        ["ann", "1", "3", "1", "1", "0", "66.67"],
        ["bob", "2", "3", "0", "0", "1", "33.33"],
        ["SUM", "3", "6", "1", "1", "1", "50.00"],
    ]
    assert read_rows("ops")[0] == ["correct", "red", "red", "2"]
    assert ["deletion", "lay", "***", "1"] in read_rows("ops")


def test_score_rejects_missing_speaker(score, tmp_path):
    (tmp_path / "utt2spk").write_text("a ann\nb\n")
    assert "no speaker for b" in score("a x\nb y\n", "a x\n", "--utt2spk", "utt2spk").output


def test_score_imports_no_heavy_library():
    code = "import sys, avsr.cli.score; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "lhotse", "numba", "scipy", "matplotlib", "av", "cv2"} & set(modules)
