"""The engine that searches with k2."""

import functools

import k2
import numpy as np
import torch

from avsr.base import Floats, Ints
from avsr.decoding.engine import Engine, Posteriors
from avsr.decoding.k2_fsa import to_k2_fsa
from avsr.decoding.pruning import MIN_ACTIVE, needs_pruning
from avsr.graph import DecodingGraph

# k2's output beams: it keeps the arcs of the paths that score within these of the best.
BEST_PATH_BEAM = 0.5
POSTERIOR_BEAM = 25.0
# `intersect_dense` compares float32 sums over the whole cut with the output beam. From about 45 s
# of noisy audio, their rounding error exceeds the beam and disconnects the best path. It also
# stores frames, states and labels in 16 bits. `intersect_dense_pruned` is slower, but has neither
# limit, because it sums over windows of 30 frames.
MAX_DENSE_FRAMES = 3000
MAX_DENSE_INDEX = 2**16 - 2
SAFE_OUTPUT_BEAM = 10.0  # exceeds the rounding error within a window
UNLIMITED_BEAM = 1e10

get_k2_fsa = functools.lru_cache(maxsize=16)(to_k2_fsa)


class K2Engine(Engine):
    def find_exact_paths(
        self, graph: DecodingGraph, scores: Floats, lm_scales: Floats, penalties: Floats
    ) -> list[Ints | None]:
        fsas = _make_scaled_fsas(graph, lm_scales, penalties)
        lattices = _intersect_exact(fsas, scores.transpose(2, 0, 1), BEST_PATH_BEAM)
        # The lanes have the same graph and frame count, so either all have a path or none has.
        return [None] * len(lm_scales) if lattices is None else _backtrace(lattices)

    def find_pruned_path(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float
    ) -> Ints | None:
        lattice = self._intersect(graph, scores, lm_scale, penalty, BEST_PATH_BEAM)
        return None if lattice is None else _backtrace(lattice)[0]

    def find_lattice_arcs(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float, beam: float
    ) -> tuple[Ints, Ints] | None:
        lattice = self._intersect(graph, scores, lm_scale, penalty, beam)
        return None if lattice is None else _get_emitting_arcs(lattice)[:2]

    def compute_posteriors(self, graph: DecodingGraph, scores: Floats) -> Posteriors | None:
        fsas = k2.create_fsa_vec([get_k2_fsa(graph)])
        if (lattice := _intersect_exact(fsas, scores[None], POSTERIOR_BEAM)) is None:
            return None
        total_score = lattice.get_tot_scores(use_double_scores=True, log_semiring=True).item()
        log_posteriors = lattice.get_arc_post(use_double_scores=True, log_semiring=True)
        frames, arcs, indices = _get_emitting_arcs(lattice)
        posteriors = log_posteriors.exp().numpy()[indices]
        label_posteriors = np.zeros(scores.shape, np.float32)
        np.add.at(label_posteriors, (frames, graph.labels[arcs]), posteriors)
        arc_occupancies = np.bincount(arcs, posteriors, len(graph.sources)).astype(float)
        total_score += scores.max(axis=1).sum(dtype=np.float64)
        return Posteriors(total_score, label_posteriors, arc_occupancies)

    def _intersect(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float, beam: float
    ) -> k2.Fsa | None:
        """Return a connected lattice with output beam `beam`, pruning the search if necessary."""
        fsas = _get_scaled_fsa(graph, lm_scale, penalty)
        if not needs_pruning(graph, len(scores)):
            lattice = _intersect_exact(fsas, scores[None], beam)
            return None if lattice is None else k2.connect(lattice)
        dense = make_dense_fsas(torch.tensor(scores).float()[None])
        for search_beam, max_active in self.beam_options.iter_retry_beams(len(scores), lm_scale):
            limits = search_beam, min(beam, search_beam), min(MIN_ACTIVE, max_active - 1)
            lattice = k2.intersect_dense_pruned(
                fsas, dense, *limits, max_active, frame_idx_name="frames"
            )
            if (lattice := k2.connect(lattice)).num_arcs:
                return lattice
            beam = max(beam, SAFE_OUTPUT_BEAM)
        return None


def make_dense_fsas(scores: torch.Tensor) -> k2.DenseFsaVec:
    """Convert (lanes, frames, labels) `scores`, subtracting each frame's maximum."""
    lane_count, frame_count, _ = scores.shape
    shifted = scores - scores.detach().amax(dim=2, keepdim=True)
    segments = [[lane, 0, frame_count] for lane in range(lane_count)]
    padded = torch.nn.functional.pad(shifted, (1, 0))  # label 0 is epsilon
    return k2.DenseFsaVec(padded, torch.tensor(segments, dtype=torch.int32))


def _make_scaled_fsas(graph: DecodingGraph, lm_scales: Floats, penalties: Floats) -> k2.Fsa:
    """Make an FsaVec with a copy of `graph` for each LM scale and penalty."""
    fsa = get_k2_fsa(graph)
    fsas = k2.create_fsa_vec([fsa] * len(lm_scales))
    scores = np.concatenate(graph.scale_scores(lm_scales, penalties))[fsa.graph_arcs.numpy()]
    fsas.scores = torch.from_numpy(scores.T.ravel())
    return fsas


@functools.lru_cache(maxsize=2)
def _get_scaled_fsa(graph: DecodingGraph, lm_scale: float, penalty: float) -> k2.Fsa:
    return _make_scaled_fsas(graph, np.array([lm_scale]), np.array([penalty]))


def _intersect_exact(fsas: k2.Fsa, scores: Floats, beam: float) -> k2.Fsa | None:
    """Search (lanes, frames, labels) `scores` without pruning. None if a lane has no path."""
    dense = make_dense_fsas(torch.from_numpy(scores).float())
    state_count = fsas.arcs.tot_size(1) // len(scores)
    _, frame_count, label_count = scores.shape
    if frame_count <= MAX_DENSE_FRAMES and max(state_count, label_count) <= MAX_DENSE_INDEX:
        lattices = k2.intersect_dense(fsas, dense, beam, frame_idx_name="frames")
        if _has_complete_paths(lattices):
            return lattices
    limits = UNLIMITED_BEAM, max(beam, SAFE_OUTPUT_BEAM), 0, state_count
    lattices = k2.intersect_dense_pruned(fsas, dense, *limits, frame_idx_name="frames")
    return lattices if _has_complete_paths(lattices) else None


def _has_complete_paths(lattices: k2.Fsa) -> bool:
    if lattices.num_arcs == 0:
        return False
    return bool(
        lattices.get_tot_scores(use_double_scores=True, log_semiring=False).isfinite().all()
    )


def _backtrace(lattices: k2.Fsa) -> list[Ints | None]:
    arcs = k2.shortest_path(lattices, use_double_scores=True).graph_arcs.numpy()
    return list(arcs.reshape(lattices.shape[0], -1)[:, :-1])


def _get_emitting_arcs(lattice: k2.Fsa) -> tuple[Ints, Ints, Ints]:
    """Return the frame, graph arc and lattice index of each arc except the final arcs."""
    indices = np.flatnonzero(lattice.labels.numpy() > 0)
    return lattice.frames.numpy()[indices], lattice.graph_arcs.numpy()[indices], indices
