"""Small graphs, and the enumeration of all their paths as a reference for the engines."""

import numpy as np

from avsr.graph.fsa import DecodingGraph, Fsa


def make_graph(arcs, final_scores):
    """Make a graph from (source, target, label, word, score) `arcs`, with one pdf per label."""
    fsa = Fsa.from_arcs(sorted(arcs, key=lambda arc: arc[1]), final_scores)
    pdf_ids = np.arange(fsa.labels.max() + 1)[:, None]
    return DecodingGraph(**vars(fsa), pdf_ids=pdf_ids, transition_ids=np.arange(len(arcs)))


def make_random_graph(rng):
    """Make a cyclic graph with 4 states and 3 labels, whose arcs have no word, silence, 1 or 2."""
    cycle = [(state, (state + 1) % 4) for state in range(4)] + [(3, 3)]
    state_pairs = cycle + rng.integers(4, size=(4, 2)).tolist()
    arcs = [(*pair, rng.integers(3), rng.integers(-1, 3), rng.normal()) for pair in state_pairs]
    return make_graph(arcs, {3: rng.normal(), 1: rng.normal()})


def enumerate_paths(graph, scores, lm_scale=1.0, penalty=0.0):
    """Map the arcs of every complete path to its score."""
    graph_scores = lm_scale * graph.scores.astype(float) - penalty * (graph.words > 0)
    prefixes = [((), 0, 0.0)]
    for frame_scores in scores:
        arc_scores = graph_scores + frame_scores[graph.labels]
        prefixes = [
            ((*arcs, arc), graph.targets[arc], score + arc_scores[arc])
            for arcs, state, score in prefixes
            for arc in np.flatnonzero(graph.sources == state)
        ]
    paths = {arcs: score + lm_scale * graph.final_scores[state] for arcs, state, score in prefixes}
    return {arcs: score for arcs, score in paths.items() if np.isfinite(score)}
