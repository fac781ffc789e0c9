"""The `Grammar` interface, and grammars with uniform word probabilities."""

import itertools
import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from avsr.base import ConfigError, Registrable
from avsr.corpus.text import split_tokens
from avsr.graph.fsa import Arc, Fsa
from avsr.graph.vocabulary import Vocabulary, join_characters

Transcripts = Sequence[Sequence[str]]

_SLOT_SEPARATOR = re.compile(r"[\s;、，；]|(?<!\d)[,/]|[,/](?!\d)")


class Grammar(Registrable):
    # If False, a word that has no pronunciation is dropped from the grammar with a warning.
    needs_all_pronunciations: ClassVar[bool] = True

    def get_vocabulary(self, transcripts: Transcripts, known_words: Vocabulary) -> set[str]:
        """Return the words of the grammar, given the training `transcripts`.

        Text that the grammar reads is tokenized with `known_words`.
        """
        return collect_words(transcripts)

    @abstractmethod
    def build_fsa(self, word_ids: Mapping[str, int], transcripts: Transcripts) -> Fsa:
        """Build G, an acceptor over `word_ids`, given the training `transcripts`."""


@dataclass(frozen=True)
class WordLoopGrammar(Grammar, name="loop"):
    """One or more words in any order, with uniform probabilities."""

    def build_fsa(self, word_ids: Mapping[str, int], transcripts: Transcripts) -> Fsa:
        words = [word_ids[word] for word in sorted(collect_words(transcripts))]
        return Fsa.from_arcs(_make_word_arcs(0, 1, words) + _make_word_arcs(1, 1, words), {1: 0.0})


@dataclass(frozen=True)
class IsolatedWordGrammar(Grammar, name="isolated"):
    """Exactly one word. In a script without spaces, that is a run of characters."""

    def get_vocabulary(self, transcripts: Transcripts, known_words: Vocabulary) -> set[str]:
        return collect_words(map(join_characters, transcripts))

    def build_fsa(self, word_ids: Mapping[str, int], transcripts: Transcripts) -> Fsa:
        words = sorted(collect_words(map(join_characters, transcripts)))
        return build_slot_fsa([[word_ids[word] for word in words]])


@dataclass(frozen=True)
class SlotGrammar(Grammar, name="slots"):
    """One word from each slot in turn. Each item of `words` is a space-separated slot."""

    words: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.words or not all(map(split_tokens, self.words)):
            raise ConfigError(
                f"words must have at least one slot, and no empty slot, got {list(self.words)}."
            )

    def get_vocabulary(self, transcripts: Transcripts, known_words: Vocabulary) -> set[str]:
        return collect_words(item for slot in self._tokenize_slots(known_words) for item in slot)

    def build_fsa(self, word_ids: Mapping[str, int], transcripts: Transcripts) -> Fsa:
        arcs: list[Arc] = []
        new_states = itertools.count(len(self.words) + 1)
        for index, slot in enumerate(self._tokenize_slots(Vocabulary(word_ids))):
            for item in sorted([word_ids[word] for word in words] for words in slot):
                states = [index, *itertools.islice(new_states, len(item) - 1), index + 1]
                scores = [-math.log(len(slot))] + [0.0] * (len(item) - 1)
                arcs += zip(states, states[1:], item, item, scores, strict=False)
        return Fsa.from_arcs(arcs, {len(self.words): 0.0})

    def _tokenize_slots(self, vocabulary: Vocabulary) -> list[set[tuple[str, ...]]]:
        """Return each slot's alternatives. One may have several tokens, as twenty-one does."""
        return [
            {vocabulary.tokenize([item]) for item in _SLOT_SEPARATOR.split(slot)} - {()}
            for slot in self.words
        ]


def collect_words(transcripts: Iterable[Sequence[str]]) -> set[str]:
    return set(itertools.chain.from_iterable(transcripts))


def build_slot_fsa(slots: Sequence[Sequence[int]]) -> Fsa:
    """Build an acceptor of one word id from each of `slots` in turn."""
    arcs = [arc for i, words in enumerate(slots) for arc in _make_word_arcs(i, i + 1, words)]
    return Fsa.from_arcs(arcs, {len(slots): 0.0})


def _make_word_arcs(source: int, target: int, words: Sequence[int]) -> list[Arc]:
    return [(source, target, word, word, -math.log(len(words))) for word in words]
