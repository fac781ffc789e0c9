"""The backward pass that finds a lattice's arcs from Viterbi forward scores, on numba.

As in Kaldi's lattice decoder, the extra cost of a state or an arc is the best path's score minus
that of the best path through it. It is accumulated from local score differences, so it is exactly
0 on the best path, whatever the rounding error of the forward scores.
"""

from typing import NamedTuple

import numba
import numpy as np

from avsr.base import Floats, Ints
from avsr.decoding.state_lattice import MAX_STATES_PER_FRAME, SCORE_TOLERANCE
from avsr.graph.fsa import SILENCE, DecodingGraph

HISTOGRAM_BINS = 1024
INITIAL_ARCS_PER_STATE = 4


class ForwardScores(NamedTuple):
    """Viterbi scores, up to a constant for each frame. Those of the last include final scores."""

    offsets: Ints  # (frames + 2,) the entries after t frames are offsets[t] to offsets[t + 1]
    states: Ints  # (entries,), or empty if every frame has an entry for every state
    scores: Floats  # (entries,)


def find_arcs_within_beam(
    graph: DecodingGraph,
    scores: Floats,
    lm_scale: float,
    penalty: float,
    forward: ForwardScores,
    beam: float,
) -> tuple[Ints, Ints]:
    """Return the frames and arcs with extra cost <= `beam`, narrowing it to bound the memory."""
    columns = graph.incoming_offsets, graph.sources, graph.labels, graph.words, graph.scores
    inputs = columns, np.ascontiguousarray(scores, np.float32), float(lm_scale), float(penalty)
    max_states = MAX_STATES_PER_FRAME * len(scores)
    capacity = INITIAL_ARCS_PER_STATE * max_states
    beam += SCORE_TOLERANCE
    while True:
        output, histogram = np.empty((2, capacity), np.int32), np.zeros(HISTOGRAM_BINS + 1, int)
        arc_count = _collect_arcs(*inputs, *forward, beam, output, histogram)
        if arc_count <= capacity:
            return output[0, :arc_count], output[1, :arc_count]
        last_bin = int(np.searchsorted(histogram.cumsum(), max_states))
        beam = min(beam, beam * (last_bin + 1) / HISTOGRAM_BINS + 2 * SCORE_TOLERANCE)
        capacity *= 2


@numba.njit(cache=True)
def _collect_arcs(
    graph: tuple[Ints, Ints, Ints, Ints, Floats],
    scores: Floats,
    lm_scale: float,
    penalty: float,
    offsets: Ints,
    states: Ints,
    forward_scores: Floats,
    beam: float,
    output: Ints,
    histogram: Ints,
) -> int:
    """Count the arcs within `beam`, and write those that fit to (2, capacity) `output`.

    `histogram` counts the states by extra cost, in equal bins from 0 to `beam`.
    """
    arc_offsets, sources, labels, words, arc_scores = graph
    state_count, arc_count = len(arc_offsets) - 1, 0
    scattered_scores = np.full(state_count, -np.inf, np.float32)
    incoming_scores = np.empty(len(sources))  # of one state's arcs
    extra_costs, source_costs = np.full(state_count, np.inf), np.full(state_count, np.inf)
    active, next_active = np.empty(state_count, np.int32), np.empty(state_count, np.int32)

    active_count, best_score = 0, forward_scores[offsets[-2] :].max()
    for entry in range(offsets[-2], offsets[-1]):
        if best_score - forward_scores[entry] <= beam:
            state = states[entry] if len(states) else entry - offsets[-2]
            active[active_count], extra_costs[state] = state, best_score - forward_scores[entry]
            active_count += 1

    for frame in range(len(scores) - 1, -1, -1):
        start, end, next_count = offsets[frame], offsets[frame + 1], 0
        source_scores = scattered_scores if len(states) else forward_scores[start:end]
        for entry in range(start, end if len(states) else start):
            scattered_scores[states[entry]] = forward_scores[entry]
        for state in active[:active_count]:
            histogram[int(extra_costs[state] / beam * HISTOGRAM_BINS)] += 1
            first_arc, best_incoming = arc_offsets[state], -np.inf
            for arc in range(first_arc, arc_offsets[state + 1]):
                score = lm_scale * arc_scores[arc] - penalty * (words[arc] > SILENCE)
                score = score + source_scores[sources[arc]] + scores[frame, labels[arc]]
                incoming_scores[arc - first_arc], best_incoming = score, max(best_incoming, score)
            for arc in range(first_arc, arc_offsets[state + 1]):
                cost = extra_costs[state] + (best_incoming - incoming_scores[arc - first_arc])
                if cost <= beam:
                    if arc_count < output.shape[1]:
                        output[0, arc_count], output[1, arc_count] = frame, arc
                    arc_count += 1
                    if source_costs[sources[arc]] == np.inf:
                        next_active[next_count] = sources[arc]
                        next_count += 1
                    source_costs[sources[arc]] = min(source_costs[sources[arc]], cost)
            extra_costs[state] = np.inf
        for state in states[start:end]:
            scattered_scores[state] = -np.inf
        extra_costs, source_costs = source_costs, extra_costs
        active, next_active, active_count = next_active, active, next_count
    return arc_count
