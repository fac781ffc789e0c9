import io

import numpy as np
import pytest
import soundfile

from avsr.base import UserError
from avsr.corpus import Entry, prepare, read_corpus, read_cuts
from avsr.corpus.entry import UNSPLIT
from avsr.corpus.splits import add_missing_splits
from tests.corpus.test_importers import write_files


def read_layout(root, directories):
    write_files(root, {f"{d}/a.{suffix}": "yes" for d in directories for suffix in ("wav", "txt")})
    return {
        entry.recording.parent.relative_to(root).as_posix(): f"{split} {entry.speaker}".strip()
        for split, entries in read_corpus(root).items()
        for entry in entries
    }


@pytest.mark.parametrize(
    "expected",
    [
        {"recordings/ann": "ann", "recordings/bob": "bob"},
        {"data/male/bob/kitchen": "bob", "data/female/ann/kitchen": "ann"},
        {"ann/lights": "ann", "ann/door": "ann", "bob/lights": "bob"},
        {"ann/session1": "ann", "ann/session2": "ann"},
        {"day1/ann": "ann", "day2/ann": "ann", "day2/bob": "bob"},
        {"male": "male", "female": "female"},
        {"dev-patel": "dev-patel", "ann/test": "ann", "ann": "ann"},
        {"ann/train": "train ann", "ann/test": "test ann"},
        {"Libri/train-clean-100/19/198": "train 19", "Libri/test-other/33/7": "test 33"},
        {"TRAIN/DR1/FCJF0": "train FCJF0", "TEST/DR1/FAKS0": "test FAKS0"},
        {"pretrain/x": "train x", "trainval/y": "train y", "test/z": "test z"},
    ],
)
def test_read_corpus_infers_splits_and_speakers(tmp_path, expected):
    assert read_layout(tmp_path, expected) == expected


def test_read_corpus_rejects_ambiguous_speaker_level(tmp_path):
    with pytest.raises(UserError, match=r"speaker is kim, or .* subdirectories ann, bob"):
        read_layout(tmp_path, ["kim/ann", "kim/bob"])


def test_read_corpus_reads_librispeech(shared):
    splits = read_corpus(shared / "data/librispeech")
    entries = {entry.speaker: entry for entry in splits["test"]}
    assert list(splits) == ["test"] and len(entries) == 40
    assert entries["2094"].words[:3] == ("SAID", "MISTER", "IRWINE")
    with pytest.raises(UserError, match=r"no train split.*--split independent"):
        add_missing_splits(splits)


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("file,text,Speaker name,Set,Start (sec),End (sec)", "0.5,2"),
        ("Video file name,Utterance text,spk_id,Partition,Begin Time [ms],stopMs", "500,2000"),
        ("Recording,Words,Participant,Data set,Start (mm:ss),Duration (s)", "0:00.5,1.5"),
        ("audio_filepath,text,Talker,split,offset,duration", "0.5,1.5"),
        ("file,text,speaker,split,onset,offset", "0.5,2"),
    ],
)
def test_read_corpus_recognizes_header_variants(tmp_path, caplog, header, times):
    write_files(tmp_path, {"a.csv": f"{header},Mood\na.mp4,yes,ann,Test,{times},calm\n"})
    expected = Entry("a_00000500", "ann", ("yes",), tmp_path / "a.mp4", None, 0.5, 2)
    assert read_corpus(tmp_path / "a.csv") == {"test": [expected]}
    assert "not used: 'Mood'." in caplog.text


def test_read_corpus_prefers_exact_header(tmp_path):
    write_files(tmp_path, {"a.csv": "audio,text,Subject,speaker,Recording\na.wav,yes,maths,ann,7"})
    expected = Entry("a", "ann", ("yes",), tmp_path / "a.wav")
    assert read_corpus(tmp_path / "a.csv") == {UNSPLIT: [expected]}


def test_read_corpus_rejects_times_in_frames(tmp_path):
    write_files(tmp_path, {"a.csv": "file,text,Start frame\na.mp4,yes,25\n"})
    with pytest.raises(UserError, match="'Start frame' is not in seconds"):
        read_corpus(tmp_path / "a.csv")


def test_read_corpus_reads_kaldi_directories_with_compound_names(tmp_path, caplog):
    scp_lines = {
        "train": "a /a.wav",
        "train_1k": "a /a.wav",
        "train_sp": "sp-a sox /a.wav |",
        "dev93": "b /b.wav",
        "test": "c /c.wav",
        "test_noisy": "c /noisy.wav",
        "other": "d /d.wav",
    }
    for name, line in scp_lines.items():
        write_files(tmp_path / name, {"wav.scp": line, "text": f"{line.split()[0]} yes"})
    ids = {split: [e.id for e in entries] for split, entries in read_corpus(tmp_path).items()}
    assert ids == {"train": ["a"], "dev": ["b"], "test": ["c"], "test_noisy": ["c_test_noisy"]}
    assert "train_sp is skipped" in caplog.text and "other is skipped" in caplog.text


def test_prepare_reads_kaldi_archive_offsets_and_channels(tmp_path):
    archive, scp = b"", "bad wav.ark:3\n"
    for key, levels in ("r1", [0.125, 0.25]), ("r2", [0.5]):
        soundfile.write(buffer := io.BytesIO(), np.tile(levels, (8000, 1)), 16000, format="WAV")
        scp += f"{key} wav.ark:{len(archive) + 3}\n"
        archive += f"{key} ".encode() + buffer.getvalue()
    (tmp_path / "wav.ark").write_bytes(archive)
    segments = "a r1 0 0.4 0\nb r1 0 0.4 1\nc r2 0 -1\nd r2 0 0.4 1\ne bad 0 0.4\n"
    files = {"wav.scp": scp.replace(":3", ":5", 1), "segments": segments, "text": "a\nb\nc\nd\ne"}
    first, second, *others = read_corpus(write_files(tmp_path, files))[UNSPLIT]
    prepare({"train": [first], "dev": [second], "test": others}, tmp_path / "data")
    splits = ("train", "dev", "test")
    cuts = [cut for name in splits for cut in read_cuts(tmp_path / f"data/{name}.jsonl.gz")]
    assert [cut.load_audio().mean() for cut in cuts[:3]] == [0.125, 0.25, 0.5]
    assert "wav.ark:" in cuts[3].load_error and "channel" in cuts[3].load_error
    assert "no complete WAV file at offset 5" in cuts[4].load_error
