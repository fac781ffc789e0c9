"""Late fusion: the first stream decodes, and each other stream rescores its hypotheses in turn.

A stream scores a sentence with its best alignment, independently of the other streams. The result
is the sentence with the highest weighted sum of those scores.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from avsr.base import ConfigError, Floats, Ints, check_ranges
from avsr.decoding import Engine, Lattice
from avsr.decoding.rescoring import SequentialRescorer
from avsr.graph import GraphCompiler
from avsr.graph.fsa import Fsa, build_prefix_tree
from avsr.recognition.fusion import Fusion, JointDecoding
from avsr.recognition.hypothesis import Hypothesis
from avsr.recognition.weights import DecodingParams, UtteranceScores

# Parameter sets reuse one first pass if their weights, relative to the mean over frames, are equal
# to this many decimals.
RELATIVE_WEIGHT_DECIMALS = 2
MAX_FIRST_PASS_SIZE = 1000


@dataclass(frozen=True)
class LateFusion(Fusion):
    beam: float = 300.0  # the lattice beam of each pass

    def __post_init__(self) -> None:
        if not 0 < self.beam < math.inf:
            raise ConfigError(f"beam must be finite and > 0, got {self.beam}")

    @abstractmethod
    def get_first_pass_hypotheses(self, lattice: Lattice) -> Fsa:
        """Return a deterministic acceptor of the sentences that the next stream rescores."""

    def decode(
        self,
        graph_compiler: GraphCompiler,
        scores: UtteranceScores,
        params: Sequence[DecodingParams],
        engine: Engine,
    ) -> list[Hypothesis | None]:
        streams = np.flatnonzero(scores.frame_mask.any(axis=0)).tolist()
        if len(streams) < 2:
            return JointDecoding().decode(graph_compiler, scores, params, engine)
        graph = graph_compiler.decoding_graph
        label_scores = [
            scores.stream_scores[s].log_likelihoods[:, graph.pdf_ids[:, s]] for s in streams
        ]
        rescorers: dict[tuple[bytes, float, float], SequentialRescorer] = {}
        hypotheses: list[Hypothesis | None] = []
        for param_set in params:
            weights = param_set.weighting.compute_weights(scores)
            mean_weights = weights[:, streams].mean(axis=0)
            relative_weights = np.round(
                weights[:, streams] / mean_weights, RELATIVE_WEIGHT_DECIMALS
            ).astype(np.float32)
            key = relative_weights.tobytes(), param_set.lm_scale, param_set.word_insertion_penalty
            if key not in rescorers:
                weighted = [s * relative_weights[:, [i]] for i, s in enumerate(label_scores)]
                rescorers[key] = SequentialRescorer(
                    graph, weighted, *key[1:], self.beam, self.get_first_pass_hypotheses, engine
                )
            paths = rescorers[key].find_paths(mean_weights)
            hypotheses.append(
                None if paths is None else _merge_paths(graph_compiler, paths, streams, weights)
            )
        return hypotheses


@dataclass(frozen=True)
class NBestRescoring(LateFusion, name="nbest"):
    sentences: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, sentences=f"[1, {MAX_FIRST_PASS_SIZE}]")

    def get_first_pass_hypotheses(self, lattice: Lattice) -> Fsa:
        return build_prefix_tree(lattice.find_nbest(self.sentences))


@dataclass(frozen=True)
class LatticeRescoring(LateFusion, name="lattice"):
    arcs_per_word: int = 20  # the size of the determinized lattice

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, arcs_per_word=f"[1, {MAX_FIRST_PASS_SIZE}]")

    def get_first_pass_hypotheses(self, lattice: Lattice) -> Fsa:
        return lattice.determinize(self.arcs_per_word)


def _merge_paths(
    graph_compiler: GraphCompiler, paths: Sequence[Ints], streams: list[int], weights: Floats
) -> Hypothesis:
    """Combine the pdf ids of each of `streams` with the word times of the highest-weighted one."""
    lexicon, graph = graph_compiler.lexicon, graph_compiler.decoding_graph
    hypotheses = [Hypothesis.from_arcs(lexicon, graph, path, weights) for path in paths]
    mean_weights = weights[:, streams].mean(axis=0)
    dominant = hypotheses[mean_weights.argmax()]
    pdf_ids = dominant.pdf_ids.copy()
    for stream, hypothesis in zip(streams, hypotheses, strict=True):
        pdf_ids[:, stream] = hypothesis.pdf_ids[:, stream]
    graph_score = mean_weights @ [hypothesis.graph_score for hypothesis in hypotheses]
    return Hypothesis(lexicon, dominant.word_starts, pdf_ids, weights, float(graph_score))
