import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from avsr.base.errors import UserError
from avsr.corpus.entry import UNSPLIT, Entry
from avsr.corpus.importers.auto import normalize_entry, read_corpus
from avsr.corpus.kaldi_export import write_data_directory
from avsr.corpus.manifests import write_cuts
from avsr.corpus.utterance import StoredArray, Utterance, VideoInfo


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    return directory


def test_read_corpus_reads_clip_directory(tmp_path, caplog):
    files = {
        "Zoë/it's $1.MOV": "",
        "Zoë/it's $1.TXT": "\ufeffHello,\r\nthere \r\n",
        "Zoë/._it's $1.MOV": "",
        ".DS_Store": "",
        "李/一.mp4": "",
        "李/一.wav": "",
        "李/一.txt": "你 好",
        "李/untranscribed.mp4": "",
    }
    first, second = read_corpus(write_files(tmp_path, files))[UNSPLIT]
    assert first == Entry("Zoë_it_s__1", "Zoë", ("Hello,", "there"), tmp_path / "Zoë/it's $1.MOV")
    assert second == Entry(
        "李_一", "李", ("你", "好"), tmp_path / "李/一.mp4", tmp_path / "李/一.wav"
    )
    assert "untranscribed.mp4" in caplog.text and "._" not in caplog.text


def test_read_corpus_reads_split_subdirectories(tmp_path):
    stems = ("Train/ann/a", "valid/bob/a", "test/a")
    write_files(
        tmp_path, {f"{stem}.{suffix}": "yes" for stem in stems for suffix in ("wav", "txt")}
    )
    speakers = {split: entry.speaker for split, [entry] in read_corpus(tmp_path).items()}
    assert speakers == {"train": "ann", "dev": "bob", "test": "unknown"}


TABLES = {
    "plain": 'file,text,speaker,start,end\na.mp4,"Yes, no",ann,0.5,62\nb.mp4,,bob,,\n',
    "windows": '\ufefffile,text,speaker,start,end\r\na.mp4,"Yes, no",ann,0.5,62 \r\n\r\nb.mp4,,bob',
    "semicolons": 'sep=;\n"File";TEXT;Speaker;Start;End\na.mp4;Yes, no;ann;0,5;1:02\nb.mp4;;bob\n',
    "titled": (
        "My clips\t\t\n\t\t\nNotes\tSpeaker\tFile name\tTranscript\tStart (s)\tEnd (s)\n"
        '\t\t\t\nok\tann\ta.mp4\t"Yes,\nno"\t0.5\t00:01:02.0\t\t\n\tbob\tb.mp4\n'
    ),
}


@pytest.mark.parametrize("table_name", TABLES)
def test_read_corpus_reads_spreadsheet_exports(tmp_path, table_name):
    assert read_corpus(write_files(tmp_path, {"list.csv": TABLES[table_name]}) / "list.csv")[
        UNSPLIT
    ] == [
        Entry("a_00000500", "ann", ("Yes,", "no"), tmp_path / "a.mp4", None, 0.5, 62),
        Entry("b", "bob", (), tmp_path / "b.mp4"),
    ]


@pytest.mark.parametrize(
    "table, message",
    [
        ("a.mp4,yes\n", "no header row"),
        ("file,text\na.mp4,yes, no\n", ":2: .*more cells"),
        ('file,text\na.mp4,"yes\nb.mp4,no\n', ":2: cannot parse the row"),
        ("file,text\na.mp4,yes\n\na.mp4,no\n", ":4: a is already on line 2"),
        ("file,text,start\na.mp4,yes,soon\n", ":2: cannot parse the start 'soon'"),
        ("file,text,start,end\na.mp4,yes,2,1\n", ":2: the end 1.0 is not after"),
        ("file,text,split\na.mp4,yes,tset\n", ":2: the split 'tset'"),
        ("file\ttext\tend\na.mp4\tyes\t1,250\n", ":2: the comma in the end 1,250 is ambiguous"),
        ("file,text,speaker\na.mp4,yes,ann\nb.mp4,no,Ann.\n", ":3: the speaker Ann. is ann above"),
        ("file,path,text\n", "two columns"),
    ],
)
def test_read_corpus_reports_line_of_invalid_table(tmp_path, table, message):
    with pytest.raises(UserError, match=message):
        read_corpus(write_files(tmp_path, {"list.csv": table}) / "list.csv")


def test_normalize_entry_divides_interval_of_split_word(tmp_path):
    entry = Entry("a", "ann", ("Yes,", "NO"), tmp_path, word_times=((0, 1), (1, 2)))
    assert normalize_entry(entry) == replace(entry, words=("yes", "no"))
    divided = normalize_entry(replace(entry, words=("yes-no", "...")))
    assert divided == replace(entry, words=("yes", "no"), word_times=((0, 0.5), (0.5, 1)))


def test_read_corpus_reads_kaldi_directories(tmp_path):
    files = {
        "raw/my talk.mp4": "",
        "data/train/text": "\ufeffu2\r\n\r\nu1\tyes no \r\nu3 lost",
        "data/train/utt2spk": "u1 ann\nu2 bob\nu3 bob\n",
        "data/train/segments": "u1 r 0.5 1.5\nu2 r 2 -1\nu3 gone 0 1\n",
        "data/train/video.scp": "r raw/my talk.mp4\n",
        "data/train/wav.scp": f"r {tmp_path}/talk.wav\n",
    }
    empty, full, lost = read_corpus(write_files(tmp_path, files) / "data")["train"]
    media = tmp_path / "raw/my talk.mp4", tmp_path / "talk.wav"
    assert full == Entry("u1", "ann", ("yes", "no"), *media, 0.5, 1.5)
    assert empty == Entry("u2", "bob", (), *media, 2, None)
    assert lost.words == ("lost",) and lost.recording.name == "wav.scp:gone"


def test_read_corpus_runs_pipes_only_when_allowed(tmp_path, caplog):
    script = f"good touch {tmp_path}/ran; printf audio |\nbad exit 3 |\n"
    write_files(tmp_path, {"wav.scp": script, "text": "good $(yes)\nbad no\n"})
    with pytest.raises(UserError, match="--allow-pipes true"):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()
    good, bad = read_corpus(tmp_path, tmp_path / "piped")[UNSPLIT]
    assert good.recording.read_text() == "audio" and good.words == ("$(yes)",)
    assert not bad.recording.exists() and "status 3" in caplog.text


@pytest.fixture
def cuts(tmp_path):
    soundfile.write(tmp_path / "my talk.wav", np.linspace(-0.5, 0.5, 48000), 16000)
    np.save(tmp_path / "dct.npy", np.arange(6.0).reshape(3, 2))
    media = tmp_path / "my talk.wav", tmp_path / "talk.mp4"
    arrays = {"dct": StoredArray(tmp_path / "dct.npy", (3, 2), 0.04, 0.0)}
    return [
        Utterance("s1_a", "s1", ("yes", "no"), 0.5, 1.0, *media, ((0.0, 0.5), (0.5, 0.75)), arrays),
        Utterance("s10_a", "s10", ("no",), 2.0, 0.5, *media),
    ]


def test_read_corpus_reads_lhotse_recordings_and_supervisions(tmp_path, cuts):
    from lhotse import Recording, RecordingSet, SupervisionSegment, SupervisionSet

    recording = Recording.from_file(cuts[0].audio)
    supervision = SupervisionSegment("u", recording.id, 1.0, 0.5, text="yes", speaker="ann")
    RecordingSet([recording]).to_file(tmp_path / "my_recordings_dev.jsonl.gz")
    SupervisionSet([supervision]).to_file(tmp_path / "my_supervisions_dev.jsonl")
    expected = Entry("u", "ann", ("yes",), cuts[0].audio, None, 1.0, 1.5)
    assert read_corpus(tmp_path) == {"dev": [expected]}


@pytest.mark.parametrize("video_info", [None, VideoInfo(25.0, 75, 48, 64)])
def test_read_corpus_preserves_video_and_word_times_of_cuts(tmp_path, cuts, video_info):
    cuts = [replace(cut, video_info=video_info) for cut in cuts]
    write_cuts(tmp_path / "cuts.jsonl.gz", cuts)
    entry, _ = read_corpus(tmp_path / "cuts.jsonl.gz")[UNSPLIT]
    times = ((0.5, 1.0), (1.0, 1.25))
    assert entry == Entry(
        "s1_a", "s1", ("yes", "no"), cuts[0].video, cuts[0].audio, 0.5, 1.5, times
    )


def test_read_corpus_accepts_incomplete_and_extended_lhotse_records(tmp_path):
    record = {
        "start": 1,
        "recording": {"sources": [{"type": "file", "source": "/a.wav"}], "transforms": None},
        "supervisions": [{"id": "u", "start": 0.5, "duration": 2, "text": "yes", "mood": "calm"}],
        "custom": {
            "video": {"sources": [{"type": "file", "source": "/a.mp4"}]},
            "box": {"width": 3},
        },
    }
    write_files(tmp_path, {"cuts.jsonl": f"\ufeff{json.dumps(record)}\r\n\r\n"})
    expected = Entry("u", "unknown", ("yes",), Path("/a.mp4"), Path("/a.wav"), 1.5, 3.5)
    assert read_corpus(tmp_path / "cuts.jsonl") == {UNSPLIT: [expected]}


@pytest.mark.parametrize(
    ("transform", "expected_message"),
    [
        (lambda cut: cut.resample(8000), None),
        (lambda cut: cut.perturb_speed(1.1), "cuts.jsonl:1: .* not one plain file"),
        (lambda cut: cut.pad(duration=5.0), "cuts.jsonl:1: .* mixed or padded"),
    ],
)
def test_read_corpus_accepts_only_resampling_of_cuts(tmp_path, cuts, transform, expected_message):
    import lhotse

    write_cuts(tmp_path / "cuts.jsonl", cuts[1:])
    expected = read_corpus(tmp_path / "cuts.jsonl")
    [cut] = lhotse.load_manifest(tmp_path / "cuts.jsonl")
    lhotse.CutSet.from_cuts([transform(cut)]).to_file(tmp_path / "cuts.jsonl")
    if expected_message is None:
        assert read_corpus(tmp_path / "cuts.jsonl") == expected
    else:
        with pytest.raises(UserError, match=expected_message):
            read_corpus(tmp_path / "cuts.jsonl")


def test_write_data_directory_sorts_by_speaker_and_round_trips(tmp_path, cuts):
    write_data_directory(tmp_path / "kaldi", cuts)
    assert (tmp_path / "kaldi/utt2spk").read_text() == "s1+s1_a s1\ns10+s10_a s10\n"
    entries = read_corpus(tmp_path / "kaldi")[UNSPLIT]
    assert [(e.speaker, e.words, e.recording, e.audio, e.start, e.end) for e in entries] == [
        (cut.speaker, cut.words, cut.video, cut.audio, cut.start, cut.end) for cut in cuts
    ]
    with pytest.raises(UserError, match="did not write"):
        write_data_directory(tmp_path, cuts)


@pytest.mark.skipif(not shutil.which("extract-segments"), reason="needs Kaldi on the PATH")
def test_write_data_directory_is_readable_by_kaldi(tmp_path, cuts):
    def run_kaldi(command):
        return subprocess.check_output(command, shell=True, cwd=tmp_path / "out", text=True).split()

    write_data_directory(tmp_path / "out", cuts)
    run_kaldi("extract-segments scp:wav.scp segments ark,scp:cuts.ark,cuts.scp")
    durations = run_kaldi("wav-to-duration scp:cuts.scp ark,t:-")
    assert durations == ["s1+s1_a", "1", "s10+s10_a", "0.5"]
    assert run_kaldi("copy-feats scp:dct.scp ark,t:-") == ["s1+s1_a", "[", *"012345", "]"]
