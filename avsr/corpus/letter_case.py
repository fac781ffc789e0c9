"""Case conversion for words whose capitals have more than one lowercase form.

`I` is Turkish `ı` or `i`, `SS` is German `ß` or `ss`, and Greek capitals omit the accent.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_DOTLESS_I = "\N{LATIN SMALL LETTER DOTLESS I}"
_DOTTED_I = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"
_SIGMAS = "\N{GREEK SMALL LETTER SIGMA}\N{GREEK SMALL LETTER FINAL SIGMA}"
# Forms of a lowercase letter that neither `str.upper` nor `get_caseless_key` returns.
_OTHER_FORMS = {"i": _DOTTED_I, "ß": "ẞ", **dict.fromkeys(_SIGMAS, _SIGMAS)}
# In NFD: the dot of a dotted I, and the accent of a Greek capital.
_OPTIONAL_MARK = re.compile("(?<=I)\u0307|(?<=[\u0391-\u03a9\u0308])\u0301")
MIN_TURKIC_WORD_COUNT, MIN_TURKIC_WORD_FRACTION = 2, 0.1


def to_lowercase(word: str, is_turkic: bool = False) -> str:
    """Lowercase `word`. `I` becomes a dotless i if `is_turkic` or `word` has a Turkic i."""
    if word.isascii() and not is_turkic:
        return word.lower()
    if is_turkic or _has_turkic_i(word):
        word = word.replace("I", _DOTLESS_I)
    # `str.lower` converts a dotted I to i and a combining dot.
    return unicodedata.normalize("NFC", word.lower().replace("i\u0307", "i"))


def get_caseless_key(word: str) -> str:
    """Return a key that every capitalization of `word` has. Distinct words may share it."""
    if word.isascii():
        return word.upper()
    capitals = unicodedata.normalize("NFD", word.casefold().upper())
    return unicodedata.normalize("NFC", _OPTIONAL_MARK.sub("", capitals))


def is_capitalization(text: str, word: str) -> bool:
    """Return whether `text` is the lowercase `word` with any of its letters capitalized."""
    for letter in word:
        forms = letter, letter.upper(), get_caseless_key(letter), *_OTHER_FORMS.get(letter, "")
        if not (form := next(filter(text.startswith, forms), "")):
            return False
        text = text.removeprefix(form)
    return not text


def resolve_lowercase(words: Iterable[str]) -> dict[str, str]:
    """Map each of `words` to lowercase, using the others to resolve its ambiguous capitals."""
    distinct_words = set(words)
    if all(map(str.isascii, distinct_words)):
        return {word: word.lower() for word in distinct_words}
    threshold = max(MIN_TURKIC_WORD_COUNT, MIN_TURKIC_WORD_FRACTION * len(distinct_words))
    is_turkic = sum(map(_has_turkic_i, distinct_words)) >= threshold
    lowercase: dict[str, str] = {}
    spellings_by_key: dict[str, list[str]] = defaultdict(list)
    # The least ambiguous forms of a word come first, and determine the others.
    for word in sorted(distinct_words, key=lambda w: (w.count("I"), sum(map(str.isupper, w)), w)):
        default, spellings = to_lowercase(word, is_turkic), spellings_by_key[get_caseless_key(word)]
        matches = (spelling for spelling in spellings if is_capitalization(word, spelling))
        lowercase[word] = default if default in spellings else next(matches, default)
        spellings.append(lowercase[word])
    return lowercase


def _has_turkic_i(word: str) -> bool:
    return _DOTLESS_I in word or _DOTTED_I in word
