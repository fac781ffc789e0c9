"""The HMM topology of each unit, for any number of streams, and its composition with LG.

An HMM state is a tuple of one left-to-right state index per stream, which differ by at most
`asynchrony`. All streams enter and leave a unit together. With `asynchrony` 0 this is a
single-stream or multi-stream HMM; otherwise it is a product HMM, whose emissions are tied to the
pdfs of the streams.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from avsr.base import Floats, Ints, UserError, concat_ranges, is_valid_index_array
from avsr.graph.epsilons import remove_epsilons
from avsr.graph.fsa import EPSILON, NO_WORD, DecodingGraph, Fsa

EXIT = -1  # the target of a transition that leaves its unit
INITIAL_SELF_LOOP_PROB = 0.6
PRIOR_COUNT = 5.0  # frames; the weight of the previous probabilities in the M step
MAX_GRAPH_ARCS = 25_000_000  # compilation needs about 130 bytes per arc


@dataclass(frozen=True, eq=False)
class Topology:
    unit_offsets: Ints  # (units + 1,) each unit's HMM states are contiguous, the entry state first
    pdf_ids: Ints  # (HMM states, streams)
    sources: Ints  # (transitions,) sorted HMM states
    targets: Ints  # (transitions,) HMM states, or EXIT
    log_probabilities: Floats  # (transitions,)

    def __post_init__(self) -> None:
        count = len(self.pdf_ids)
        if not (
            is_valid_index_array(self.unit_offsets, count + 1)
            and is_valid_index_array(np.diff(self.unit_offsets), count + 1)
            and np.diff(self.unit_offsets).sum() == count
            and is_valid_index_array(self.sources, count)
            and is_valid_index_array(self.targets - EXIT, count - EXIT)
        ):
            raise ValueError(
                f"unit_offsets must increase from 0 to {count}, and sources and targets must be "
                f"HMM states < {count}."
            )

    @classmethod
    def from_units(
        cls,
        unit_pdf_ids: Sequence[Sequence[int]],
        stream_count: int = 1,
        asynchrony: int = 0,
        self_loop_probs: Floats | None = None,
    ) -> "Topology":
        """Create the HMMs. `self_loop_probs` comes from the units' single-stream topology."""
        loop_probs = iter(
            itertools.repeat(INITIAL_SELF_LOOP_PROB) if self_loop_probs is None else self_loop_probs
        )
        offsets, pdf_ids, transitions = [0], [], []
        for unit in unit_pdf_ids:
            unit_loop_probs = list(itertools.islice(loop_probs, len(unit)))
            tuples = itertools.product(range(len(unit)), repeat=stream_count)
            states = [state for state in tuples if max(state) - min(state) <= asynchrony]
            state_ids = {state: offsets[-1] + index for index, state in enumerate(states)}
            state_ids[(len(unit),) * stream_count] = EXIT
            pdf_ids += [[unit[index] for index in state] for state in states]
            all_steps = itertools.product((0, 1), repeat=stream_count)
            for state, steps in itertools.product(states, all_steps):
                moves = list(zip(state, steps, strict=True))
                if (target := tuple(index + step for index, step in moves)) in state_ids:
                    prob = np.prod([abs(step - unit_loop_probs[index]) for index, step in moves])
                    transitions.append((state_ids[state], state_ids[target], prob))
            offsets.append(len(pdf_ids))
        sources, targets, products = map(np.array, zip(*transitions, strict=True))
        # The geometric mean over streams preserves the probabilities if `asynchrony` is 0.
        log_probabilities = _normalize_to_log_probs(products ** (1 / stream_count), sources)
        return cls(np.array(offsets), np.array(pdf_ids), sources, targets, log_probabilities)

    @property
    def self_loop_probs(self) -> Floats:
        """The (HMM states,) probability of each state's self-loop."""
        return np.exp(self.log_probabilities[self.sources == self.targets])

    def update(self, counts: Floats) -> "Topology":
        """Re-estimate the probabilities from the (transitions,) occupation `counts`."""
        counts = counts + PRIOR_COUNT * np.exp(self.log_probabilities) + 0.05
        return replace(self, log_probabilities=_normalize_to_log_probs(counts, self.sources))

    def add_units(self, unit_pdf_ids: Sequence[Sequence[int]]) -> "Topology":
        """Append units, each with the transitions of the first unit that has its first pdf id."""
        units = np.flatnonzero(np.diff(self.unit_offsets))  # silence may have no states
        first_pdf_ids = self.pdf_ids[self.unit_offsets[units], 0].tolist()
        templates = units[[first_pdf_ids.index(unit[0]) for unit in unit_pdf_ids]]
        starts, ends = self.unit_offsets[templates], self.unit_offsets[templates + 1]
        pdf_ids = [self.pdf_ids]
        for unit, start, end in zip(unit_pdf_ids, starts, ends, strict=True):
            # Pdf ids increase along a unit, so their ranks are the left-to-right state indices.
            _, indices = np.unique(self.pdf_ids[start:end], return_inverse=True)
            pdf_ids.append(np.take(unit, indices).reshape(-1, self.pdf_ids.shape[1]))
        new_ends = len(self.pdf_ids) + np.cumsum(ends - starts)
        counts = self._transition_offsets[ends] - self._transition_offsets[starts]
        copied = concat_ranges(self._transition_offsets[starts], counts)
        shifts, targets = (new_ends - ends).repeat(counts), self.targets[copied]
        return Topology(
            np.append(self.unit_offsets, new_ends),
            np.concatenate(pdf_ids),
            np.append(self.sources, self.sources[copied] + shifts),
            np.append(self.targets, np.where(targets == EXIT, EXIT, targets + shifts)),
            np.append(self.log_probabilities, self.log_probabilities[copied]),
        )

    def compile_graph(self, lg: Fsa) -> DecodingGraph:
        """Replace each arc of `lg` by its unit's HMM, and remove the epsilons."""
        is_epsilon = lg.labels == EPSILON
        graph = self._expand_arcs(lg, np.flatnonzero(~is_epsilon))
        if is_epsilon.any():
            graph = remove_epsilons(graph, lg, np.flatnonzero(is_epsilon))
            _check_graph_size(len(graph.sources))
        return graph.select_arcs(np.argsort(graph.targets, kind="stable"))

    def _expand_arcs(self, lg: Fsa, arcs: Ints) -> DecodingGraph:
        """Instantiate one HMM for each distinct (target state, unit) among `arcs`.

        An arc emits the pdf of the HMM state that it leaves. The transitions out of an entry state
        are duplicated from each preceding LG state, which avoids both epsilons and an arc for each
        pair of words. Labels index the distinct pdf id tuples that are in use.
        """
        radix = len(self.unit_offsets)
        keys = lg.targets[arcs].astype(np.int64) * radix + lg.labels[arcs]
        keys, arc_instances = np.unique(keys, return_inverse=True)
        exit_states, units = np.divmod(keys, radix)
        starts, ends = self.unit_offsets[units], self.unit_offsets[units + 1]
        offsets = lg.state_count + np.cumsum(ends - starts) - ends  # graph state minus HMM state

        # The entry transitions of each of `arcs` come first, then all those of each instance.
        instances = np.concatenate([arc_instances, np.arange(len(keys))])
        first_transitions = self._transition_offsets[starts[instances]]
        counts = (
            self._transition_offsets[np.append(starts[arc_instances] + 1, ends)] - first_transitions
        )
        _check_graph_size(counts.sum())
        transition_ids, instances = (
            concat_ranges(first_transitions, counts),
            instances.repeat(counts),
        )
        lg_arcs = arcs.repeat(counts[: len(arcs)])  # one for each entry transition

        hmm_sources, hmm_targets = self.sources[transition_ids], self.targets[transition_ids]
        sources = (offsets[instances] + hmm_sources).astype(np.int32)
        targets = np.where(
            hmm_targets == EXIT, exit_states[instances], offsets[instances] + hmm_targets
        )
        words = np.full(len(sources), NO_WORD, np.int32)
        scores = self.log_probabilities[transition_ids].astype(np.float32)
        sources[: len(lg_arcs)], words[: len(lg_arcs)] = lg.sources[lg_arcs], lg.words[lg_arcs]
        scores[: len(lg_arcs)] += lg.scores[lg_arcs]

        pdf_tuples, tuple_ids = self._unique_pdf_ids
        is_used = np.bincount(tuple_ids[hmm_sources], minlength=len(pdf_tuples)) > 0
        added_count = (ends - starts).sum()
        boundaries = lg.is_word_boundary
        return DecodingGraph(
            sources=sources,
            targets=targets.astype(np.int32),
            labels=(np.cumsum(is_used, dtype=np.int32) - 1)[tuple_ids[hmm_sources]],
            words=words,
            scores=scores,
            final_scores=np.append(lg.final_scores, np.full(added_count, -np.inf, np.float32)),
            pdf_ids=pdf_tuples[is_used],
            transition_ids=transition_ids,
            is_word_boundary=None if boundaries is None else np.pad(boundaries, (0, added_count)),
        )

    @cached_property
    def _unique_pdf_ids(self) -> tuple[Ints, Ints]:
        """The distinct rows of `pdf_ids`, and the index of each HMM state's row among them."""
        rows, indices = np.unique(self.pdf_ids, axis=0, return_inverse=True)
        return rows, indices.ravel()

    @cached_property
    def _transition_offsets(self) -> Ints:
        """(HMM states + 1,) the index of each state's first outgoing transition."""
        return np.searchsorted(self.sources, np.arange(len(self.pdf_ids) + 1))


def _check_graph_size(arc_count: int) -> None:
    if arc_count > MAX_GRAPH_ARCS:
        raise UserError(
            f"The decoding graph would have {arc_count:,} arcs, and the limit is "
            f"{MAX_GRAPH_ARCS:,}: use a smaller grammar, fewer states or less asynchrony."
        )


def _normalize_to_log_probs(weights: Floats, sources: Ints) -> Floats:
    return np.log(weights / np.bincount(sources, weights)[sources])
