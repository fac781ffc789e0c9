"""Viterbi beam search, whose cost depends on the beam and not on the size of the graph."""

from dataclasses import dataclass

import numba
import numpy as np

from avsr.base import Floats, Ints
from avsr.decoding.pruning import BeamOptions
from avsr.graph.fsa import SILENCE, DecodingGraph

BEAM_DELTA = 5.0  # added to the adaptive beam, because it is estimated from the previous frame


@dataclass(frozen=True, eq=False)
class TokenHistory:
    """The tokens that survived pruning. A token is a state after some number of frames.

    Token 0 is the start state. The tokens after t frames are `offsets[t]` to `offsets[t + 1]`,
    with the best one first.
    """

    offsets: Ints  # (frames + 2,)
    back_pointers: Ints  # (tokens, 2) the incoming arc, in source order, and the previous token
    scores: Floats  # (tokens,) relative to the frame's best; the last frame's include final scores

    def backtrace(self, graph: DecodingGraph) -> Ints:
        """Return the arc at each frame of the best path."""
        return graph.outgoing_arcs[1][_backtrace(self.back_pointers, self.offsets)]

    def get_states(self, graph: DecodingGraph) -> Ints:
        states = graph.outgoing_arcs[2].targets[self.back_pointers[:, 0]]
        states[0] = 0
        return states


def run_beam_search(
    graph: DecodingGraph,
    scores: Floats,
    lm_scale: float,
    penalty: float,
    options: BeamOptions,
    keep_scores: bool = False,
) -> TokenHistory | None:
    """Search with each retry beam until one leaves a complete path.

    Token scores are stored only with `keep_scores`, because only a lattice needs them.
    """
    offsets, _, arcs = graph.outgoing_arcs
    columns = offsets, arcs.targets, arcs.labels, arcs.words, arcs.scores, graph.final_scores
    inputs = columns, np.ascontiguousarray(scores, np.float32), float(lm_scale), float(penalty)
    for beam, max_active in options.iter_retry_beams(len(scores), lm_scale):
        max_active = min(max_active, graph.state_count)
        history = TokenHistory(*_search(*inputs, beam, max_active, keep_scores))
        if history.offsets[-1]:
            return history
    return None


@numba.njit(cache=True)
def _search(
    graph: tuple[Ints, Ints, Ints, Ints, Floats, Floats],
    scores: Floats,
    lm_scale: float,
    penalty: float,
    beam: float,
    max_active: int,
    keep_scores: bool,
) -> tuple[Ints, Ints, Floats]:
    """Return the fields of a `TokenHistory`. The last offset is 0 if no path is complete."""
    arc_offsets, targets, labels, words, arc_scores, final_scores = graph
    offsets = np.zeros(len(scores) + 2, np.int64)
    back_pointers = np.empty((1 + len(scores) * max_active, 2), np.int32)
    token_scores = np.empty(len(back_pointers) if keep_scores else 1, np.float32)
    offsets[1], back_pointers[0], token_scores[0] = 1, 0, 0
    # The next frame's tokens before pruning, and the index of the one at each state.
    new_pointers = np.empty((len(final_scores), 2), np.int32)
    new_scores = np.empty(len(final_scores))
    new_indices = np.full(len(final_scores), -1, np.int32)
    active_states, active_scores, adaptive_beam = np.zeros(1, np.int32), np.zeros(1), beam
    for frame, frame_scores in enumerate(scores):
        is_last_frame, first_token = frame == len(scores) - 1, offsets[frame]
        count, cutoff = 0, -np.inf
        for token, state in enumerate(active_states):
            for arc in range(arc_offsets[state], arc_offsets[state + 1]):
                score = active_scores[token] + lm_scale * arc_scores[arc]
                score = score + frame_scores[labels[arc]] - penalty * (words[arc] > SILENCE)
                if is_last_frame:
                    score += lm_scale * final_scores[targets[arc]]
                if score <= cutoff:
                    continue
                cutoff = max(cutoff, score - adaptive_beam)
                index = new_indices[targets[arc]]
                if index < 0:
                    index = new_indices[targets[arc]] = count
                    count += 1
                elif score <= new_scores[index]:
                    continue
                new_scores[index] = score
                new_pointers[index, 0], new_pointers[index, 1] = arc, first_token + token
        if count == 0:
            break
        new_indices[targets[new_pointers[:count, 0]]] = -1
        survivors, adaptive_beam = _prune_tokens(new_scores[:count], beam, max_active)
        active_states, active_scores = targets[new_pointers[survivors, 0]], new_scores[survivors]
        offsets[frame + 2] = offsets[frame + 1] + len(survivors)
        for token, index in enumerate(survivors, offsets[frame + 1]):
            back_pointers[token, 0], back_pointers[token, 1] = new_pointers[index]
            if keep_scores:
                token_scores[token] = new_scores[index] - active_scores[0]
    return offsets, back_pointers[: offsets[-1]], token_scores[: offsets[-1]]


@numba.njit(cache=True)
def _prune_tokens(scores: Floats, beam: float, max_active: int) -> tuple[Ints, float]:
    """Return the surviving indices, best first, and the beam that `max_active` amounts to."""
    best = scores.argmax()
    if len(scores) > max_active:
        cutoff = np.partition(scores, len(scores) - max_active)[len(scores) - max_active]
        adaptive_beam = min(beam, scores[best] - cutoff + BEAM_DELTA)
    else:
        cutoff, adaptive_beam = -np.inf, beam
    survives = scores >= max(cutoff, scores[best] - beam)
    survives[best] = False
    return np.append(best, np.flatnonzero(survives))[:max_active], adaptive_beam


@numba.njit(cache=True)
def _backtrace(back_pointers: Ints, offsets: Ints) -> Ints:
    path, token = np.empty(len(offsets) - 2, np.int32), offsets[-2]
    for frame in range(len(path) - 1, -1, -1):
        path[frame], token = back_pointers[token, 0], back_pointers[token, 1]
    return path
