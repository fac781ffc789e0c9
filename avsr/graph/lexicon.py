"""The lexicon L: words as sequences of units, and units as sequences of pdf ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from avsr.base import UserError, format_list
from avsr.corpus.text import Words
from avsr.graph.fsa import EPSILON, NO_WORD, SILENCE, Arc, Fsa
from avsr.graph.pronunciations import PronunciationDict
from avsr.graph.vocabulary import Vocabulary

SILENCE_NAME = "<sil>"
NORMALIZATION_VERSION = 2  # version 1 removed the sign of -5 and the unit of 50%


@dataclass(frozen=True)
class Lexicon:
    """Silence is word 0 and unit 0. It is optional between words, unless it has no HMM states."""

    words: tuple[str, ...]
    pronunciations: tuple[tuple[tuple[int, ...], ...], ...]  # by word id: sequences of unit ids
    units: tuple[str, ...]
    unit_pdf_ids: tuple[tuple[int, ...], ...]  # by unit id: one for each HMM state
    silence_score: float = -0.7
    # By word id: the log probability of each pronunciation. Empty if all are 0.
    pronunciation_scores: tuple[tuple[float, ...], ...] = ()
    normalization_version: int = 1  # of the text that `words` are from

    def __post_init__(self) -> None:
        score_counts = list(map(len, self.pronunciation_scores))
        if score_counts and score_counts != list(map(len, self.pronunciations)):
            raise ValueError("pronunciation_scores must have one score for each pronunciation.")

    @classmethod
    def from_pronunciations(
        cls, pronunciations: PronunciationDict, state_counts: Mapping[str, int], silence_states: int
    ) -> "Lexicon":
        """Create an untied lexicon in which each unit has `state_counts[unit]` HMM states."""
        state_counts = {SILENCE_NAME: silence_states, **state_counts}
        pronunciations = {SILENCE_NAME: [(SILENCE_NAME,)], **pronunciations}
        unit_ids = {unit: unit_id for unit_id, unit in enumerate(state_counts)}
        unit_sequences = tuple(
            tuple(tuple(unit_ids[unit] for unit in variant) for variant in variants)
            for variants in pronunciations.values()
        )
        pdf_ranges = pairwise(accumulate(state_counts.values(), initial=0))
        unit_pdf_ids = tuple(tuple(range(start, end)) for start, end in pdf_ranges)
        return cls(
            tuple(pronunciations),
            unit_sequences,
            tuple(state_counts),
            unit_pdf_ids,
            normalization_version=NORMALIZATION_VERSION,
        )

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: word_id for word_id, word in enumerate(self.words)}

    @cached_property
    def pdf_count(self) -> int:
        return 1 + max(pdf_id for pdf_ids in self.unit_pdf_ids for pdf_id in pdf_ids)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words, ignores_symbols=self.normalization_version == 1)

    def tokenize(self, words: Iterable[str]) -> Words:
        """Convert `words`, as written or normalized, to this lexicon's; normalize unknown ones."""
        return self.vocabulary.tokenize(words)

    def get_word_ids(self, words: Iterable[str]) -> list[int]:
        """Return the ids of `tokenize(words)`, all of which must be known."""
        return [self.word_ids[word] for word in self.tokenize(words)]

    def find_unknown_words(self, words: Iterable[str]) -> list[str]:
        """Return the out-of-vocabulary `words`, sorted and without repeats."""
        return sorted(set(self.tokenize(words)) - self.word_ids.keys())

    def require_known_words(self, words: Iterable[str], source: str, fix_hint: str) -> None:
        """Raise a `UserError` that names `source` if any of its `words` is out of vocabulary."""
        if unknown := self.find_unknown_words(words):
            raise UserError(
                f"{source} has out-of-vocabulary words ({format_list(unknown)}): {fix_hint}."
            )

    def get_pdf_ids(self, word_id: int) -> list[int]:
        """Return the pdf id sequence of the word's first pronunciation."""
        return [p for unit in self.pronunciations[word_id][0] for p in self.unit_pdf_ids[unit]]

    def compose_with_grammar(self, grammar: Fsa) -> Fsa:
        """Replace each word arc of `grammar` by its units, and add a silence loop to each state.

        Words with the same target state share their suffixes.
        """
        silence_sources = range(grammar.state_count if self.unit_pdf_ids[SILENCE] else 0)
        arcs: list[Arc] = [(s, s, SILENCE, SILENCE, self.silence_score) for s in silence_sources]
        suffixes: dict[tuple[int, int], int] = {}  # (unit id, target state) -> source state
        columns = grammar.sources, grammar.targets, grammar.words, grammar.scores
        for source, target, word, score in zip(*(c.tolist() for c in columns), strict=True):
            variants = [(EPSILON,)] if word == NO_WORD else self.pronunciations[word]
            for index, (first, *rest) in enumerate(variants):
                state, arc_score = target, score
                if self.pronunciation_scores and word != NO_WORD:
                    arc_score += self.pronunciation_scores[word][index]
                for unit in reversed(rest):
                    state = suffixes.setdefault((unit, state), grammar.state_count + len(suffixes))
                arcs.append((source, state, first, word, arc_score))
        arcs += [(src, dst, unit, NO_WORD, 0.0) for (unit, dst), src in suffixes.items()]
        finals = {int(state): float(grammar.final_scores[state]) for state in grammar.final_states}
        return Fsa.from_arcs(arcs, finals)
