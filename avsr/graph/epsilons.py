"""Epsilon removal, for arcs such as an n-gram's back-off arcs.

The standard algorithm copies every arc that follows an epsilon, which for back-off copies the
vocabulary for each history. Copying the arcs that precede it keeps the size linear.
"""

from dataclasses import replace

import numpy as np

from avsr.base import Ints, concat_ranges
from avsr.graph.fsa import DecodingGraph, Fsa


def remove_epsilons(graph: DecodingGraph, lg: Fsa, epsilon_arcs: Ints) -> DecodingGraph:
    """Return an epsilon-free equivalent of `graph` plus the arcs `epsilon_arcs` of `lg`.

    The epsilon arcs must be acyclic, and a path of them must output at most one word.
    """
    epsilon_arcs = epsilon_arcs[np.argsort(lg.sources[epsilon_arcs], kind="stable")]
    offsets = np.searchsorted(lg.sources[epsilon_arcs], np.arange(graph.state_count + 1))
    graph = _remove_initial_epsilons(graph, lg, epsilon_arcs)
    is_live = np.isfinite(graph.final_scores)  # final, or has an outgoing non-epsilon arc
    is_live[graph.sources] = True

    # Iteration n extends the arcs of `graph` by n epsilons.
    arcs, blocks = np.arange(len(graph.sources)), []
    targets, words, scores = graph.targets, graph.words, graph.scores
    while len(arcs):
        blocks.append([column[is_live[targets]] for column in (arcs, targets, words, scores)])
        counts = np.diff(offsets)[targets] * (targets > 0)
        next_epsilons = epsilon_arcs[concat_ranges(offsets[targets], counts)]
        arcs, targets = arcs.repeat(counts), lg.targets[next_epsilons]
        words = np.maximum(words.repeat(counts), lg.words[next_epsilons])
        scores = scores.repeat(counts) + lg.scores[next_epsilons]
    arcs, targets, words, scores = map(np.concatenate, zip(*blocks, strict=True))
    return replace(graph.select_arcs(arcs), targets=targets, words=words, scores=scores)


def _remove_initial_epsilons(graph: DecodingGraph, lg: Fsa, epsilon_arcs: Ints) -> DecodingGraph:
    """Copy the arcs of the start state's epsilon closure to it, since no arc precedes it."""
    closure = [(0, np.float32(0))]
    for state, score in closure:  # breadth-first: the loop appends to `closure`
        outgoing = epsilon_arcs[lg.sources[epsilon_arcs] == state]
        closure += zip(lg.targets[outgoing], score + lg.scores[outgoing], strict=True)
    copies = [np.flatnonzero(graph.sources == state) for state, _ in closure[1:]]
    arc_count, final_scores = len(graph.sources), graph.final_scores.copy()
    final_scores[0] = max(score + final_scores[state] for state, score in closure)
    graph = graph.select_arcs(np.concatenate([np.arange(arc_count), *copies]))
    graph.sources[arc_count:] = 0
    graph.scores[arc_count:] += np.repeat([s for _, s in closure[1:]], list(map(len, copies)))
    return replace(graph, final_scores=final_scores)
