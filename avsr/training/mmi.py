"""Lattice-free MMI (Povey et al., 2016), with the decoding graph as the denominator."""

from collections.abc import Sequence

import numpy as np

from avsr.base import Floats
from avsr.decoding import Engine
from avsr.graph import GraphCompiler


def compute_lfmmi_objective(
    graph_compiler: GraphCompiler, words: Sequence[str], scores: Floats, engine: Engine
) -> tuple[float, Floats] | None:
    """Return the objective and its gradient with respect to (frames, pdfs) `scores`.

    The objective is the total log score of the alignments of `words` minus that of all paths of the
    decoding graph. Its gradient is the numerator minus the denominator posteriors. Return None if
    there are too few frames for `words`.
    """
    objective, gradient = 0.0, np.zeros_like(scores)
    numerator = graph_compiler.compile_training_graph(words)
    for sign, graph in (1, numerator), (-1, graph_compiler.decoding_graph):
        pdf_ids = graph.pdf_ids[:, 0]
        if (posteriors := engine.compute_posteriors(graph, scores[:, pdf_ids])) is None:
            return None
        objective += sign * posteriors.total_score
        gradient[:, pdf_ids] += sign * posteriors.label_posteriors
    return objective, gradient
