"""Parsing of Praat TextGrid files, in the long and the short text format."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from avsr.base import UserError, read_text
from avsr.corpus.labels import TimedWord

# Praat reads only quoted strings and free-standing numbers, so both formats have the same tokens.
_TOKEN_PATTERN = re.compile(r'"((?:[^"]|"")*)"|(?<!\S)(-?[\d.]+(?:[eE][-+]?\d+)?)(?!\S)|![^\n]*')
# The names of the tier with the transcript, in order of precedence. MFA writes "speaker - words".
_TIER_PATTERNS = (
    r"(.* - )?words?|ort(-mau)?",
    r"(.* - )?(utterances?|sentences?|text|transcript(ion)?|orthography)",
    r"(?!(.* - )?(phones?|phonemes?|segments?|syllables?|mau|kan(-mau)?)$).*",
)


def read_textgrid(path: Path) -> list[TimedWord]:
    """Return the labeled intervals of the tier that has the transcript."""
    try:
        tiers = [(name, labels) for name, labels in _iter_tiers(_decode_file(path)) if labels]
    except ValueError:
        raise UserError(
            f"{path} is truncated or is not a TextGrid; save it from Praat as a text file."
        ) from None
    for pattern in _TIER_PATTERNS:
        matches = [labels for name, labels in tiers if re.fullmatch(pattern, name.lower())]
        if len(matches) == 1:
            return matches[0]
        if matches:
            break
    if not tiers:
        return []
    raise UserError(
        f"{path} has the tiers {', '.join(repr(name) for name, _ in tiers)}; "
        "name exactly one of them `words`."
    )


def _decode_file(path: Path) -> str:
    """Read `path`. Praat saves a file with non-ASCII labels as UTF-16."""
    try:
        return read_text(path)
    except UserError:
        if not _has_utf16_mark(path):
            raise
        return path.read_text(encoding="utf-16")


def _has_utf16_mark(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(2) in (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
    except OSError:
        return False


def _iter_tiers(text: str) -> Iterator[tuple[str, list[TimedWord]]]:
    """Yield (name, labeled intervals) for each tier. Raise `ValueError` for invalid `text`."""
    matches = (match for match in _TOKEN_PATTERN.finditer(text) if match.lastindex)
    tokens = (match[2] or match[1].replace('""', '"') for match in matches)

    def read_tokens(count: int) -> list[str]:
        return [token for _, token in zip(range(count), tokens, strict=False)]

    _, object_class, _, _, tier_count = read_tokens(5)
    if object_class != "TextGrid":
        raise ValueError(object_class)
    for _ in range(int(tier_count)):
        tier_class, name, _, _, item_count = read_tokens(5)
        labels = []
        for _ in range(int(item_count)):
            if tier_class == "IntervalTier":
                start, end, label = read_tokens(3)
                labels.append(TimedWord(label.strip(), max(float(start), 0.0), float(end)))
            else:
                _time, _mark = read_tokens(2)
        yield name.strip(), [label for label in labels if label.word]
