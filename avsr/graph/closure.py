"""The Kleene closure of a grammar, for segments that may contain any number of sentences."""

from dataclasses import replace

import numpy as np

from avsr.graph.compiler import GraphCompiler
from avsr.graph.fsa import SILENCE

RESTART_SCORE = -10.0  # added for each return to the start state


def apply_closure(compiler: GraphCompiler) -> GraphCompiler:
    """Return a compiler whose LG accepts zero or more sentences, separated by silence.

    If the silence unit has no states, there is no separator, and `compiler` is returned.
    """
    if not compiler.lexicon.unit_pdf_ids[SILENCE]:
        return compiler
    lg = compiler.lang.lg
    sources = lg.final_states.astype(np.int32)
    closure = replace(
        lg,
        sources=np.append(lg.sources, sources),
        targets=np.append(lg.targets, np.zeros_like(sources)),
        labels=np.append(lg.labels, np.full_like(sources, SILENCE)),
        words=np.append(lg.words, np.full_like(sources, SILENCE)),
        scores=np.append(lg.scores, lg.final_scores[sources] + np.float32(RESTART_SCORE)),
        final_scores=np.append(np.float32(0), lg.final_scores[1:]),
    )
    return replace(compiler, lang=replace(compiler.lang, lg=closure))
