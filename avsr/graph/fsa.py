"""Weighted finite-state automata, stored as one array per arc attribute. State 0 is the start."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from avsr.base import Bools, Floats, Ints, is_valid_index_array

NO_WORD = -1
EPSILON = -1  # the label of an arc that consumes no input
SILENCE = 0  # both its word id and its unit id
Arc = tuple[int, int, int, int, float]  # source, target, label, word id, score


@dataclass(frozen=True, eq=False)
class Fsa:
    """Labels are word ids in a grammar G, and unit ids in LG."""

    sources: Ints
    targets: Ints
    labels: Ints
    words: Ints  # the word id that the arc outputs, or NO_WORD
    scores: Floats  # log probabilities
    final_scores: Floats  # (states,) -inf for a non-final state
    # (states,) whether a state is between words. Only a determinized LG has it, because it outputs
    # each word on a later arc than the word's first.
    is_word_boundary: Bools | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        columns = self.sources, self.targets, self.labels, self.words, self.scores
        if {column.shape for column in columns} != {(self.sources.size,)} or not all(
            is_valid_index_array(states, self.state_count) for states in columns[:2]
        ):
            raise ValueError(
                f"an FSA's arc arrays must have equal lengths and states < {self.state_count}."
            )

    @classmethod
    def from_arcs(cls, arcs: Iterable[Arc], finals: Mapping[int, float]) -> "Fsa":
        """Create an FSA from `arcs` and the score of each final state."""
        table = np.array(list(arcs), dtype=np.float64).reshape(-1, 5).T
        sources, targets, labels, words = table[:4].astype(np.int32)
        final_scores = np.full(max(int(table[:2].max(initial=0)), *finals) + 1, -np.inf, np.float32)
        final_scores[list(finals)] = list(finals.values())
        return Fsa(sources, targets, labels, words, table[4].astype(np.float32), final_scores)

    @property
    def state_count(self) -> int:
        return len(self.final_scores)

    @property
    def final_states(self) -> Ints:
        return np.flatnonzero(np.isfinite(self.final_scores))

    def is_word_start(self, arcs: Ints) -> Bools:
        """Return whether each of `arcs` is the first arc of a word or a silence."""
        if self.is_word_boundary is None:
            return self.words[arcs] != NO_WORD
        return self.is_word_boundary[self.sources[arcs]]

    def get_word_starts(self, path: Ints) -> Ints:
        """Return the word id that starts on each arc of the complete `path`, or NO_WORD."""
        outputs = self.words[path]
        if self.is_word_boundary is None:
            return outputs
        starts = np.full_like(outputs, NO_WORD)
        starts[self.is_word_start(path)] = outputs[outputs != NO_WORD]
        return starts


@dataclass(frozen=True, eq=False)
class DecodingGraph(Fsa):
    """An epsilon-free HCLG: each arc consumes one frame. Arcs are sorted by target."""

    pdf_ids: Ints  # (labels, streams) the pdf id of each label in each stream's model
    transition_ids: Ints  # (arcs,) indices of the transitions of `Topology`

    @cached_property
    def incoming_offsets(self) -> Ints:
        """(states + 1,) offsets: the arcs into state s are `offsets[s]` to `offsets[s + 1] - 1`."""
        return np.searchsorted(self.targets, np.arange(self.state_count + 1)).astype(np.int32)

    @cached_property
    def outgoing_arcs(self) -> tuple[Ints, Ints, "DecodingGraph"]:
        """The arcs sorted by source: (states + 1,) offsets, original indices, sorted graph."""
        order = np.argsort(self.sources, kind="stable").astype(np.int32)
        graph = self.select_arcs(order)
        return np.searchsorted(graph.sources, np.arange(self.state_count + 1)), order, graph

    def select_arcs(self, arcs: Ints) -> "DecodingGraph":
        """Return a graph with the same states and only `arcs`, in that order."""
        columns = "sources", "targets", "labels", "words", "scores", "transition_ids"
        return replace(self, **{name: getattr(self, name)[arcs] for name in columns})

    def scale_scores(self, lm_scales: Floats, penalties: Floats) -> tuple[Floats, Floats]:
        """Return (arcs, N) and (states, N) scores for N LM scales and word insertion penalties."""
        scores = np.outer(self.scores, lm_scales) - np.outer(self.words > SILENCE, penalties)
        return scores.astype(np.float32), np.outer(self.final_scores, lm_scales).astype(np.float32)


def build_prefix_tree(sentences: Iterable[tuple[Sequence[int], float]]) -> Fsa:
    """Build an acceptor of (word ids, score) `sentences`, with each score on a final state."""
    arcs: dict[tuple[int, int], Arc] = {}
    finals = {}
    for word_ids, score in sentences:
        state = 0
        for word in word_ids:
            state = arcs.setdefault((state, word), (state, len(arcs) + 1, word, word, 0.0))[1]
        finals[state] = score
    return Fsa.from_arcs(arcs.values(), finals)
