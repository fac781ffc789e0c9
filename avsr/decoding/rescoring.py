"""Multi-pass rescoring: each stream searches only the sentences that the previous pass kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from avsr.base import Floats, Ints
from avsr.decoding.composition import ConstrainedGraph
from avsr.decoding.engine import Engine
from avsr.decoding.lattice import Lattice
from avsr.graph.fsa import SILENCE, DecodingGraph, Fsa, build_prefix_tree

MIN_STREAM_WEIGHT = 1e-3  # a stream with a smaller weight is skipped


@dataclass(frozen=True, eq=False)
class SequentialRescorer:
    """Searches one cut with each stream in turn, and caches what the weights do not affect."""

    graph: DecodingGraph
    stream_scores: Sequence[Floats]  # each (frames, labels)
    lm_scale: float
    penalty: float
    lattice_beam: float
    select_sentences: Callable[[Lattice], Fsa]
    engine: Engine
    _alignments: dict[tuple[int, ...], list[Ints]] = field(default_factory=dict)

    def find_paths(self, weights: Floats) -> list[Ints] | None:
        """Return each stream's path for the best sentence under (streams,) `weights`."""
        if self._first_pass is None:
            return None
        words = self._select_best(self._first_pass, weights)
        if words not in self._alignments:
            self._alignments[words] = self._align_streams(self._first_pass, words)
        return self._alignments[words]

    @cached_property
    def _first_pass(self) -> ConstrainedGraph | None:
        lattice = self.engine.make_lattice(
            self.graph, self.stream_scores[0], self.lm_scale, self.penalty, self.lattice_beam
        )
        if lattice is None:
            return None
        return ConstrainedGraph.compose(self.graph, self.select_sentences(lattice))

    def _select_best(self, constrained: ConstrainedGraph, weights: Floats) -> tuple[int, ...]:
        streams = [s for s in range(1, len(weights)) if weights[s] >= MIN_STREAM_WEIGHT] or [1]
        pass_weights = weights / weights.cumsum()  # each stream's fraction of the weight so far
        for stream in streams[:-1]:
            inputs = self._prepare_pass(constrained, stream, pass_weights[stream])
            lattice = self.engine.make_lattice(*inputs, self.lattice_beam)
            assert lattice is not None  # the graph contains the first stream's paths
            constrained = ConstrainedGraph.compose(
                constrained.graph, self.select_sentences(lattice)
            )
        inputs = self._prepare_pass(constrained, streams[-1], pass_weights[streams[-1]])
        words = constrained.graph.words[self._find_path(*inputs)]
        return tuple(words[words > SILENCE].tolist())

    def _prepare_pass(
        self, constrained: ConstrainedGraph, stream: int, weight: float
    ) -> tuple[DecodingGraph, Floats, float, float]:
        """Return the graph, scores, LM scale and penalty with which `stream` is searched."""
        graph = constrained.interpolate_scores(self.lm_scale, weight)
        return graph, np.float32(weight) * self.stream_scores[stream], 1.0, weight * self.penalty

    def _align_streams(self, first_pass: ConstrainedGraph, words: tuple[int, ...]) -> list[Ints]:
        sentence = ConstrainedGraph.compose(first_pass.graph, build_prefix_tree([(words, 0.0)]))
        paths = (self._find_path(sentence.graph, s, self.lm_scale, 0.0) for s in self.stream_scores)
        return [first_pass.arc_map[sentence.arc_map[path]] for path in paths]

    def _find_path(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float
    ) -> Ints:
        path = self.engine.find_best_path(graph, scores, lm_scale, penalty)
        assert path is not None  # the graph contains the first stream's paths
        return path
