"""Viterbi and forward-backward passes over every state of a graph, without pruning."""

import numba
import numpy as np

from avsr.base import Floats, Ints
from avsr.decoding.simd import compute_max, fill_lanes, load, store

LOG_ADD_CUTOFF = 20.0  # a log term this far below another does not change their sum
LOG_ZERO = np.float32(-np.inf)
IncomingArcs = tuple[Ints, Ints, Ints]  # a graph's incoming_offsets, sources and labels, unsigned


@numba.njit(cache=True)
def run_viterbi(forward: Floats, arcs: IncomingArcs, scores: Floats, arc_scores: Floats) -> None:
    """Fill (frames + 1, states) `forward` with the score of the best path into each state.

    `forward`, `scores` and `arc_scores` may each have a last axis of `LANE_COUNT` lanes.
    """
    offsets, sources, labels = arcs
    forward[0], forward[0, 0] = LOG_ZERO, 0
    for frame in range(len(scores)):
        previous, current, frame_scores = forward[frame], forward[frame + 1], scores[frame]
        for state in range(len(current)):
            best_score = fill_lanes(current, LOG_ZERO)
            for arc in range(offsets[state], offsets[state + 1]):
                score = load(previous, sources[arc]) + load(arc_scores, arc)
                best_score = compute_max(best_score, score + load(frame_scores, labels[arc]))
            store(current, state, best_score)


@numba.njit(cache=True)
def backtrace(
    forward: Floats, arcs: IncomingArcs, scores: Floats, arc_scores: Floats, final_states: Ints
) -> Ints:
    """Return the (lanes, frames) arcs of each lane's best path to its state in `final_states`."""
    offsets, sources, labels = arcs
    paths, states = np.zeros((len(final_states), len(scores)), np.int32), final_states.copy()
    for frame in range(len(scores) - 1, -1, -1):
        for lane, state in enumerate(states):
            best_score = LOG_ZERO
            for arc in range(offsets[state], offsets[state + 1]):
                score = forward[frame, sources[arc], lane] + arc_scores[arc, lane]
                score += scores[frame, labels[arc], lane]
                if score > best_score:
                    best_score, paths[lane, frame] = score, arc
            states[lane] = sources[paths[lane, frame]]
    return paths


@numba.njit(cache=True)
def compute_forward_scores(arcs: IncomingArcs, scores: Floats, arc_scores: Floats) -> Floats:
    """Return (frames + 1, states): the log of the sum over all paths into each state."""
    offsets, sources, labels = arcs
    forward = np.full((len(scores) + 1, len(offsets) - 1), -np.inf)
    forward[0, 0] = 0
    for frame, frame_scores in enumerate(scores):
        for state in range(forward.shape[1]):
            total = -np.inf
            for arc in range(offsets[state], offsets[state + 1]):
                score = forward[frame, sources[arc]] + arc_scores[arc] + frame_scores[labels[arc]]
                total, smaller = max(total, score), min(total, score)
                if smaller > total - LOG_ADD_CUTOFF:
                    total += np.log1p(np.exp(smaller - total))
            forward[frame + 1, state] = total
    return forward


@numba.njit(cache=True)
def compute_occupancies(
    arcs: IncomingArcs,
    scores: Floats,
    arc_scores: Floats,
    forward: Floats,
    final_posteriors: Floats,
) -> tuple[Floats, Floats]:
    """Return (frames, labels) posteriors and (arcs,) occupancies.

    Starting from (states,) `final_posteriors`, a state's posterior is divided among its incoming
    arcs in proportion to their terms in its forward score. This needs no backward scores, and
    skips improbable states.
    """
    offsets, sources, labels = arcs
    label_posteriors, arc_occupancies = np.zeros(scores.shape, np.float32), np.zeros(len(sources))
    current, previous = final_posteriors.copy(), np.zeros_like(final_posteriors)
    for frame in range(len(scores) - 1, -1, -1):
        for state in range(len(current)):
            if current[state] > np.exp(-LOG_ADD_CUTOFF):
                for arc in range(offsets[state], offsets[state + 1]):
                    score = (
                        forward[frame, sources[arc]] + arc_scores[arc] + scores[frame, labels[arc]]
                    )
                    posterior = current[state] * np.exp(score - forward[frame + 1, state])
                    previous[sources[arc]] += posterior
                    label_posteriors[frame, labels[arc]] += posterior
                    arc_occupancies[arc] += posterior
        current, previous = previous, current
        previous[:] = 0
    return label_posteriors, arc_occupancies


@numba.njit(cache=True)
def sum_weighted_scores(
    output: Floats, stream_scores: tuple[Floats, ...], pdf_ids: Ints, weights: Floats
) -> None:
    """Fill (frames, labels) `output` with the weighted sum of (frames, pdfs) `stream_scores`.

    `pdf_ids` is (streams, labels) and `weights` is (frames, streams). `output` and `weights` may
    have a last axis of `LANE_COUNT` lanes.
    """
    for frame in range(len(output)):
        row = output[frame]
        row[:] = 0
        for stream in range(len(stream_scores)):
            weight = load(weights[frame], stream)
            frame_scores, stream_pdf_ids = stream_scores[stream][frame], pdf_ids[stream]
            for label in range(len(row)):
                score = fill_lanes(row, frame_scores[stream_pdf_ids[label]])
                store(row, label, load(row, label) + weight * score)
