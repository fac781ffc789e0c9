"""The commands for phones, tying, alignment and lattices, on a few real GRID sentences."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml
from click.testing import CliRunner

from avsr.cli import main
from avsr.corpus.manifests import write_cuts
from avsr.corpus.utterance import Utterance
from avsr.media.audio import SAMPLE_RATE, read_samples
from avsr.recognition.recognizer import Recognizer

ROOT = Path(__file__).parents[2]
HELD_OUT_WORD = "nine"


def run_avsr(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout if status == 0 else result.output


def read_alignments(grid, split):
    """Return GRID's reference (word, start, end) tuples, by video path."""
    alignments = {}
    for name in (grid / f"splits/{split}.txt").read_text().split():
        rows = map(str.split, (grid / f"align/{name}.align").read_text().splitlines())
        alignments[grid / f"video/{name}.mp4"] = [
            (word, int(start) / 25000, int(end) / 25000)
            for start, end, word in rows
            if word not in ("sil", "sp")
        ]
    return alignments


@pytest.fixture(scope="module")
def dev(shared):
    return read_alignments(shared / "data/grid", "dev")


@pytest.fixture(scope="module")
def exp(shared, tmp_path_factory):
    """Tied phone models, trained with no word times on sentences that lack one word."""
    directory, cuts = tmp_path_factory.mktemp("phones"), []
    for video, alignment in list(read_alignments(shared / "data/grid", "train").items())[::4]:
        if HELD_OUT_WORD not in (words := tuple(word for word, *_ in alignment)):
            samples, audio = read_samples(video), directory / f"{video.stem}.wav"
            soundfile.write(audio, samples, SAMPLE_RATE)
            cuts.append(
                Utterance(video.stem, "s1", words, 0, len(samples) / SAMPLE_RATE, audio, None)
            )
    write_cuts(directory / "train.jsonl.gz", cuts)
    shutil.copy(ROOT / "egs/grid/conf/lexicon.txt", directory)
    config = yaml.safe_load((ROOT / "egs/grid/conf/lang.yaml").read_text())
    (directory / "lang.yaml").write_text(yaml.dump(config | {"units": "phones"}))

    lang = "--cuts", directory / "train.jsonl.gz", "--config", directory / "lang.yaml"
    train = *lang[:3], ROOT / "utils/conf/bootstrap.yaml"
    run_avsr("lang", directory / "lang", *lang)
    run_avsr("train", directory / "plain", *train, "--lang", directory / "lang")
    run_avsr("lang", directory / "tree", *lang, "--tie", directory / "plain")
    run_avsr(
        "train",
        directory / "tied",
        *train,
        "--lang",
        directory / "tree",
        "--align-with",
        directory / "plain",
    )
    return directory


def test_tied_phones_recognize_unseen_word(exp, dev):
    monophone, tied = (
        Recognizer.load(exp / name).graph_compiler.lexicon for name in ("plain", "tied")
    )
    assert tied.pdf_count > monophone.pdf_count + 10
    videos = [video for video, alignment in dev.items() if alignment[4][0] == HELD_OUT_WORD]
    others = [video for video in dev if video not in videos][:15]
    digits = [
        line.split()[5]
        for line in run_avsr("transcribe", exp / "tied", *videos, *others).splitlines()
    ]
    assert digits[: len(videos)].count(HELD_OUT_WORD) >= 0.8 * len(videos) > 4
    assert HELD_OUT_WORD not in digits[len(videos) :]


def test_align_matches_grid_word_times(exp, dev, tmp_path):
    videos = list(dev)[::5]
    lines = [" ".join([video.stem, *(word.upper() for word, *_ in dev[video])]) for video in videos]
    (tmp_path / "text").write_text("\r\n".join(lines))
    rows = list(
        map(
            str.split,
            run_avsr("align", exp / "tied", *videos, "--text", tmp_path / "text").splitlines(),
        )
    )
    words, *expected = zip(*(entry for video in videos for entry in dev[video]), strict=True)
    assert tuple(row[4] for row in rows) == words
    errors = np.cumsum([[float(row[2]), float(row[3])] for row in rows], axis=1).T - expected
    assert abs(np.median(errors)) < 0.05 and np.median(abs(errors - np.median(errors))) <= 0.025


def test_align_skips_invalid_transcripts(exp, dev, tmp_path, caplog):
    video, alignment = next(iter(dev.items()))
    reference = " ".join(word for word, *_ in alignment)
    texts = {
        "good": f"{reference.title()}.",
        "oov": "bin purple",
        "long": f"{reference} " * 20,
        "none": None,
    }
    for name, text in texts.items():
        shutil.copyfile(video, tmp_path / f"{name}.mp4")
        if text:
            (tmp_path / f"{name}.txt").write_text(text)
    options = "--format", "textgrid", "--out-dir", tmp_path / "out"
    run_avsr("align", exp / "tied", *tmp_path.glob("*.mp4"), *options)
    [grid] = (tmp_path / "out").glob("[!.]*")
    assert grid.name == "good.TextGrid" and all(
        f'"{w}"' in grid.read_text() for w in reference.split()
    )
    for reason in "(purple)", "too short for its 120 words", "write none.txt beside it":
        assert reason in caplog.text
    run_avsr("align", exp / "tied", tmp_path / "oov.mp4", status=1)


def test_vocabulary_command_adds_word_and_grammar(exp, dev, tmp_path):
    video, alignment = next(iter(dev.items()))
    first, *rest = (word for word, *_ in alignment)
    lexicon = (exp / "lexicon.txt").read_text()
    (tmp_path / "lexicon.txt").write_text(lexicon.replace(f"\n{first} ", "\nnovel "))
    (tmp_path / "rules.txt").write_text(f"(novel | soon | nine) {' '.join(rest)} [nine]")
    (tmp_path / "lang.yaml").write_text(
        "{lexicon: lexicon.txt, units: phones, grammar: {rules: {file: rules.txt}}}"
    )
    run_avsr("vocabulary", tmp_path / "new", exp / "tied", "--config", tmp_path / "lang.yaml")
    assert run_avsr("transcribe", tmp_path / "new", video).split()[1:] == ["novel", *rest]


def test_nbest_list_starts_with_best_path(exp, dev, tmp_path):
    video = next(iter(dev))
    best = json.loads(
        run_avsr("transcribe", exp / "tied", video, "--format", "json", "--confidence")
    )
    options = "--format", "json", "--confidence", "--nbest", 3, "--lattice-dir", tmp_path
    nbest = list(
        map(json.loads, run_avsr("transcribe", exp / "tied", video, *options).splitlines())
    )
    assert [entry["file"] for entry in nbest] == [f"{video.stem}-{rank}" for rank in (1, 2, 3)]
    assert nbest[0]["words"] == best["words"] and len({entry["text"] for entry in nbest}) == 3
    assert nbest[0]["score"] >= nbest[1]["score"] >= nbest[2]["score"]
    first, _, third = (min(word["confidence"] for word in entry["words"]) for entry in nbest)
    assert first > third
    assert f"W={best['words'][0]['word']} " in (tmp_path / f"{video.stem}.slf").read_text()


def test_export_writes_transformed_features(exp, tmp_path):
    run_avsr("export", exp / "train.jsonl.gz", tmp_path / "data", "--model", exp / "tied")
    key, location = (tmp_path / "data/feats.scp").read_text().splitlines()[1].split()
    [stream] = Recognizer.load(exp / "tied").streams
    samples, _ = soundfile.read(exp / f"{key}.wav", dtype="float32")
    expected = stream.pipeline.apply_transforms(stream.pipeline.extractor.extract(samples))
    archive, offset = location.rsplit(":", 1)
    actual = np.fromfile(archive, "<f4", expected.size, offset=int(offset) + 15)
    np.testing.assert_allclose(actual.reshape(expected.shape), expected, atol=1e-3)
