"""An index of the word lattices of recordings, for keyword and phrase search.

The confidence of a hit is its posterior: the total probability of the lattice paths that contain
the phrase at that time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from avsr.base import Floats, Ints, Storable, UserError, concat_ranges
from avsr.graph import Vocabulary
from avsr.graph.fsa import SILENCE

if TYPE_CHECKING:
    from avsr.recognition.alternatives import Alternatives
    from avsr.recognition.output_formats import TimedWord
    from avsr.recognition.transcription import Transcript

MIN_POSTERIOR = 1e-5  # arcs below it are pruned


@dataclass(frozen=True)
class Hit:
    file: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, eq=False)
class LatticeArcs:
    """The word arcs of a lattice, sorted by source state. Each array is (arcs,)."""

    source_states: Ints
    target_states: Ints
    word_ids: Ints
    start_times: Floats  # seconds
    end_times: Floats
    posteriors: Floats
    transition_probs: Floats  # P(arc | source state)

    @classmethod
    def from_transcript(cls, transcript: "Transcript", word_ids: Mapping[str, int]) -> Self:
        """Use the lattices of `transcript` if it has any, or else its one-best words."""
        lattices = [cls.from_lattice(segment) for segment in transcript.alternatives]
        return cls.concatenate(lattices) if lattices else cls.from_words(transcript.words, word_ids)

    @classmethod
    def from_lattice(cls, alternatives: "Alternatives") -> Self:
        lattice = alternatives.lattice
        arcs = np.flatnonzero((lattice.posteriors >= MIN_POSTERIOR) & (lattice.words > SILENCE))
        arcs = arcs[np.argsort(lattice.sources[arcs], kind="stable")]
        sources, posteriors = lattice.sources[arcs], lattice.posteriors[arcs]
        return cls(
            sources,
            lattice.targets[arcs],
            lattice.words[arcs],
            np.array(alternatives.to_seconds(lattice.state_frames[sources])),
            np.array(alternatives.to_seconds(lattice.word_end_frames[arcs])),
            posteriors,
            posteriors / np.bincount(lattice.sources, lattice.posteriors)[sources],
        )

    @classmethod
    def from_words(cls, words: Sequence["TimedWord"], word_ids: Mapping[str, int]) -> Self:
        """Build a linear lattice."""
        states, ones = np.arange(len(words)), np.ones(len(words))
        starts, ends = np.array([(word.start, word.end) for word in words]).reshape(-1, 2).T
        labels = np.array([word_ids[word.word] for word in words], int)
        return cls(states, states + 1, labels, starts, ends, ones, ones)

    @classmethod
    def concatenate(cls, lattices: Sequence["LatticeArcs"]) -> Self:
        """Concatenate the arc arrays, offsetting the states so that no path spans two lattices."""
        sizes = np.array([lattice.target_states.max(initial=0) + 1 for lattice in lattices])
        offsets = (sizes.cumsum() - sizes).repeat([len(lattice.word_ids) for lattice in lattices])
        columns = zip(*(vars(lattice).values() for lattice in lattices), strict=True)
        sources, targets, *other_columns = map(np.concatenate, columns)
        return cls(sources + offsets, targets + offsets, *other_columns)

    def match_phrase(self, word_ids: Sequence[int]) -> tuple[Ints, Ints, Floats]:
        """Return the first arcs, last arcs and posteriors of the subpaths labeled `word_ids`."""
        first_arcs = last_arcs = np.flatnonzero(self.word_ids == word_ids[0])
        posteriors = self.posteriors[first_arcs]
        for word_id in word_ids[1:]:
            candidates = np.flatnonzero(self.word_ids == word_id)
            sources, states = self.source_states[candidates], self.target_states[last_arcs]
            offsets = np.searchsorted(sources, states)
            counts = np.searchsorted(sources, states, side="right") - offsets
            last_arcs = candidates[concat_ranges(offsets, counts)]
            path_posteriors = posteriors.repeat(counts) * self.transition_probs[last_arcs]
            # Summing the subpaths with equal first and last arcs avoids exponential growth.
            keys, groups = np.unique(
                first_arcs.repeat(counts) * len(self.word_ids) + last_arcs, return_inverse=True
            )
            first_arcs, last_arcs = np.divmod(keys, len(self.word_ids))
            posteriors = np.bincount(groups, path_posteriors).astype(float)
        return first_arcs, last_arcs, posteriors


@dataclass(frozen=True, eq=False)
class KeywordIndex(Storable):
    type_tag = "keyword_index"

    vocabulary: tuple[str, ...]
    files: tuple[str, ...]
    arc_offsets: Ints  # (files + 1,) the index of each file's first arc
    arcs: LatticeArcs

    @classmethod
    def from_lattices(cls, vocabulary: Sequence[str], lattices: Mapping[str, LatticeArcs]) -> Self:
        """Build an index of `lattices`, which are keyed by file name."""
        arc_offsets = np.cumsum([0, *(len(lattice.word_ids) for lattice in lattices.values())])
        arcs = LatticeArcs.concatenate(list(lattices.values()))
        return cls(tuple(vocabulary), tuple(lattices), arc_offsets, arcs)

    def search(self, phrase: str) -> list[Hit]:
        """Return every hit of a word or phrase, by decreasing confidence."""
        first_arcs, last_arcs, posteriors = self.arcs.match_phrase(self._get_word_ids(phrase))
        file_indices = np.searchsorted(self.arc_offsets, first_arcs, side="right") - 1
        matches = np.column_stack(
            [self.arcs.start_times[first_arcs], self.arcs.end_times[last_arcs], posteriors]
        )
        unique_indices, offsets = np.unique(file_indices, return_index=True)
        hits = [
            Hit(self.files[index], *match)
            for index, rows in zip(unique_indices, np.split(matches, offsets[1:]), strict=False)
            for match in _merge_overlapping(rows)
        ]
        return sorted(hits, key=lambda hit: -hit.confidence)

    def _get_word_ids(self, phrase: str) -> list[int]:
        if not (words := Vocabulary(self.vocabulary).tokenize(phrase.split())):
            raise UserError(f"The query {phrase!r} contains no word.")
        for word in words:
            if word not in self.vocabulary[SILENCE + 1 :]:
                raise UserError(
                    f"`{word}` is not in the vocabulary of this index: "
                    "index the recordings with a model that has that word."
                )
        return [self.vocabulary.index(word) for word in words]


def _merge_overlapping(matches: Floats) -> Iterator[tuple[float, float, float]]:
    """Greedily merge (matches, 3) rows of start, end and posterior.

    Matches that overlap the most probable one by >= half of the shorter duration merge into it.
    """
    while len(matches):
        starts, ends, posteriors = matches.T
        start, end, _ = matches[posteriors.argmax()].tolist()
        overlaps = np.minimum(ends, end) - np.maximum(starts, start)
        is_merged = 2 * overlaps >= np.minimum(ends - starts, end - start)
        yield round(start, 2), round(end, 2), min(float(posteriors[is_merged].sum()), 1.0)
        matches = matches[~is_merged]
