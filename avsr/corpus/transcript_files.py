"""Reading of the transcript beside a recording: plain text, LRS, .lab, TextGrid or LibriSpeech."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from avsr.base import UserError, read_numbered_lines
from avsr.corpus.labels import TimedWord, is_silence, parse_time
from avsr.corpus.text import Words, read_transcripts
from avsr.corpus.textgrid import read_textgrid

SUFFIXES = (".txt", ".lab", ".TextGrid")  # in order of precedence
CHAPTER_SUFFIX = ".trans.txt"  # LibriSpeech's file of `stem words` lines for one directory

_HTK_TICKS_PER_SECOND = 10_000_000
_MIN_HTK_DURATION = 0.1  # seconds; smaller integer times are in an unknown unit
_OVERLAP_TOLERANCE = 0.05  # seconds
_LRS_FIELD_PATTERN = re.compile(r"(Conf|Ref):.*|WORD\s+START\s+END.*")
_HTK_SCORE_PATTERN = re.compile(r"(?<=\S)\s+-?\d+\.\d+$")


@dataclass(frozen=True)
class Transcript:
    words: Words  # not normalized
    labels: tuple[TimedWord, ...] = ()  # if the file has times; a label may have several words

    @classmethod
    def from_labels(cls, labels: Sequence[TimedWord]) -> "Transcript":
        spoken = tuple(label for label in labels if not is_silence(label.word))
        return cls(tuple(word for label in spoken for word in label.word.split()), spoken)


def read_sibling_transcript(recording: Path) -> Transcript | None:
    """Read the transcript beside `recording`, or return None if there is none."""
    for suffix in SUFFIXES:
        for path in map(recording.with_suffix, (suffix, suffix.lower(), suffix.upper())):
            if path.is_file():
                return read_transcript(path)
    for path in sorted(recording.parent.glob(f"[!.]*{CHAPTER_SUFFIX}")):
        if (words := read_transcripts(path).get(recording.stem)) is not None:
            return Transcript(words)
    return None


def read_transcript(path: Path) -> Transcript:
    """Read the transcript of one recording from `path`, which has one of `SUFFIXES`."""
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        return Transcript.from_labels(read_textgrid(path))
    lines = [line for _, line in read_numbered_lines(path)]
    if transcript := _parse_lrs(lines) or _parse_labels(path, lines):
        return transcript
    words = " ".join(lines).split()
    if suffix == ".lab" and len(words) == len(lines):  # HTK's labels without times
        words = [word for word in words if not is_silence(word)]
    return Transcript(tuple(words))


def _parse_lrs(lines: list[str]) -> Transcript | None:
    """Parse `Text:` and `Conf:` lines, and the optional table `WORD START END ASDSCORE`."""
    if len(lines) < 2 or not (lines[0].startswith("Text:") and _LRS_FIELD_PATTERN.match(lines[1])):
        return None
    words = tuple(lines[0].removeprefix("Text:").split())
    rows = itertools.dropwhile(lambda row: row[:2] != ["WORD", "START"], map(str.split, lines))
    try:
        labels = tuple(
            TimedWord(word, parse_time(start), parse_time(end))
            for word, start, end, *_ in list(rows)[1:]
        )
    except ValueError:
        labels = ()
    return Transcript(words, labels if tuple(label.word for label in labels) == words else ())


def _parse_labels(path: Path, lines: list[str]) -> Transcript | None:
    """Parse `start end label` lines, as HTK and Audacity write them. Return None for other text."""
    rows = [line.split(maxsplit=2) for line in lines if not line.startswith("#")]
    is_lab = path.suffix.lower() == ".lab"
    try:
        labels = [
            TimedWord(_HTK_SCORE_PATTERN.sub("", "".join(text)), parse_time(start), parse_time(end))
            for start, end, *text in rows
        ]
    except ValueError:
        return None
    if not any(label.word for label in labels):
        return None
    if all(time.isdigit() for row in rows for time in row[:2]):
        scale = 1 / _HTK_TICKS_PER_SECOND
        if not is_lab or labels[-1].end * scale < _MIN_HTK_DURATION:
            return _parse_sample_labels(path, labels)
        labels = [TimedWord(w, round(t0 * scale, 7), round(t1 * scale, 7)) for w, t0, t1 in labels]
    elif not is_lab and not all("\t" in line for line in lines):
        return None
    has_overlap = any(a.end > b.start + _OVERLAP_TOLERANCE for a, b in itertools.pairwise(labels))
    if has_overlap or any(label.end < label.start for label in labels):
        raise UserError(f"{path} has times out of order; expected lines of `start end word`.")
    return Transcript.from_labels(labels)


def _parse_sample_labels(path: Path, labels: list[TimedWord]) -> Transcript | None:
    """Drop integer times in an unknown unit. Return None if they may be spoken numbers."""
    is_timit = any(path.with_suffix(suffix).is_file() for suffix in (".wrd", ".WRD"))
    is_contiguous = len(labels) > 1 and all(a.end == b.start for a, b in itertools.pairwise(labels))
    is_lab = path.suffix.lower() == ".lab" and (len(labels) > 1 or labels[0].end >= 1000)
    has_words = not all(label.word.replace(" ", "").isdigit() for label in labels)
    if is_timit or (has_words and (is_contiguous or is_lab)):
        return Transcript(Transcript.from_labels(labels).words)
    return None
