"""The lattice of HMM states that an engine finds, and its conversion to word arcs."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from avsr.base import Bools, Floats, Ints
from avsr.graph.fsa import NO_WORD, SILENCE, DecodingGraph

# Averages over a cut. A denser lattice keeps its best paths, as if its beam were narrower.
MAX_STATES_PER_FRAME = 60
MAX_WORD_ARCS_PER_FRAME = 20
SCORE_TOLERANCE = 0.05  # added to beams, so that rounding does not disconnect a path

# A token is the best partial alignment of a word, with any silence after it, between two states.
TOKEN = np.dtype(
    [
        ("source", np.int32),  # the state where the word starts
        ("target", np.int32),
        ("word", np.int32),  # NO_WORD until an arc outputs it
        ("end_frame", np.int32),  # where silence starts, or NO_FRAME before that
        ("score", np.float64),
        ("graph_score", np.float64),
        ("path_score", np.float64),  # of the best complete path on which the word ends at `target`
        ("next_token", np.int64),  # another token with this source and target, or -1
    ]
)
NO_FRAME = -1
Tokens = NDArray[Any]


class StateLattice(NamedTuple):
    """A connected, top-sorted FSA with one final state, the last. Arcs are sorted by target."""

    state_frames: Ints  # (states,) the number of frames before each state
    incoming_offsets: Ints  # (states + 1,)
    sources: Ints
    targets: Ints
    words: Ints
    is_word_start: Bools  # false for the first arc of a silence
    scores: Floats
    graph_scores: Floats  # the part of `scores` from the graph and the word penalty

    @classmethod
    def from_arcs(
        cls,
        graph: DecodingGraph,
        scores: Floats,
        lm_scale: float,
        penalty: float,
        frames: Ints,
        arcs: Ints,
    ) -> "StateLattice":
        """Build the lattice that takes `graph`'s `arcs` at `frames`, with float64 scores."""
        frames, arcs = np.divmod(np.sort(frames.astype(np.int64) << 32 | arcs), 1 << 32)
        # A state's key is (frame, graph state). A graph's arcs are sorted by target, as are these.
        target_keys = (frames + 1) << 32 | graph.targets[arcs]
        is_new_state = np.diff(target_keys, prepend=0) > 0
        state_keys = np.append(0, target_keys[is_new_state])
        sources = np.searchsorted(state_keys, frames << 32 | graph.sources[arcs])
        state_frames, graph_states = np.divmod(state_keys, 1 << 32)

        words = graph.words[arcs]
        final_states = np.flatnonzero(state_frames == len(scores))
        unscaled = np.append(graph.scores[arcs], graph.final_scores[graph_states[final_states]])
        padding = 0, len(final_states)  # for the arcs into the final state
        graph_scores = lm_scale * unscaled.astype(float) - penalty * np.pad(
            words > SILENCE, padding
        )
        return cls(
            state_frames=np.append(state_frames, len(scores)),
            incoming_offsets=np.r_[0, np.flatnonzero(is_new_state), len(arcs), len(graph_scores)],
            sources=np.append(sources, final_states),
            targets=np.pad(is_new_state.cumsum(), padding, constant_values=len(state_keys)),
            words=np.pad(words, padding, constant_values=NO_WORD),
            is_word_start=np.pad(graph.is_word_start(arcs) & (words != SILENCE), padding),
            scores=graph_scores + np.pad(scores[frames, graph.labels[arcs]], padding),
            graph_scores=graph_scores,
        )

    def find_word_arcs(self, beam: float) -> tuple[Tokens, float]:
        """Return the tokens of complete words within `beam`, and the beam after density limits."""
        frame_count, state_count = self.state_frames[-1], len(self.state_frames)
        forward, backward = compute_forward_backward(
            self.sources, self.targets, self.scores, state_count, False
        )
        cutoff = forward[-1] - beam - SCORE_TOLERANCE
        cutoff = _raise_cutoff(cutoff, forward + backward, MAX_STATES_PER_FRAME * frame_count)
        # The backward score of each state, over paths that start a word there or are complete.
        boundary_backward = np.append(np.full(state_count - 1, -np.inf), 0)
        starts = np.flatnonzero(self.is_word_start)
        start_scores = self.scores[starts] + backward[self.targets[starts]]
        np.maximum.at(boundary_backward, self.sources[starts], start_scores)

        # Only two frames of tokens are in memory, and the output is pruned whenever it is full.
        search = _TokenSearch(
            forward,
            backward,
            boundary_backward,
            token_ranges=np.zeros((state_count, 2), np.int64),
            list_heads=np.full(state_count, -1),
        )
        tokens, next_state = np.array([(0, 0, SILENCE, NO_FRAME, 0, 0, 0, -1)], TOKEN), 1
        search.token_ranges[0, 1] = 1
        arcs, max_arcs = np.empty(0, TOKEN), MAX_WORD_ARCS_PER_FRAME * frame_count
        while next_state <= state_count:
            output = np.empty(len(tokens) + max_arcs, TOKEN)
            tokens, next_state, count = _collect_words(
                self, search, cutoff, tokens, next_state, output
            )
            arcs = np.concatenate([arcs, output[:count]])
            cutoff = _raise_cutoff(cutoff, arcs["path_score"], max_arcs)
            arcs = arcs.compress(arcs["path_score"] >= cutoff)
        return arcs, forward[-1] - cutoff


class _TokenSearch(NamedTuple):
    """The arrays of token passing, each with a row for every state of the lattice."""

    forward: Floats
    backward: Floats
    boundary_backward: Floats
    token_ranges: Ints  # the start and end of the state's tokens, among those of its frame
    list_heads: Ints  # the first token at the current state whose source is this state, or -1


@numba.njit(cache=True)
def compute_forward_backward(
    sources: Ints, targets: Ints, scores: Floats, state_count: int, log_semiring: bool
) -> tuple[Floats, Floats]:
    """Return the scores from state 0 and to the last state, given arcs in topological order."""
    forward, backward = np.full(state_count, -np.inf), np.full(state_count, -np.inf)
    forward[0] = backward[-1] = 0
    for arc in range(len(scores)):
        old, new = forward[targets[arc]], forward[sources[arc]] + scores[arc]
        forward[targets[arc]] = np.logaddexp(old, new) if log_semiring else max(old, new)
    for arc in range(len(scores) - 1, -1, -1):
        old, new = backward[sources[arc]], backward[targets[arc]] + scores[arc]
        backward[sources[arc]] = np.logaddexp(old, new) if log_semiring else max(old, new)
    return forward, backward


def _raise_cutoff(cutoff: float, scores: Floats, max_count: int) -> float:
    """Raise `cutoff` if necessary, so that only the best `max_count` `scores` and ties pass it."""
    if len(scores) <= max_count:
        return cutoff
    return max(cutoff, np.partition(scores, -max_count)[-max_count] - SCORE_TOLERANCE)


@numba.njit(cache=True)
def _collect_words(
    lattice: StateLattice,
    search: _TokenSearch,
    cutoff: float,
    tokens: Tokens,
    start: int,
    output: Tokens,
) -> tuple[Tokens, int, int]:
    """Pass `tokens` on from state `start`, and write those that end a word to `output`.

    Stop when `output` is full. Return the `tokens` and `start` to resume with, and the number
    written. When all is done, `start` exceeds the state count.
    """
    frames, state_count, count = lattice.state_frames, len(lattice.state_frames), 0
    while start <= state_count and count + len(tokens) <= len(output):
        for token in tokens:
            token.path_score = search.forward[token.source] + token.score
            token.path_score += search.boundary_backward[token.target]
            if token.path_score >= cutoff and token.target > 0:
                output[count] = token
                count += 1
        end = start + 1  # the states of one frame; the final state follows those of the last frame
        while end < state_count - 1 and frames[end] == frames[start]:
            end += 1
        if start < state_count:
            tokens = _advance_tokens(lattice, search, cutoff, tokens, start, end)
        start = end
    return tokens, start, count


@numba.njit(cache=True)
def _advance_tokens(
    lattice: StateLattice,
    search: _TokenSearch,
    cutoff: float,
    previous_tokens: Tokens,
    start: int,
    end: int,
) -> Tokens:
    """Return the best token for each source and word at states `start` to `end`."""
    forward, backward, _, token_ranges, list_heads = search
    state_frames, offsets, sources, _targets, words, is_word_start, scores, graph_scores = lattice
    capacity = count = 0
    for source in sources[offsets[start] : offsets[end]]:
        capacity += max(1, token_ranges[source, 1] - token_ranges[source, 0])
    tokens = np.empty(capacity, TOKEN)
    for state in range(start, end):
        token_ranges[state, 0], min_score = count, cutoff - backward[state]
        for arc in range(offsets[state], offsets[state + 1]):
            source = sources[arc]
            if forward[source] + scores[arc] < min_score:
                continue
            first, last = token_ranges[source, 0], token_ranges[source, 1]
            for previous_index in range(1) if is_word_start[arc] else range(first, last):
                word_source, word, end_frame = source, NO_WORD, NO_FRAME
                score, graph_score = scores[arc], graph_scores[arc]
                if not is_word_start[arc]:
                    token = previous_tokens[previous_index]
                    word_source, word, end_frame = token.source, token.word, token.end_frame
                    score, graph_score = score + token.score, graph_score + token.graph_score
                if forward[word_source] + score < min_score:
                    continue
                if words[arc] > SILENCE:
                    word = words[arc]
                elif words[arc] == SILENCE and end_frame == NO_FRAME:
                    end_frame = state_frames[source]
                index = list_heads[word_source]
                while index >= 0 and tokens[index].word != word:
                    index = tokens[index].next_token
                if index < 0:
                    token = tokens[count]
                    token.source, token.target, token.word = word_source, state, word
                    token.next_token, list_heads[word_source] = list_heads[word_source], count
                    count += 1
                elif score > tokens[index].score:
                    token = tokens[index]
                else:
                    continue
                token.end_frame, token.score, token.graph_score = end_frame, score, graph_score
        token_ranges[state, 1] = count
        for index in range(token_ranges[state, 0], count):
            list_heads[tokens[index].source] = -1
    return tokens[:count]
