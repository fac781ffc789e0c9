"""Parsing of word label files, whose lines are `start end word`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from avsr.base import UserError

_TIME_PATTERN = re.compile(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")

_SILENCE_LABELS = {"", "sil", "sp", "!sil", "<sil>", "<eps>", "<s>", "</s>", "<p:>"}


class TimedWord(NamedTuple):
    word: str
    start: float
    end: float


def is_silence(label: str) -> bool:
    """Return whether `label` marks a pause in an alignment from HTK, Kaldi, MFA or MAUS."""
    return label.lower() in _SILENCE_LABELS


def parse_time(text: str, ticks_per_second: float = 1) -> float:
    """Convert `[HH:]MM:SS.fff` or a tick count to seconds. Raise `ValueError` for other text."""
    if not _TIME_PATTERN.fullmatch(text):
        raise ValueError(text)
    if ":" not in text:
        return float(text) / ticks_per_second
    return sum(float(field) * 60**power for power, field in enumerate(reversed(text.split(":"))))


def parse_timed_words(
    path: Path, lines: Iterable[tuple[int, str]], ticks_per_second: float
) -> list[TimedWord]:
    """Parse (line number, line) pairs into lowercased words. `path` is for error messages."""
    words: list[TimedWord] = []
    for line_number, line in lines:
        try:
            *times, word = line.split()
            start, end = (parse_time(time, ticks_per_second) for time in times)
        except ValueError:
            raise UserError(
                f"{path}:{line_number}: cannot parse {line[:60]!r}; expected `start end word`."
            ) from None
        if end < start or (words and start < words[-1].start):
            raise UserError(
                f"{path}:{line_number}: the times are out of order; correct or remove the line."
            )
        words.append(TimedWord(word.lower(), start, end))
    return words
