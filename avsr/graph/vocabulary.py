"""Matching text with a set of words that may contain capitals, punctuation or several tokens.

A lexicon may have e-mail where a normalized transcript has `e mail`, or a Chinese word where the
transcript has its characters. A stored model has the words of the normalization that trained it.
"""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from avsr.corpus.letter_case import get_caseless_key, is_capitalization, to_lowercase
from avsr.corpus.text import Words, has_unspaced_script, normalize_characters, split_tokens

Keys = tuple[str, ...]  # the caseless key of each token of a word


class Vocabulary:
    """A set of `words`. If `ignores_symbols`, they were normalized without signs such as %."""

    def __init__(self, words: Iterable[str] = (), ignores_symbols: bool = False) -> None:
        self._words = tuple(words)
        self._word_set = frozenset(self._words)
        self._ignores_symbols = ignores_symbols
        self._split_cache: dict[str, Words] = {}

    def tokenize(self, fields: Iterable[str]) -> Words:
        """Convert whitespace-separated `fields` to words. Unknown words are normalized."""
        tokens = tuple(fields)
        if not self._word_set.issuperset(tokens):
            tokens = tuple(word for token in tokens for word in self._split_field(token))
        if self._word_set.issuperset(tokens) and not self._has_unspaced_compounds:
            return tokens
        return self._merge_compounds(tokens)

    def find_matches(self, text: str) -> list[str]:
        """Return the words that equal `text` but for case, or else but for case and punctuation."""
        text = normalize_characters(text)
        key = get_caseless_key(text)
        if (candidates := self._words_by_key.get(key, [])) == [text]:
            return [text]
        forms = {word: normalize_characters(word) for word in candidates}
        return _select_matches(text, forms) or _select_matches(
            text, {word: split_tokens(word)[0] for word in self._words_by_tokens.get((key,), ())}
        )

    def _find_word(self, text: str) -> str | None:
        if text in self._word_set:
            return text
        matches = self.find_matches(text)
        return next(filter(str.islower, matches), matches[0]) if matches else None

    def _split_field(self, field: str) -> Words:
        if field not in self._split_cache:
            tokens = (field,) if self._find_word(field) else split_tokens(field)
            self._split_cache[field] = tuple(w for token in tokens for w in self._resolve(token))
        return self._split_cache[field]

    def _resolve(self, token: str) -> Words:
        if word := self._find_word(token):
            return (word,)
        if self._ignores_symbols:
            bare = "".join(" " if _is_symbol(character) else character for character in token)
            words = tuple(self._find_word(part) or "" for part in split_tokens(bare))
            if all(words):
                return words
        return (to_lowercase(token),)

    def _merge_compounds(self, tokens: Words) -> Words:
        """Replace runs of `tokens` by words, so as to leave the fewest unknown tokens.

        Ties go to separate words in scripts with spaces, and to the longest words in the others.
        """
        if not self._compound_prefixes:
            return tokens
        keys = [get_caseless_key(token) for token in tokens]
        # For each suffix: its (unknown tokens, spaced compounds, words), first word and its end.
        best = {len(tokens): ((0, 0, 0), "", 0)}
        for start in reversed(range(len(tokens))):
            token = tokens[start]
            steps = [((token not in self._word_set, False), token, start + 1)]
            for end in range(start + 2, len(tokens) + 1):
                if (run := tuple(keys[start:end])) not in self._compound_prefixes:
                    break
                for word in self._words_by_tokens.get(run, ())[:1]:
                    steps.insert(0, ((False, not has_unspaced_script(word)), word, end))
            paths = (
                ((best[end][0][0] + unknown, best[end][0][1] + spaced, best[end][0][2] + 1), w, end)
                for (unknown, spaced), w, end in steps
            )
            best[start] = min(paths, key=lambda path: path[0])
        words, start = [], 0
        while start < len(tokens):
            _, word, start = best[start]
            words.append(word)
        return tuple(words)

    @cached_property
    def _words_by_key(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for word in self._words:
            key = word.upper() if word.isascii() else get_caseless_key(normalize_characters(word))
            index[key].append(word)
        return index

    @cached_property
    def _words_by_tokens(self) -> dict[Keys, list[str]]:
        """The words that normalization splits or strips of punctuation."""
        index = defaultdict(list)
        for word in self._words:
            if (tokens := split_tokens(word)) != (word,):
                index[tuple(map(get_caseless_key, tokens))].append(word)
        return index

    @cached_property
    def _compound_prefixes(self) -> set[Keys]:
        return {keys[:end] for keys in self._words_by_tokens for end in range(2, len(keys) + 1)}

    @cached_property
    def _has_unspaced_compounds(self) -> bool:
        words = filter(has_unspaced_script, itertools.filterfalse(str.isascii, self._words))
        return any(len(split_tokens(word)) > 1 for word in words)


def join_characters(words: Sequence[str]) -> list[str]:
    """Join each run of `words` that are in a script without spaces."""
    runs = itertools.groupby(words, has_unspaced_script)
    return [word for is_unspaced, run in runs for word in (["".join(run)] if is_unspaced else run)]


def _select_matches(text: str, forms: dict[str, str]) -> list[str]:
    """Return the words whose value in `forms` is `text` in another case; the closest, if many."""
    is_turkic = any("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}" in form for form in forms.values())
    lowercase = to_lowercase(text)
    return [w for w, form in forms.items() if to_lowercase(form, is_turkic) == lowercase] or [
        word
        for word, form in forms.items()
        if is_capitalization(text, to_lowercase(form))
        or is_capitalization(form, lowercase)
        or form.casefold() == text.casefold()
    ]


def _is_symbol(character: str) -> bool:
    """Return whether `character` is punctuation that version 1 of normalization removed."""
    return unicodedata.category(character)[0] == "P" and character not in "'.,:"
