"""Modeling units: whether an HMM represents a word, a phone, a grapheme or a viseme."""

import logging
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass

from avsr.base import Registrable, UserError, check_ranges, format_list
from avsr.graph.lexicon import Lexicon
from avsr.graph.pronunciations import PronunciationDict, deduplicate, split_graphemes, strip_stress

# Viseme classes of ARPAbet phones: consonants by place of articulation, vowels by lip shape.
VISEMES = (
    "P B M", "F V", "TH DH", "T D N", "S Z", "SH ZH CH JH", "L R Y", "K G NG W",
    "AA AO AH AW ER OY HH", "UW UH OW", "AE EH EY AY", "IY IH AX",
)  # fmt: skip
MAX_STATES = 100  # per unit

log = logging.getLogger(__name__)


class Units(Registrable):
    @abstractmethod
    def build_lexicon(
        self, pronunciations: PronunciationDict, word_counts: Counter[str], silence_states: int
    ) -> Lexicon:
        """Build an untied lexicon. `word_counts` is from the training transcripts."""


@dataclass(frozen=True)
class WholeWords(Units, name="words"):
    """One HMM per word, with `states` states if it is set, else `states_per_phone` per phone."""

    states_per_phone: int = 3
    states: int | None = None
    fewest_states: int = 1

    def __post_init__(self) -> None:
        check_ranges(
            self,
            states_per_phone=f"[1, {MAX_STATES}]",
            fewest_states=f"[1, {MAX_STATES}]",
            states=f"[1, {MAX_STATES}]",
        )

    def build_lexicon(
        self, pronunciations: PronunciationDict, word_counts: Counter[str], silence_states: int
    ) -> Lexicon:
        state_counts = {
            word: self.states or max(self.states_per_phone * len(variants[0]), self.fewest_states)
            for word, variants in pronunciations.items()
        }
        word_units = {word: [(word,)] for word in pronunciations}
        return Lexicon.from_pronunciations(word_units, state_counts, silence_states)


@dataclass(frozen=True)
class Phones(Units, name="phones"):
    """One HMM of `states` states per phone."""

    states: int = 3

    def __post_init__(self) -> None:
        check_ranges(self, states=f"[1, {MAX_STATES}]")

    def map_units(self, pronunciations: PronunciationDict) -> PronunciationDict:
        """Convert phone sequences to sequences of this class's units."""
        return pronunciations

    def build_lexicon(
        self, pronunciations: PronunciationDict, word_counts: Counter[str], silence_states: int
    ) -> Lexicon:
        pronunciations = self.map_units(pronunciations)
        state_counts = dict.fromkeys(sorted(_collect_units(pronunciations)), self.states)
        return Lexicon.from_pronunciations(pronunciations, state_counts, silence_states)


@dataclass(frozen=True)
class Graphemes(Phones, name="letters"):
    """One HMM per grapheme, in any script."""

    def map_units(self, pronunciations: PronunciationDict) -> PronunciationDict:
        return {word: [split_graphemes(word)] for word in pronunciations}


@dataclass(frozen=True)
class Visemes(Phones, name="visemes"):
    """One HMM for each of the space-separated phone `classes`, named after its first phone."""

    classes: tuple[str, ...] = VISEMES

    def map_units(self, pronunciations: PronunciationDict) -> PronunciationDict:
        classes = [strip_stress(phones.split()) for phones in self.classes]
        visemes = {phone: phones[0] for phones in classes for phone in phones}
        if unknown := sorted(set(strip_stress(_collect_units(pronunciations))) - visemes.keys()):
            raise UserError(
                f"No viseme has the phones {format_list(unknown)}: use an ARPAbet lexicon, "
                "or add them to the visemes' `classes`."
            )
        return {
            word: deduplicate(tuple(visemes[phone] for phone in strip_stress(v)) for v in variants)
            for word, variants in pronunciations.items()
        }


@dataclass(frozen=True)
class SingleSpeechUnit(Phones, name="speech"):
    """One HMM shared by all words, for text-independent models."""

    states: int = 1

    def map_units(self, pronunciations: PronunciationDict) -> PronunciationDict:
        return {word: [("speech",)] for word in pronunciations}


@dataclass(frozen=True)
class AutoUnits(Units, name="auto"):
    """Words if each has a training count >= `examples`; else phones (graphemes if no lexicon)."""

    examples: int = 10

    def build_lexicon(
        self, pronunciations: PronunciationDict, word_counts: Counter[str], silence_states: int
    ) -> Lexicon:
        if rare_count := sum(word_counts[word] < self.examples for word in pronunciations):
            log.info("%d words have < %d examples: using subword HMMs.", rare_count, self.examples)
            return Phones().build_lexicon(pronunciations, word_counts, silence_states)
        log.info("Every word has >= %d examples: using whole-word HMMs.", self.examples)
        return WholeWords(fewest_states=6).build_lexicon(
            pronunciations, word_counts, silence_states
        )


def _collect_units(pronunciations: PronunciationDict) -> set[str]:
    return {unit for variants in pronunciations.values() for v in variants for unit in v}
