"""The engine that searches with numba kernels."""

from collections.abc import Sequence

import numpy as np

from avsr.base import Floats, Ints, UserError, is_valid_index_array
from avsr.decoding import dense_kernels
from avsr.decoding.beam_search import run_beam_search
from avsr.decoding.engine import Engine, Posteriors
from avsr.decoding.lattice_search import ForwardScores, find_arcs_within_beam
from avsr.decoding.pruning import needs_pruning
from avsr.decoding.simd import allocate_aligned, as_kernel_array, group_lanes, select_lanes
from avsr.graph import DecodingGraph

MAX_CELLS = 2**28  # frames x states x lanes: 1 GB of forward scores


class NumbaEngine(Engine):
    def find_exact_paths(
        self, graph: DecodingGraph, scores: Floats, lm_scales: Floats, penalties: Floats
    ) -> list[Ints | None]:
        paths: list[Ints | None] = []
        for lanes in group_lanes(len(lm_scales)):
            arcs, lane_scores = _prepare_inputs(graph, select_lanes(scores, lanes))
            arc_scores, final_scores = graph.scale_scores(lm_scales[lanes], penalties[lanes])
            forward = _run_viterbi(arcs, lane_scores, arc_scores)
            totals = forward[-1] + final_scores
            inputs = forward, arcs, lane_scores, arc_scores, totals.argmax(axis=0)
            has_path = totals.max() > -np.inf
            paths += list(dense_kernels.backtrace(*inputs)) if has_path else [None] * len(lanes)
        return paths[: len(lm_scales)]

    def find_pruned_path(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float
    ) -> Ints | None:
        history = run_beam_search(graph, scores, lm_scale, penalty, self.beam_options)
        return None if history is None else history.backtrace(graph)

    def find_lattice_arcs(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float, beam: float
    ) -> tuple[Ints, Ints] | None:
        inputs = graph, scores, lm_scale, penalty
        if not needs_pruning(graph, len(scores)):
            forward = _compute_dense_forward_scores(*inputs)
        elif history := run_beam_search(*inputs, self.beam_options, keep_scores=True):
            forward = ForwardScores(history.offsets, history.get_states(graph), history.scores)
        else:
            forward = None
        return None if forward is None else find_arcs_within_beam(*inputs, forward, beam)

    def compute_posteriors(self, graph: DecodingGraph, scores: Floats) -> Posteriors | None:
        inputs = *_prepare_inputs(graph, scores), graph.scores
        forward = dense_kernels.compute_forward_scores(*inputs)
        totals = forward[-1] + graph.final_scores
        total_score = float(np.logaddexp.reduce(totals))
        if total_score == -np.inf:
            return None
        final_posteriors = np.exp(totals - total_score)
        occupancies = dense_kernels.compute_occupancies(*inputs, forward, final_posteriors)
        return Posteriors(total_score, *occupancies)


def compute_weighted_scores(
    stream_scores: Sequence[Floats], pdf_ids: Ints, weights: Floats
) -> Floats:
    """Return (frames, labels, lanes): the weighted sums of (frames, pdfs) `stream_scores`.

    `pdf_ids` is (labels, streams), as in a graph, and `weights` is (frames, streams, lanes).
    """
    frame_count, stream_count, lane_count = weights.shape
    if not (
        {len(scores) for scores in stream_scores} == {frame_count}
        and len(stream_scores) == pdf_ids.shape[1] == stream_count
        and is_valid_index_array(pdf_ids, min(scores.shape[1] for scores in stream_scores))
    ):
        raise UserError("The model's streams do not fit its HMMs: copy or train it again.")
    inputs, outputs = (tuple(stream_scores), np.ascontiguousarray(pdf_ids.T, np.uint32)), []
    for lanes in group_lanes(lane_count):
        lane_weights = np.ascontiguousarray(select_lanes(weights, lanes), np.float32)
        outputs.append(allocate_aligned((frame_count, len(pdf_ids), len(lanes))))
        dense_kernels.sum_weighted_scores(
            as_kernel_array(outputs[-1]), *inputs, as_kernel_array(lane_weights)
        )
    return (np.dstack(outputs) if len(outputs) > 1 else outputs[0])[..., :lane_count]


def _prepare_inputs(
    graph: DecodingGraph, scores: Floats
) -> tuple[dense_kernels.IncomingArcs, Floats]:
    if scores[:, 0].size * graph.state_count > MAX_CELLS:
        raise UserError(
            f"Cannot search {len(scores)} frames on a graph of {graph.state_count} states: "
            "split the recording into shorter segments."
        )
    # With unsigned indices, numba omits the test for negative ones in every inner loop.
    arcs = (
        graph.incoming_offsets.view(np.uint32),
        graph.sources.view(np.uint32),
        graph.labels.view(np.uint32),
    )
    return arcs, np.ascontiguousarray(scores, np.float32)


def _run_viterbi(arcs: dense_kernels.IncomingArcs, scores: Floats, arc_scores: Floats) -> Floats:
    """Return the (frames + 1, states, lanes) forward scores."""
    forward = allocate_aligned((len(scores) + 1, len(arcs[0]) - 1, scores.shape[2]))
    dense_kernels.run_viterbi(
        as_kernel_array(forward), arcs, as_kernel_array(scores), as_kernel_array(arc_scores)
    )
    return forward


def _compute_dense_forward_scores(
    graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float
) -> ForwardScores | None:
    arc_scores, final_scores = graph.scale_scores(np.array([lm_scale]), np.array([penalty]))
    forward = _run_viterbi(*_prepare_inputs(graph, scores[..., None]), arc_scores)
    forward[-1] += final_scores
    if forward[-1].max() == -np.inf:
        return None
    offsets = np.arange(len(forward) + 1) * graph.state_count
    return ForwardScores(offsets, np.empty(0, np.int32), forward.ravel())
