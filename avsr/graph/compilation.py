"""Composing a lexicon L with a grammar G. A large LG is also determinized."""

from dataclasses import replace

import numpy as np

from avsr.base import UserError
from avsr.graph.fsa import EPSILON, NO_WORD, SILENCE, Fsa
from avsr.graph.lexicon import Lexicon
from avsr.graph.openfst import determinize

# LG is determinized if G exceeds either threshold.
DETERMINIZE_ARC_THRESHOLD, DETERMINIZE_WORD_THRESHOLD = 5000, 300
MAX_GRAMMAR_ARCS = 1_500_000


def compile_lg(lexicon: Lexicon, grammar: Fsa) -> Fsa:
    check_arc_limit(arc_count := len(grammar.sources))
    if arc_count <= DETERMINIZE_ARC_THRESHOLD and len(lexicon.words) <= DETERMINIZE_WORD_THRESHOLD:
        return lexicon.compose_with_grammar(grammar)
    return determinize_lg(lexicon, grammar)


def check_arc_limit(arc_count: int) -> None:
    if arc_count > MAX_GRAMMAR_ARCS:
        raise UserError(
            f"The grammar has more than {MAX_GRAMMAR_ARCS:,} arcs, which is the limit: make it "
            "smaller. For an n-gram, lower `order` or raise `least_count`."
        )


def determinize_lg(lexicon: Lexicon, grammar: Fsa) -> Fsa:
    """Compose and determinize, so that words share prefixes and are output after their last unit.

    Determinization also moves scores towards the start, which gives pruning LM look-ahead. Word
    boundaries are preserved by auxiliary labels, with U units: U + unit for a word's first unit,
    and 2U + word id after its last unit. 2U itself encodes an epsilon.
    """
    unit_count = len(lexicon.units)
    word_offset = 2 * unit_count
    encoded = tuple(
        tuple((unit_count + first, *rest, word_offset + word_id) for first, *rest in variants)
        for word_id, variants in enumerate(lexicon.pronunciations)
    )
    lg = replace(lexicon, pronunciations=encoded).compose_with_grammar(grammar)
    lg = determinize(replace(lg, labels=np.where(lg.labels == EPSILON, word_offset, lg.labels)))
    is_word_boundary = np.zeros(lg.state_count, bool)
    is_word_boundary[lg.sources[(lg.labels == SILENCE) | (lg.labels // unit_count == 1)]] = True
    words = np.where(lg.labels > word_offset, lg.labels - word_offset, NO_WORD)
    words[lg.labels == SILENCE] = SILENCE
    labels = np.where(lg.labels < word_offset, lg.labels % unit_count, EPSILON)
    return replace(lg, labels=labels, words=words, is_word_boundary=is_word_boundary)
