"""A recording's recognized words as text, CTM, JSON, subtitles or a Praat TextGrid.

`FORMATS[format](name, words)` is one recording's output, ending in a newline. The outputs of
several recordings can be concatenated, except in `SINGLE_RECORDING_FORMATS`.
"""

import html
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

MAX_CUE_CHARACTERS = 42
MAX_CUE_SECONDS = 6.0
MAX_CUE_PAUSE_SECONDS = 0.7


@dataclass(frozen=True)
class TimedWord:
    word: str
    start: float
    end: float
    confidence: float | None = None


def format_text(name: str, words: Sequence[TimedWord]) -> str:
    return f"{name} {_join_words(words)}\n" if words else f"{name}\n"


def format_ctm(name: str, words: Sequence[TimedWord]) -> str:
    """Format NIST's `file channel start duration word [confidence]`. Spaces in `name` become _."""
    file = "_".join(name.split())
    return "".join(
        f"{file} 1 {word.start:.2f} {round(word.end, 2) - round(word.start, 2):.2f} {word.word}"
        + ("\n" if word.confidence is None else f" {word.confidence:.2f}\n")
        for word in words
    )


def format_json(name: str, words: Sequence[TimedWord], **fields: float) -> str:
    """Format one object on one line, with `fields` as additional keys."""
    entries = [
        {
            "word": word.word,
            "start": round(float(word.start), 3),
            "end": round(float(word.end), 3),
            "confidence": None if word.confidence is None else round(float(word.confidence), 3),
        }
        for word in words
    ]
    record = {"file": name, "text": _join_words(words), **fields, "words": entries}
    return json.dumps(record, ensure_ascii=False) + "\n"


def format_srt(name: str, words: Sequence[TimedWord]) -> str:
    return "".join(
        f"{index}\n{_format_time_range(cue).replace('.', ',')}\n{_join_words(cue)}\n\n"
        for index, cue in enumerate(_iter_cues(words), start=1)
    )


def format_vtt(name: str, words: Sequence[TimedWord]) -> str:
    cues = (
        f"\n{_format_time_range(cue)}\n{html.escape(_join_words(cue), quote=False)}\n"
        for cue in _iter_cues(words)
    )
    return "WEBVTT\n" + "".join(cues)


def format_textgrid(name: str, words: Sequence[TimedWord], duration: float = 0.0) -> str:
    """Format one tier in Praat's long text format, from 0 to `duration` or the last word's end."""
    intervals = _make_intervals(words, duration)
    extent = ["xmin = 0", f"xmax = {intervals[-1].end:.3f}"]
    tier = ['class = "IntervalTier"', 'name = "words"', *extent]
    tier.append(f"intervals: size = {len(intervals)}")
    for index, interval in enumerate(intervals, start=1):
        label = interval.word.replace('"', '""')
        tier.append(f"intervals [{index}]:")
        tier.append(f"    xmin = {interval.start:.3f}")
        tier.append(f"    xmax = {interval.end:.3f}")
        tier.append(f'    text = "{label}"')
    header = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    header += ["tiers? <exists>", "size = 1", "item []:", "    item [1]:"]
    return "\n".join([*header, *(f"        {line}" for line in tier)]) + "\n"


def _make_intervals(words: Sequence[TimedWord], duration: float) -> list[TimedWord]:
    """Fill pauses with empty intervals and remove overlaps, since Praat allows neither."""
    resolution = 0.001
    intervals, position = [], 0.0
    for word in words:
        if word.start >= position + resolution:
            intervals.append(TimedWord("", position, position := word.start))
        intervals.append(
            TimedWord(word.word, position, position := max(word.end, position + resolution))
        )
    if duration >= position + resolution or not intervals:
        intervals.append(TimedWord("", position, max(duration, resolution)))
    return intervals


def _iter_cues(words: Sequence[TimedWord]) -> Iterator[list[TimedWord]]:
    """Group `words` into cues that fit one subtitle line and contain no long pause."""
    cue: list[TimedWord] = []
    for word in words:
        if cue and not _can_extend_cue(cue, word):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue


def _can_extend_cue(cue: Sequence[TimedWord], word: TimedWord) -> bool:
    return (
        word.start - cue[-1].end <= MAX_CUE_PAUSE_SECONDS
        and word.end - cue[0].start <= MAX_CUE_SECONDS
        and len(_join_words([*cue, word])) <= MAX_CUE_CHARACTERS
    )


def _join_words(words: Sequence[TimedWord]) -> str:
    return " ".join(word.word for word in words)


def _format_time_range(cue: Sequence[TimedWord]) -> str:
    return f"{_format_timestamp(cue[0].start)} --> {_format_timestamp(cue[-1].end)}"


def _format_timestamp(time: float) -> str:
    seconds, milliseconds = divmod(max(0, round(time * 1000)), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"


FORMATS: dict[str, Callable[[str, Sequence[TimedWord]], str]] = {
    "text": format_text,
    "ctm": format_ctm,
    "json": format_json,
    "srt": format_srt,
    "vtt": format_vtt,
    "textgrid": format_textgrid,
}
SINGLE_RECORDING_FORMATS = ("srt", "vtt", "textgrid")
SUFFIXES = {name: f".{name}" for name in FORMATS} | {"text": ".txt", "textgrid": ".TextGrid"}
