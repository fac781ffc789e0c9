import json
import re

import av
import numpy as np
import pytest

from avsr.recognition.output_formats import FORMATS, TimedWord, format_textgrid

WORDS = [
    TimedWord("bin", 0.5, 0.75, 0.987),
    TimedWord("blü", 0.75, 1.0),
    TimedWord("now", 3661.0, 3661.9996, np.float32(0.5)),
]


def test_format_text_writes_one_line():
    assert FORMATS["text"]("clip", WORDS) == "clip bin blü now\n"
    assert FORMATS["text"]("clip", []) == "clip\n"


def test_format_ctm_replaces_spaces_in_name():
    assert FORMATS["ctm"]("my clip", WORDS).splitlines() == [
        "my_clip 1 0.50 0.25 bin 0.99",
        "my_clip 1 0.75 0.25 blü",
        "my_clip 1 3661.00 1.00 now 0.50",
    ]


def test_format_json_round_trips():
    record = json.loads(FORMATS["json"]('a "b"', WORDS))
    assert (record["file"], record["text"]) == ('a "b"', "bin blü now")
    assert record["words"][1] == {"word": "blü", "start": 0.75, "end": 1.0, "confidence": None}


@pytest.mark.parametrize("output_format", ["srt", "vtt"])
def test_subtitles_are_readable_by_ffmpeg(tmp_path, output_format):
    path = tmp_path / f"clip.{output_format}"
    path.write_text(FORMATS[output_format]("clip", WORDS), encoding="utf-8")
    with av.open(str(path)) as file:
        cues = [
            (bytes(packet).decode(), packet.pts * packet.time_base, packet.duration)
            for packet in file.demux()
            if packet.size
        ]
    assert cues == [("bin blü", 0.5, 500), ("now", 3661, 1000)]


def test_format_srt_limits_line_length():
    words = [TimedWord(f"word{index}", index / 4, (index + 1) / 4) for index in range(50)]
    lines = FORMATS["srt"]("clip", words).splitlines()[2::4]
    assert " ".join(lines).split() == [word.word for word in words]
    assert max(map(len, lines)) <= 42


def test_format_vtt_escapes_markup():
    assert "&lt;unk&gt;" in FORMATS["vtt"]("clip", [TimedWord("<unk>", 0, 1)])


def test_format_textgrid_has_no_gaps_or_overlaps():
    words = [TimedWord('a"b', 0.5, 1.0), TimedWord("overlap", 0.9, 1.5)]
    pattern = r'xmin = (\S+)\s+xmax = (\S+)\s+text = "(.*)"'
    assert re.findall(pattern, format_textgrid("clip", words, duration=2)) == [
        ("0.000", "0.500", ""),
        ("0.500", "1.000", 'a""b'),
        ("1.000", "1.500", "overlap"),
        ("1.500", "2.000", ""),
    ]
    assert "intervals: size = 1" in format_textgrid("clip", [])
