"""Composition of a decoding graph with a deterministic acceptor of word sequences."""

from dataclasses import dataclass, replace

import numba
import numpy as np

from avsr.base import Bools, Floats, Ints
from avsr.decoding.lattice import compute_backward_scores
from avsr.graph.fsa import SILENCE, DecodingGraph, Fsa

IndexPair = tuple[int | np.int64, int | np.int64]


@dataclass(frozen=True, eq=False)
class ConstrainedGraph:
    """The paths of a graph whose words an acceptor accepts, with the two scores kept separate."""

    graph: DecodingGraph
    arc_map: Ints  # (arcs,) the arc of the original graph that each arc copies
    # The acceptor's scores, pushed so that its best sentence scores 0.
    first_pass_scores: Floats  # (arcs,)
    first_pass_final_scores: Floats  # (states,) 0 where a state is not final

    @classmethod
    def compose(cls, graph: DecodingGraph, acceptor: Fsa) -> "ConstrainedGraph":
        """Compose with an acyclic, deterministic `acceptor` of sentences that `graph` has."""
        # Without this filter, each acceptor state would expand the whole lexicon tree.
        is_usable = (graph.words <= SILENCE) | np.isin(graph.words, acceptor.words)
        is_final = np.isfinite(graph.final_scores)
        is_useful = _mark_coaccessible(graph.incoming_offsets, graph.sources, is_usable, is_final)
        offsets, arc_order, _ = graph.outgoing_arcs
        state_pairs, arcs = _expand_state_pairs(
            (offsets, arc_order, graph.targets, graph.words),
            (acceptor.sources, acceptor.targets, acceptor.words),
            is_useful,
        )
        graph_states, acceptor_states = state_pairs.T
        arcs = arcs[np.argsort(arcs[:, 1], kind="stable")]

        is_final = is_final[graph_states] & np.isfinite(acceptor.final_scores)[acceptor_states]
        offsets = np.searchsorted(arcs[:, 1], np.arange(len(state_pairs) + 1)).astype(np.int32)
        sources = arcs[:, 0].astype(np.int32)
        is_useful = _mark_coaccessible(offsets, sources, np.ones(len(arcs), bool), is_final)
        sources, targets, arc_map, acceptor_arcs = arcs[is_useful[arcs[:, 1]]].T
        state_ids = is_useful.cumsum(dtype=np.int32) - 1
        (graph_states, acceptor_states), is_final = state_pairs[is_useful].T, is_final[is_useful]

        boundaries = graph.is_word_boundary
        composed = replace(
            graph.select_arcs(arc_map),
            sources=state_ids[sources],
            targets=state_ids[targets],
            final_scores=np.where(is_final, graph.final_scores[graph_states], -np.inf),
            is_word_boundary=None if boundaries is None else boundaries[graph_states],
        )
        backward = compute_backward_scores(acceptor)
        pushed = acceptor.scores + backward[acceptor.targets] - backward[acceptor.sources]
        scores = np.append(pushed, 0)[acceptor_arcs]  # an arc with no word has the index -1
        final_scores = np.where(is_final, (acceptor.final_scores - backward)[acceptor_states], 0)
        return cls(composed, arc_map, scores.astype(np.float32), final_scores.astype(np.float32))

    def interpolate_scores(self, lm_scale: float, weight: float) -> DecodingGraph:
        """Score the graph as weight * lm_scale * graph + (1 - weight) * first pass."""
        graph_weight, first_pass_weight = np.float32(weight * lm_scale), np.float32(1 - weight)
        return replace(
            self.graph,
            scores=graph_weight * self.graph.scores + first_pass_weight * self.first_pass_scores,
            final_scores=graph_weight * self.graph.final_scores
            + first_pass_weight * self.first_pass_final_scores,
        )


@numba.njit(cache=True)
def _mark_coaccessible(offsets: Ints, sources: Ints, is_usable: Bools, is_final: Bools) -> Bools:
    """Mark the states with a path of usable arcs to a final state. Arcs are sorted by target."""
    is_coaccessible = is_final.copy()
    stack = [state for state in range(len(is_final)) if is_final[state]]
    while stack:
        state = stack.pop()
        for arc in range(offsets[state], offsets[state + 1]):
            if is_usable[arc] and not is_coaccessible[sources[arc]]:
                is_coaccessible[sources[arc]] = True
                stack.append(sources[arc])
    return is_coaccessible


@numba.njit(cache=True)
def _expand_state_pairs(
    graph: tuple[Ints, Ints, Ints, Ints], acceptor: tuple[Ints, Ints, Ints], is_useful: Bools
) -> tuple[Ints, Ints]:
    """Return the accessible part of the composition, using only graph states that `is_useful`.

    Each state is a row (graph state, acceptor state). Each arc is a row (source, target, graph
    arc, acceptor arc or -1).
    """
    offsets, arc_order, targets, words = graph
    acceptor_sources, acceptor_targets, acceptor_words = acceptor
    acceptor_arcs: dict[IndexPair, int] = {}
    for arc in range(len(acceptor_words)):
        acceptor_arcs[np.int64(acceptor_sources[arc]), np.int64(acceptor_words[arc])] = arc
    state_pairs: list[IndexPair] = [(0, 0)]
    state_ids, arcs, source = {state_pairs[0]: 0}, [], 0
    while source < len(state_pairs):
        graph_state, acceptor_state = state_pairs[source]
        for arc in arc_order[offsets[graph_state] : offsets[graph_state + 1]]:
            if not is_useful[targets[arc]]:
                continue
            acceptor_arc, acceptor_target = -1, acceptor_state
            if words[arc] > SILENCE:
                key = acceptor_state, np.int64(words[arc])
                if key not in acceptor_arcs:
                    continue
                acceptor_arc = acceptor_arcs[key]
                acceptor_target = acceptor_targets[acceptor_arc]
            pair = np.int64(targets[arc]), acceptor_target
            if pair not in state_ids:
                state_ids[pair] = len(state_pairs)
                state_pairs.append(pair)
            arcs.append((source, state_ids[pair], np.int64(arc), acceptor_arc))
        source += 1
    return np.array(state_pairs), np.array(arcs)
