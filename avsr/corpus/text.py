"""Transcript normalization, and Kaldi's `id value...` text files."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from avsr.base import UserError, read_numbered_lines, write_text
from avsr.corpus.letter_case import resolve_lowercase

Words = tuple[str, ...]

_REPLACEMENTS = str.maketrans(
    {
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{ZERO WIDTH SPACE}": " ",
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
    }
)
# These format characters are part of the orthography of Persian and of Indic scripts.
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
# Unicode classifies these as punctuation, but they are pronounced.
_SPOKEN_PUNCTUATION = "%‰‱&@#§\N{ARABIC PERCENT SIGN}\N{PRIME}\N{DOUBLE PRIME}"
_DIGIT_SEPARATORS = ".,:/\N{ARABIC DECIMAL SEPARATOR}\N{ARABIC THOUSANDS SEPARATOR}"
# Fullwidth and halfwidth forms, except the comma, which never groups digits.
_WIDTH_VARIANTS = re.compile("[\uff01-\uff0b\uff0d-\uff9f\uffe0-\uffe6]+")
# The blocks of the scripts that have no spaces between words.
_UNSPACED_RANGES = (
    "\u0e00-\u0eff"  # Thai, Lao
    "\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaadf"  # Myanmar, Tai Viet
    "\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf"  # Khmer, Tai Le, New Tai Lue, Tai Tham
    "\u1b00-\u1b7f\ua980-\ua9df\ua000-\ua48f"  # Balinese, Javanese, Yi
    "\u3040-\u312f\u31a0-\u31bf\u31f0-\u31ff"  # kana, Bopomofo
    "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
# A bracket beside a letter marks a partial word, as in Switchboard's th[e]-.
_TAG = r"(<[^\s<>]+>|(?<![a-zA-Z])\[[^\s\[\]]+\](?![a-zA-Z]))"
# A minus sign or a decimal point that starts a number, unlike those of 5-10, 5%-9% and wait...5.
_NUMBER_PREFIX = re.compile(r"(?<![\w.%°)-])(?:-[$£¥€₹]?\.?|\.)(?=\d)")


def normalised(text: str) -> Words:
    """Split `text` into tokens, as `split_tokens` does, and lowercase them."""
    tokens = split_tokens(text)
    return tuple(map(resolve_lowercase(tokens).__getitem__, tokens))


def create_normalizer(texts: Iterable[str]) -> Callable[[str], Words]:
    """Return `normalised` for any one of `texts`, with one spelling of each word in all of them."""
    lowercase = resolve_lowercase(token for text in set(texts) for token in split_tokens(text))
    return lambda text: tuple(lowercase[token] for token in split_tokens(text))


def split_tokens(text: str) -> Words:
    """Split `text` at spaces and punctuation, and into characters in scripts without spaces.

    Case is retained, as are word-internal apostrophes (don't), the punctuation of numbers (-3.5,
    50%), symbols, combining marks, and tags such as <unk> and [noise]. Tokens are in NFC.
    """
    if text.isascii() and text.replace(" ", "").isalnum():
        return tuple(text.split())
    return tuple(token for word in text.split() for token in _split_word(word))


def normalize_characters(text: str) -> str:
    """Unify variants of a character, remove invisible formatting, and convert to NFC."""
    if text.isascii():
        return text
    text = _WIDTH_VARIANTS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = text.translate(_REPLACEMENTS)
    visible = "".join(c for c in text if c in _JOINERS or unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", visible)


def has_unspaced_script(text: str) -> bool:
    """Return whether `text` has a character of a script without spaces, such as Han or Thai."""
    return not text.isascii() and bool(_compile_unspaced_pattern().search(text))


def is_tag(word: str) -> bool:
    """Return whether `word` is a tag, such as <unk> or [noise]."""
    return word[:1] + word[-1:] in ("<>", "[]")


@functools.cache
def _compile_unspaced_pattern() -> re.Pattern[str]:
    """Compile on first use, because large character ranges would delay start-up."""
    return re.compile(f"[{_UNSPACED_RANGES}]")


@functools.lru_cache(maxsize=1 << 16)
def _split_word(word: str) -> Words:
    if word.isascii() and word.isalnum():
        return (word,)
    tokens: list[str] = []
    for index, part in enumerate(re.split(_TAG, normalize_characters(word))):
        if index % 2:
            tokens.append(part)
        else:
            for run in _insert_character_spaces(part).split():
                tokens += _replace_punctuation(run).split()
    return tuple(tokens)


def _insert_character_spaces(text: str) -> str:
    """Put spaces around each character of a script without spaces, with its combining marks."""
    if not has_unspaced_script(text):
        return text
    output, follows_unspaced = [], False
    for character in text:
        if character not in _JOINERS and unicodedata.category(character)[0] != "M":
            is_unspaced = has_unspaced_script(character)
            output.append(" " if is_unspaced or follows_unspaced else "")
            follows_unspaced = is_unspaced
        output.append(character)
    return "".join(output)


def _replace_punctuation(text: str) -> str:
    if text.isalnum():
        return text
    retained = {
        index
        for match in _NUMBER_PREFIX.finditer(text)
        if unicodedata.category(f" {text}"[match.start()])[0] != "M"  # \w excludes combining marks
        for index in range(*match.span())
    }
    contexts = enumerate(zip(f" {text}", text, f"{text[1:]} ", strict=False))
    return "".join(
        " " if index not in retained and _is_separator(left, c, right) else c
        for index, (left, c, right) in contexts
    )


def _is_separator(left: str, character: str, right: str) -> bool:
    if character == "'":
        return not all(unicodedata.category(c)[0] in "LMN" for c in (left, right))
    if character in _DIGIT_SEPARATORS:
        return not (left.isdigit() and right.isdigit())
    return unicodedata.category(character)[0] == "P" and character not in _SPOKEN_PUNCTUATION


def read_keyed_lines(path: Path) -> dict[str, str]:
    """Map each id in a Kaldi file, such as `text` or `utt2spk`, to the rest of its line."""
    return parse_keyed_lines(path, read_numbered_lines(path))


def parse_keyed_lines(path: Path, lines: Iterable[tuple[int, str]]) -> dict[str, str]:
    """Parse the (line number, line) pairs of the Kaldi file `path`."""
    values: dict[str, str] = {}
    line_numbers: dict[str, int] = {}
    for line_number, line in lines:
        key, *rest = line.split(maxsplit=1)
        if key in values:
            raise UserError(
                f"{path}:{line_number}: the id {key} is already on line {line_numbers[key]}; "
                "give each id one line."
            )
        values[key], line_numbers[key] = "".join(rest), line_number
    return values


def read_transcripts(path: Path) -> dict[str, Words]:
    """Map each id in a Kaldi `text` file to its words, without normalizing them."""
    return {key: tuple(text.split()) for key, text in read_keyed_lines(path).items()}


def write_transcripts(path: Path, transcripts: Mapping[str, Sequence[str]]) -> None:
    """Write a Kaldi text file, sorted by id as Kaldi's tools require."""
    for key in transcripts:
        if key.split() != [key]:
            raise UserError(f"Cannot write {path}: the id {key!r} must be one word, so rename it.")
    lines = (" ".join([key, *transcripts[key]]) + "\n" for key in sorted(transcripts))
    write_text(path, "".join(lines))
