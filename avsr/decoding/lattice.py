"""Word lattices, with their posteriors, confidences and n-best lists."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from avsr.base import Floats, Ints
from avsr.decoding.k2_fsa import to_k2_fsa
from avsr.decoding.state_lattice import (
    NO_FRAME,
    SCORE_TOLERANCE,
    StateLattice,
    compute_forward_backward,
)
from avsr.graph.fsa import EPSILON, SILENCE, Fsa
from avsr.graph.openfst import iter_pruned_determinizations

if TYPE_CHECKING:
    import k2

POSTERIOR_SCALE = 0.07  # frames are not independent, so unscaled posteriors are overconfident
DETERMINIZE_BEAM_RATIO, DETERMINIZE_BEAM_COUNT = 1.4, 10
ScoredSentence = tuple[tuple[int, ...], float]  # word ids, and the score of their best path


@dataclass(frozen=True, eq=False)
class Lattice(Fsa):
    """All segmentations of a cut into words within `beam` of the best. It is top-sorted.

    An arc is a word with any silence after it, and has the score of its best alignment. Only the
    silence at the start of the cut is a separate arc, an epsilon. Arcs are sorted by source.
    """

    state_frames: Ints  # (states,)
    word_end_frames: Ints  # (arcs,) the end of the word, excluding the silence after it
    graph_scores: Floats  # (arcs,) the part of `scores` from the graph and the word penalty
    beam: float

    @classmethod
    def from_state_lattice(cls, state_lattice: StateLattice, beam: float) -> "Lattice":
        arcs, beam = state_lattice.find_word_arcs(beam)
        arcs = arcs.take(np.argsort(arcs["source"], kind="stable"))
        states, indices = np.unique([arcs["source"], arcs["target"]], return_inverse=True)
        sources, targets = indices.reshape(2, -1).astype(np.int32)
        state_frames, end_frames = state_lattice.state_frames[states], arcs["end_frame"]
        return cls(
            sources=sources,
            targets=targets,
            labels=np.where(arcs["word"] == SILENCE, EPSILON, arcs["word"]),
            words=arcs["word"].copy(),
            scores=arcs["score"].astype(np.float32),
            final_scores=np.append(np.full(len(states) - 1, -np.inf), 0).astype(np.float32),
            state_frames=state_frames,
            word_end_frames=np.where(end_frames == NO_FRAME, state_frames[targets], end_frames),
            graph_scores=arcs["graph_score"].copy(),
            beam=beam,
        )

    def fsa(self) -> "k2.Fsa":
        """Convert to a k2 FSA whose `aux_labels` are word ids. Only this method needs k2."""
        return to_k2_fsa(self)

    @cached_property
    def posteriors(self) -> Floats:
        """(arcs,) posteriors, with scores scaled by `POSTERIOR_SCALE`."""
        sources, targets = self.sources.astype(np.int64), self.targets.astype(np.int64)
        scores = POSTERIOR_SCALE * self.scores.astype(float)
        forward, backward = compute_forward_backward(
            sources, targets, scores, self.state_count, True
        )
        return np.exp(forward[sources] + scores + backward[targets] - forward[-1])

    def compute_confidence(self, word: int, frames: Ints) -> float:
        """Return the maximum over `frames` of the summed posterior of the arcs of `word`."""
        arcs = np.flatnonzero(self.words == word)
        starts, ends = self.state_frames[self.sources[arcs]], self.word_end_frames[arcs]
        covers_frame = (starts <= frames[:, None]) & (frames[:, None] < ends)
        return min(float((covers_frame @ self.posteriors[arcs]).max(initial=0)), 1.0)

    def determinize(self, arcs_per_word: int) -> Fsa:
        """Return an acceptor of the best sentences, with about `arcs_per_word` if possible."""
        for _, acceptor in self._iter_determinizations():
            words, _ = next(iter_best_sentences(acceptor))
            if len(acceptor.words) >= arcs_per_word * max(len(words), 1):
                break
        return acceptor

    def find_nbest(self, count: int) -> list[ScoredSentence]:
        """Return the best `count` distinct sentences within `beam`, best first."""
        for beam, acceptor in self._iter_determinizations():
            nbest = list(islice(iter_best_sentences(acceptor), count))
            nbest = [(words, score) for words, score in nbest if score >= nbest[0][1] - beam]
            if len(nbest) == count:
                break
        return nbest

    def find_word_arcs(self, words: Sequence[int]) -> Ints:
        """Return the arc of each word on the best path of `words`, a sentence of the lattice."""
        forward = np.full((len(words) + 1, self.state_count), -np.inf)  # after each word
        is_silence = self.words == SILENCE
        forward[0, 0], forward[0, self.targets[is_silence]] = 0, self.scores[is_silence]
        candidates = [np.flatnonzero(self.words == word) for word in words]
        for before, after, arcs in zip(forward, forward[1:], candidates, strict=False):
            np.maximum.at(after, self.targets[arcs], before[self.sources[arcs]] + self.scores[arcs])
        path, state = [], self.state_count - 1
        for before, arcs in zip(forward[-2::-1], reversed(candidates), strict=True):
            arcs = arcs[self.targets[arcs] == state]
            path.append(arcs[np.argmax(before[self.sources[arcs]] + self.scores[arcs])])
            state = self.sources[path[-1]]
        return np.array(path[::-1], int)

    def _iter_determinizations(self) -> Iterator[tuple[float, Fsa]]:
        """Yield (beam, acceptor) for growing beams, since the full one may be exponential."""
        ratios = DETERMINIZE_BEAM_RATIO ** np.arange(DETERMINIZE_BEAM_COUNT)[::-1]
        beams = self.beam / ratios + SCORE_TOLERANCE
        return zip(beams, iter_pruned_determinizations(self, beams), strict=True)


def compute_backward_scores(fsa: Fsa) -> Floats:
    """Return the (states,) best scores to the end of an acyclic `fsa`, top-sorted or not."""
    backward = fsa.final_scores.astype(float)
    while True:
        previous = backward.copy()
        np.maximum.at(backward, fsa.sources, fsa.scores + previous[fsa.targets])
        if np.array_equal(previous, backward):
            return backward


def iter_best_sentences(fsa: Fsa) -> Iterator[ScoredSentence]:
    """Yield the paths of an acyclic acceptor, best first, by A* search."""
    backward, superfinal_state = compute_backward_scores(fsa), -1
    queue: list[tuple[float, tuple[int, ...], int, float]] = [(-backward[0], (), 0, 0.0)]
    while queue:
        _, words, state, score = heapq.heappop(queue)
        if state == superfinal_state:
            yield words, score
            continue
        if np.isfinite(total := score + float(fsa.final_scores[state])):
            heapq.heappush(queue, (-total, words, superfinal_state, total))
        for arc in np.flatnonzero(fsa.sources == state):
            target, total = int(fsa.targets[arc]), score + float(fsa.scores[arc])
            prefix = (*words, int(fsa.words[arc]))
            heapq.heappush(queue, (-total - backward[target], prefix, target, total))
