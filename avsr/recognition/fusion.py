"""Fusion: how the scores of several streams are decoded together."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Ints, Registrable, split_into_chunks
from avsr.decoding import Engine
from avsr.decoding.numba_engine import compute_weighted_scores
from avsr.decoding.simd import LANE_COUNT
from avsr.graph import DecodingGraph, GraphCompiler, Lexicon
from avsr.recognition.hypothesis import Hypothesis
from avsr.recognition.weights import DecodingParams, UtteranceScores

MIN_SIMD_LANES = 5  # with fewer parameter sets, a scalar pass for each is faster
MAX_TRELLIS_CELLS = 2**25  # frames x graph states x lanes in one pass


class Fusion(Registrable):
    @abstractmethod
    def decode(
        self,
        graph_compiler: GraphCompiler,
        scores: UtteranceScores,
        params: Sequence[DecodingParams],
        engine: Engine,
    ) -> list[Hypothesis | None]:
        """Return the best hypothesis for each of `params`, or None where no path is complete."""


@dataclass(frozen=True)
class JointDecoding(Fusion, name="joint"):
    """One search over the weighted sum of the streams' log-likelihoods."""

    def decode(
        self,
        graph_compiler: GraphCompiler,
        scores: UtteranceScores,
        params: Sequence[DecodingParams],
        engine: Engine,
    ) -> list[Hypothesis | None]:
        lexicon, graph = graph_compiler.lexicon, graph_compiler.decoding_graph
        return find_best_hypotheses(lexicon, graph, scores, params, engine)


def find_best_hypotheses(
    lexicon: Lexicon,
    graph: DecodingGraph,
    scores: UtteranceScores,
    params: Sequence[DecodingParams],
    engine: Engine,
) -> list[Hypothesis | None]:
    """Search `graph` once for each of `params`, in SIMD lanes where that is faster."""
    cell_count = scores.av_input.frame_count * graph.state_count * LANE_COUNT
    uses_simd = cell_count <= MAX_TRELLIS_CELLS and len(params) >= MIN_SIMD_LANES
    hypotheses: list[Hypothesis | None] = []
    for lanes in split_into_chunks(params, LANE_COUNT if uses_simd else 1):
        weights = [lane.weighting.compute_weights(scores) for lane in lanes]
        lm_scales, penalties = np.array([(p.lm_scale, p.word_insertion_penalty) for p in lanes]).T
        label_scores = compute_label_scores(graph.pdf_ids, scores, weights)
        paths = engine.find_best_paths(graph, label_scores, lm_scales, penalties)
        hypotheses += [
            None if arcs is None else Hypothesis.from_arcs(lexicon, graph, arcs, lane_weights)
            for arcs, lane_weights in zip(paths, weights, strict=True)
        ]
    return hypotheses


def compute_label_scores(
    pdf_ids: Ints, scores: UtteranceScores, weights: Sequence[Floats]
) -> Floats:
    """Return (frames, labels, lanes) weighted sums of the streams' log-likelihoods.

    `pdf_ids` is (labels, streams), and `weights` has a (frames, streams) array for each lane.
    """
    log_likelihoods = [stream.log_likelihoods for stream in scores.stream_scores]
    return compute_weighted_scores(log_likelihoods, pdf_ids, np.stack(weights, axis=2))
