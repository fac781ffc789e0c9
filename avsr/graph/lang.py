"""The lexicon, LG and decision tree of a recognizer: the equivalent of Kaldi's `lang` directory."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from avsr.base import UserError, check_ranges, format_list, is_valid_index_array, read_config
from avsr.corpus.letter_case import to_lowercase
from avsr.graph.clustering import StateTyingConfig
from avsr.graph.compilation import compile_lg
from avsr.graph.fsa import SILENCE, Fsa
from avsr.graph.grammar import Grammar, Transcripts, WordLoopGrammar, build_slot_fsa, collect_words
from avsr.graph.lexicon import Lexicon
from avsr.graph.pronunciations import (
    PronouncingDictionary,
    Variants,
    read_cmudict,
    read_pronunciations,
    split_graphemes,
)
from avsr.graph.tree import PhoneticDecisionTree
from avsr.graph.units import MAX_STATES, Units, WholeWords
from avsr.graph.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Lang:
    type_tag: ClassVar[str] = "lang"

    lexicon: Lexicon
    lg: Fsa  # the lexicon composed with the grammar
    tree: PhoneticDecisionTree | None = None  # None for context-independent units

    def __post_init__(self) -> None:
        for name, symbols in ("labels", self.lexicon.units), ("words", self.lexicon.words):
            # EPSILON and NO_WORD are -1.
            if not is_valid_index_array(getattr(self.lg, name) + 1, len(symbols) + 1):
                raise ValueError(f"lg.{name} must be in [-1, {len(symbols)}).")

    def compile_transcript(self, words: Sequence[str]) -> Fsa:
        """Compose the lexicon with the linear acceptor of `words`."""
        grammar = build_slot_fsa([[word_id] for word_id in self.lexicon.get_word_ids(words)])
        return self.lexicon.compose_with_grammar(grammar)


@dataclass(frozen=True)
class LangConfig:
    """`conf/lang.yaml`. Without `lexicon` or `cmudict`, a word's graphemes are its phones."""

    lexicon: Path | None = None
    units: Units = WholeWords()
    grammar: Grammar = WordLoopGrammar()
    silence_states: int = 3
    cmudict: bool = False  # look up the words that `lexicon` lacks
    tying: StateTyingConfig = StateTyingConfig()

    def __post_init__(self) -> None:
        check_ranges(self, silence_states=f"[0, {MAX_STATES}]")

    @property
    def files(self) -> list[Path]:
        return [*_get_path_fields(self).values(), *_get_path_fields(self.grammar).values()]

    def build_lang(self, transcripts: Transcripts) -> Lang:
        lexicon = self.build_untied_lexicon(transcripts)
        _warn_of_untrained_units(lexicon, transcripts)
        return self.compile_lang(lexicon, transcripts)

    def compile_lang(
        self, lexicon: Lexicon, transcripts: Transcripts, tree: PhoneticDecisionTree | None = None
    ) -> Lang:
        """Compose `grammar` with `lexicon`, which is tied by `tree`, or untied if that is None."""
        grammar = self.grammar.build_fsa(lexicon.word_ids, list(map(lexicon.tokenize, transcripts)))
        return Lang(lexicon, compile_lg(lexicon, grammar), tree)

    def build_untied_lexicon(
        self, transcripts: Transcripts, model_words: Iterable[str] = ()
    ) -> Lexicon:
        """Build the lexicon of the words of `transcripts` and of `grammar`.

        Text is tokenized into `model_words`, the words of a trained model, where that is possible.
        """
        dictionary = self._read_dictionary()
        words = sorted(collect_words([*transcripts, tuple(model_words)]))
        if dictionary:
            words = list(filter(dictionary.lookup_word, words))
            words += dictionary.get_other_words(words)
        known_words = Vocabulary(words)
        tokenized = list(map(known_words.tokenize, transcripts))
        grammar_words = self.grammar.get_vocabulary(tokenized, known_words)
        pronunciations = self._lookup_pronunciations(dictionary, tokenized, grammar_words)
        # A word of the grammar may replace several characters of a transcript.
        tokenize = Vocabulary(pronunciations).tokenize
        word_counts = Counter(chain.from_iterable(map(tokenize, transcripts)))
        phones = {
            word: list(variants)
            for word, variants in pronunciations.items()
            if word in word_counts or word in grammar_words
        }
        if not phones:
            raise UserError("The training transcripts have no words.")
        lexicon = self.units.build_lexicon(phones, word_counts, self.silence_states)
        return _add_pronunciation_scores(lexicon, pronunciations)

    def _read_dictionary(self) -> PronouncingDictionary | None:
        entries = read_pronunciations(self.lexicon) if self.lexicon else {}
        if self.cmudict:
            overridden = set(map(to_lowercase, entries))
            entries |= {
                w: variants for w, variants in read_cmudict().items() if w not in overridden
            }
        return PronouncingDictionary(entries) if self.lexicon or self.cmudict else None

    def _lookup_pronunciations(
        self,
        dictionary: PronouncingDictionary | None,
        transcripts: Transcripts,
        grammar_words: set[str],
    ) -> dict[str, Variants]:
        word_counts = Counter(chain.from_iterable(transcripts))
        words = sorted(word_counts.keys() | grammar_words)
        if dictionary is None:
            return {word: {split_graphemes(word): 1.0} for word in words}
        pronunciations = {w: variants for w in words if (variants := dictionary.lookup_word(w))}
        missing = [word for word in words if word not in pronunciations]
        if required := [
            f"{word} ({word_counts[word]})"
            for word in missing
            if word_counts[word] or self.grammar.needs_all_pronunciations
        ]:
            path = self.lexicon or "a `lexicon` file, as CMUdict lacks them"
            raise UserError(
                f"Add these words, shown with their counts, to {path}: {', '.join(required)}."
            )
        if missing:
            log.warning(
                "Dropped from the grammar, with no pronunciation: %s.", format_list(missing)
            )
        return pronunciations


def read_lang_config(path: Path) -> LangConfig:
    """Read a YAML file, and resolve its relative paths against its directory."""
    config = _resolve_paths(read_config(LangConfig, path), path.parent)
    return replace(config, grammar=_resolve_paths(config.grammar, path.parent))


def _get_path_fields(config: object) -> dict[str, Path]:
    return {name: value for name, value in vars(config).items() if isinstance(value, Path)}


def _resolve_paths(config: Any, directory: Path) -> Any:
    return replace(config, **{name: directory / p for name, p in _get_path_fields(config).items()})


def _add_pronunciation_scores(lexicon: Lexicon, pronunciations: Mapping[str, Variants]) -> Lexicon:
    """Score each variant relative to the word's most probable, unless the units merged variants."""
    scores = []
    for word, unit_sequences in zip(lexicon.words, lexicon.pronunciations, strict=True):
        probs = list(pronunciations.get(word, {}).values())
        if len(probs) != len(unit_sequences):
            probs = [1.0] * len(unit_sequences)
        scores.append(tuple(math.log(prob / max(probs)) for prob in probs))
    return replace(lexicon, pronunciation_scores=tuple(scores) if any(map(any, scores)) else ())


def _warn_of_untrained_units(lexicon: Lexicon, transcripts: Transcripts) -> None:
    word_ids = {SILENCE} | {i for words in transcripts for i in lexicon.get_word_ids(words)}
    trained = {unit for w in word_ids for variant in lexicon.pronunciations[w] for unit in variant}
    untrained = [name for unit, name in enumerate(lexicon.units) if unit not in trained]
    if untrained and transcripts:
        log.warning(
            "No training word has these units, so they stay untrained: %s.", format_list(untrained)
        )
