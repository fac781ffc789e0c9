import os
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from avsr.base.errors import UserError
from avsr.cli import main
from avsr.corpus.entry import Entry
from avsr.corpus.manifests import read_cuts, write_cuts
from avsr.corpus.preparation import prepare
from avsr.corpus.utterance import Utterance
from avsr.corpus.validation import validate_corpus
from tests.corpus.test_importers import write_files
from tests.media.synthetic_clips import (
    find_onset,
    make_beep,
    make_flash_frames,
    write_clip,
    write_flash_and_beep,
)


@pytest.fixture
def splits(tmp_path):
    return {
        name: [Entry(name, speaker, ("beep",), write_flash_and_beep(tmp_path / f"{name}.mp4"))]
        for name, speaker in (("train", "ann"), ("dev", "bob"), ("test", "cat"))
    }


def prepare_test_cuts(tmp_path, splits, **files):
    splits["test"] += [Entry(name, "cat", ("beep",), path) for name, path in files.items()]
    prepare(splits, tmp_path / "data")
    return {cut.id: cut for cut in read_cuts(tmp_path / "data/test.jsonl.gz")}


def run_validate(directory, *options):
    return CliRunner().invoke(main, ["validate", str(directory), *map(str, options)])


def test_prepare_converts_segment_and_word_times(tmp_path, splits):
    splits["test"] = [replace(splits["test"][0], start=1.0, end=2.2, word_times=((1.2, 1.4),))]
    cut = prepare_test_cuts(tmp_path, splits)["test"]
    assert find_onset(cut.load_audio()) == pytest.approx(0.2, abs=0.002)
    assert cut.word_times == ((0.2, 0.4),) and cut.end == pytest.approx(2, abs=0.07)


def test_prepare_accepts_missing_stream(tmp_path, splits, caplog):
    frames = list(make_flash_frames(np.arange(50) / 25))
    cuts = prepare_test_cuts(
        tmp_path,
        splits,
        mute=write_clip(tmp_path / "mute.mp4", frames),
        zeros=write_clip(tmp_path / "zeros.mkv", frames, 0 * make_beep(16000), audio_codec="flac"),
        audio_only=write_clip(tmp_path / "audio_only.m4a", samples=make_beep(16000)),
        short=write_clip(tmp_path / "short.mp4", frames, make_beep(16000, 1, at=0.5)),
    )
    assert all(cuts[name].audio is None and cuts[name].video for name in ("mute", "zeros"))
    assert cuts["audio_only"].video is None and cuts["audio_only"].audio
    assert len(cuts["short"].load_audio()) == 32000
    assert "zeros.mkv has no audio" in caplog.text and "short.mp4: its audio ends" in caplog.text


def test_prepare_keeps_transcript_of_unreadable_file(tmp_path, splits, caplog):
    (tmp_path / "junk.mp4").write_text("junk")
    splits["test"].append(replace(splits["test"][0], id="late", start=5.0, end=6.0))
    cuts = prepare_test_cuts(
        tmp_path, splits, junk=tmp_path / "junk.mp4", missing=tmp_path / "missing"
    )
    assert [name for name, cut in cuts.items() if cut.load_error] == ["junk", "late", "missing"]
    assert cuts["junk"].words == ("beep",)
    caplog.clear()
    assert run_validate(tmp_path / "data").exit_code == 0
    assert "junk.mp4" in caplog.text and "scored as deletions" in caplog.text


def test_prepare_raises_if_no_file_is_readable(tmp_path, splits):
    for [entry] in splits.values():
        entry.recording.write_text("junk")
    with pytest.raises(UserError, match="No recording"):
        prepare(splits, tmp_path / "data")
    assert "train has no cut" in run_validate(tmp_path / "data").output


def test_prepare_reruns_only_when_inputs_change(tmp_path, splits):
    def prepare_and_get_mtime():
        prepare(splits, tmp_path / "data")
        return (tmp_path / "data/train.jsonl.gz").stat().st_mtime_ns

    times = [prepare_and_get_mtime(), prepare_and_get_mtime()]
    soundfile.write(splits["dev"][0].recording, make_beep(16000)[0], 16000, format="WAV")
    times.append(prepare_and_get_mtime())
    splits["unseen"] = [replace(splits["test"][0], id="new")]
    times.append(prepare_and_get_mtime())
    del splits["unseen"]
    times.append(prepare_and_get_mtime())
    (tmp_path / "data/dev.jsonl.gz").unlink()
    times.append(prepare_and_get_mtime())
    assert times[0] == times[1] and len(set(times)) == 5
    assert not (tmp_path / "data/unseen.jsonl.gz").exists()


@pytest.mark.parametrize("name", ["test.jsonl.gz", "generated", f"audio/a-{'0' * 16}.wav"])
def test_prepare_rejects_user_file_with_name_of_output(tmp_path, splits, name):
    write_files(tmp_path / "data", {name: "mine"})
    with pytest.raises(UserError, match=name):
        prepare(splits, tmp_path / "data")
    assert (tmp_path / "data" / name).read_text() == "mine"


def test_prepare_preserves_files_that_user_added(tmp_path, splits):
    prepare(splits, tmp_path / "data")
    files = {"audio/mine.wav": "mine", "extra.jsonl.gz": "mine"}
    write_files(tmp_path / "data", files)
    prepare_test_cuts(tmp_path, splits, missing=tmp_path / "missing")
    assert all((tmp_path / "data" / name).read_text() == "mine" for name in files)


def test_prepare_rejects_extracted_audio_as_input(tmp_path, splits):
    audio = prepare_test_cuts(tmp_path, splits)["test"].audio
    with pytest.raises(UserError, match="is an input"):
        prepare_test_cuts(tmp_path, splits, again=audio)
    assert audio.exists() and (tmp_path / "data/test.jsonl.gz").exists()


DEFECTS = {
    "more than once: train": lambda test, train: train,
    "cuts overlap": lambda test, train: replace(train, id="other", speaker="cat"),
    "shares speakers with train: ann": lambda test, train: replace(test, speaker="ann"),
    "times outside their recording": lambda test, train: replace(test, start=1.0),
    "word times outside": lambda test, train: replace(test, word_times=((1.0, 9.0),)),
    "video file that is missing": lambda test, train: replace(
        test, video=test.video.with_name("moved")
    ),
}


@pytest.mark.parametrize("message", DEFECTS)
def test_validate_rejects_invalid_corpus(tmp_path, splits, message):
    test = prepare_test_cuts(tmp_path, splits)["test"]
    [train] = read_cuts(tmp_path / "data/train.jsonl.gz")
    assert run_validate(tmp_path / "data", "--speaker-independent").exit_code == 0
    write_cuts(tmp_path / "data/test.jsonl.gz", [DEFECTS[message](test, train)])
    result = run_validate(tmp_path / "data", "--speaker-independent")
    assert result.exit_code == 1 and message in result.output


def test_validate_counts_oov_words(tmp_path, splits):
    splits["train"] = [replace(splits["train"][0], words=("beep", "boop", "bip", "boop"))]
    prepare(splits, tmp_path / "data")
    (tmp_path / "lexicon.txt").write_text("beep B IY P\n")
    result = run_validate(tmp_path / "data", "--words", tmp_path / "lexicon.txt")
    assert result.exit_code == 1 and "boop (2), bip (1)" in result.output


def test_prepare_retries_unreadable_file_with_unchanged_signature(tmp_path, splits):
    path = splits["test"][0].recording
    content, stat = path.read_bytes(), path.stat()

    def write_and_prepare(new_content):
        path.write_bytes(new_content)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        cut = prepare_test_cuts(tmp_path, splits)["test"]
        return cut.load_error, (tmp_path / "data/test.jsonl.gz").stat().st_mtime_ns

    failure = write_and_prepare(bytes(len(content)))
    assert failure[0] and write_and_prepare(bytes(len(content))) == failure
    assert write_and_prepare(content)[0] is None


def make_overlapping_corpus(tmp_path, cut_count, make_speaker):
    soundfile.write(tmp_path / "talk.wav", np.zeros(16000), 16000)
    cut = Utterance("", "", (), 0.0, 1.0, tmp_path / "talk.wav", None)
    return {
        split: [
            replace(cut, id=f"{split}{index}", speaker=make_speaker(split), words=(split,))
            for index in range(cut_count)
        ]
        for split in ("train", "dev", "test")
    }


def test_validate_corpus_reports_each_overlapping_cut_once_per_split(tmp_path):
    [error] = validate_corpus(make_overlapping_corpus(tmp_path, 1000, lambda _: "ann")).errors
    assert "These cuts overlap" in error and "and 2980 more" in error  # not 3,000,000 pairs


def test_validate_corpus_accepts_crosstalk(tmp_path):
    assert validate_corpus(make_overlapping_corpus(tmp_path, 2, str.upper)).errors == []
