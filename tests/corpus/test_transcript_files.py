import pytest

from avsr.base import UserError
from avsr.corpus import read_corpus, read_sibling_transcript
from avsr.corpus.entry import UNSPLIT
from avsr.recognition.output_formats import TimedWord, format_textgrid
from tests.corpus.test_importers import write_files

LABELS = (("yes", 0.25, 0.5), ("no", 0.75, 1.0))


def make_short_textgrid(**tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', 0, 9, "<exists>"]
    lines += [len(tiers) + 1, '"TextTier"', '"events"', 0, 9, 1, 0.5, '"cough"']
    for name, labels in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 9, len(labels)]
        lines += [f'{start}\n{end}\n"{text}"' for text, start, end in labels]
    return "\n".join(map(str, lines))


TIMED_FILES = {
    "lrs.txt": "Text:  yes no\nConf:  4\n\nWORD START END ASDSCORE\nyes .25 .5 9.1\nno .75 1 3.2\n",
    "htk.lab": "0 2500000 sil\r\n2500000 5000000 yes -71.5\r\n7500000 10000000 no\r\n",
    "seconds.LAB": "# Still\n0.25 0.5 yes\n00:00.75 00:01 no\n",
    "audacity.txt": "0.250000\t0.500000\tyes\n0.750000\t1.000000\tno\n",
    "long.TextGrid": format_textgrid("a", [TimedWord(*label) for label in LABELS], 2.0),
    "short.textgrid": make_short_textgrid(phones=[("j", 0, 1)], ann=[("sp", 0, 0.25), *LABELS]),
}


@pytest.mark.parametrize("name", TIMED_FILES)
def test_read_sibling_transcript_reads_word_times(tmp_path, name):
    write_files(tmp_path, {name: TIMED_FILES[name]})
    transcript = read_sibling_transcript((tmp_path / name).with_suffix(".mp4"))
    assert transcript.words == ("yes", "no") and transcript.labels == LABELS


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.txt": "Text:  ZERO\nConf:  4\n"}, "ZERO"),
        ({"a.txt": "Text: call me"}, "Text: call me"),
        ({"a.lab": "Open the door\n"}, "Open the door"),
        ({"a.lab": "sil\nyes\nsp\nno\n"}, "yes no"),
        ({"a.lab": "1 2 3"}, "1 2 3"),
        (
            {"a.txt": "1 2 buckle my shoe\n3 4 shut the door"},
            "1 2 buckle my shoe 3 4 shut the door",
        ),
        ({"a.TXT": "0 46797 She had", "a.WRD": ""}, "She had"),
        ({"a.txt": "yes", "a.lab": "no"}, "yes"),
        ({"1-2.trans.txt": "b NO\na YES\n"}, "YES"),
    ],
)
def test_read_sibling_transcript_reads_untimed_text(tmp_path, files, expected):
    transcript = read_sibling_transcript(write_files(tmp_path, files) / "a.wav")
    assert " ".join(transcript.words) == expected and not transcript.labels
    assert read_sibling_transcript(tmp_path / "other.wav") is None


def test_read_sibling_transcript_reads_utf16_textgrid(tmp_path):
    text = make_short_textgrid(words=[('""ещё""!', 0, 1)])
    (tmp_path / "a.TextGrid").write_bytes(f"\ufeff{text}".encode("utf-16-be"))
    assert read_sibling_transcript(tmp_path / "a.wav").words == ('"ещё"!',)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.TextGrid", make_short_textgrid(ann=LABELS, bob=LABELS), "tiers 'ann', 'bob'"),
        ("a.TextGrid", make_short_textgrid(words=LABELS)[:-8], "truncated"),
        ("a.lab", "0.2 125 pau\n0.3 125 y\n", "out of order"),
    ],
)
def test_read_sibling_transcript_rejects_ambiguous_file(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read_sibling_transcript(write_files(tmp_path, {name: text}) / "a.wav")


def test_read_corpus_uses_word_times_and_sentence_intervals(tmp_path):
    sentences = make_short_textgrid(ann=[("lights on", 1, 2), ("", 2, 5), ("stop", 5, 6)])
    files = {"a.wav": "", "a.lab": TIMED_FILES["htk.lab"], "b.wav": "", "b.TextGrid": sentences}
    entries = read_corpus(write_files(tmp_path, files))[UNSPLIT]
    assert [(e.id, e.words, e.start, e.end, e.word_times) for e in entries] == [
        ("a", ("yes", "no"), 0, None, ((0.25, 0.5), (0.75, 1.0))),
        ("b_001", ("lights", "on"), 1, 2, None),
        ("b_002", ("stop",), 5, 6, None),
    ]
