"""Single-stream graphs that are less constrained than a grammar, for measuring how scores fit."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from avsr.graph.fsa import NO_WORD, SILENCE, DecodingGraph, Fsa
from avsr.graph.lang import Lang
from avsr.graph.topology import Topology


def build_unit_loop(unit_pdf_ids: tuple[tuple[int, ...], ...]) -> Fsa:
    """Return an acceptor of every sequence of units."""
    units = [unit for unit, pdf_ids in enumerate(unit_pdf_ids) if pdf_ids]
    return Fsa.from_arcs([(0, 0, unit, NO_WORD, -np.log(len(units))) for unit in units], {0: 0.0})


@lru_cache(maxsize=8)
def compile_unit_loop(unit_pdf_ids: tuple[tuple[int, ...], ...]) -> DecodingGraph:
    """Compile the unit loop with untrained transitions, so that it depends on no one system."""
    return Topology.from_units(unit_pdf_ids).compile_graph(build_unit_loop(unit_pdf_ids))


def allow_fragments(lang: Lang) -> Lang:
    """Return a language of any parts of the sentences of `lang`, separated by silence."""
    if not lang.lexicon.unit_pdf_ids[SILENCE]:
        return lang
    lg = lang.lg
    word_starts = lg.sources[lg.is_word_start(np.arange(len(lg.sources)))]
    boundaries = np.setdiff1d(np.append(word_starts, lg.final_states), [0]).astype(np.int32)
    starts, silences = np.zeros_like(boundaries), np.full(2 * len(boundaries), SILENCE, np.int32)
    final_scores = lg.final_scores.copy()
    final_scores[boundaries] = final_scores[0] = 0
    fragments = replace(
        lg,
        sources=np.concatenate([lg.sources, starts, boundaries]),
        targets=np.concatenate([lg.targets, boundaries, starts]),
        labels=np.append(lg.labels, silences),
        words=np.append(lg.words, silences),
        scores=np.append(lg.scores, np.zeros(len(silences), np.float32)),
        final_scores=final_scores,
    )
    return replace(lang, lg=fragments)
