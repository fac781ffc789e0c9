"""The interface of a search engine: best paths, posteriors and lattices."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Ints
from avsr.decoding.lattice import Lattice
from avsr.decoding.pruning import BeamOptions, needs_pruning
from avsr.decoding.state_lattice import StateLattice
from avsr.graph import DecodingGraph


@dataclass(frozen=True, eq=False)
class Posteriors:
    total_score: float  # log of the sum over all paths
    label_posteriors: Floats  # (frames, labels)
    arc_occupancies: Floats  # (arcs,) the expected count of each arc


@dataclass(frozen=True)
class Engine(ABC):
    """Searches a graph, given (frames, labels) log `scores`.

    Graph scores are multiplied by `lm_scale`, and `penalty` is subtracted for each word. A path is
    the graph's arc at each frame. A result is None if no complete path has that many frames.
    """

    beam_options: BeamOptions = BeamOptions()

    def find_best_path(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float = 1.0, penalty: float = 0.0
    ) -> Ints | None:
        lm_scales, penalties = np.array([[lm_scale], [penalty]], float)
        return self.find_best_paths(graph, scores[:, :, None], lm_scales, penalties)[0]

    def find_best_paths(
        self, graph: DecodingGraph, scores: Floats, lm_scales: Floats, penalties: Floats
    ) -> list[Ints | None]:
        """Find the best path for each lane of (frames, labels, lanes) `scores`.

        Lanes are independent searches that run in one pass over the graph. The search is exact
        unless `needs_pruning` is true.
        """
        if not needs_pruning(graph, len(scores)):
            return self.find_exact_paths(graph, scores, lm_scales, penalties)
        lanes = zip(scores.transpose(2, 0, 1), lm_scales, penalties, strict=True)
        return [self.find_pruned_path(graph, *lane) for lane in lanes]

    def make_lattice(
        self,
        graph: DecodingGraph,
        scores: Floats,
        lm_scale: float = 1.0,
        penalty: float = 0.0,
        lattice_beam: float | None = None,
    ) -> Lattice | None:
        """Make a word lattice. `lattice_beam` overrides the one in `beam_options`."""
        beam = self.beam_options.lattice_beam if lattice_beam is None else lattice_beam
        lattice_arcs = self.find_lattice_arcs(graph, scores, lm_scale, penalty, beam)
        if lattice_arcs is None:
            return None
        state_lattice = StateLattice.from_arcs(graph, scores, lm_scale, penalty, *lattice_arcs)
        return Lattice.from_state_lattice(state_lattice, beam)

    @abstractmethod
    def find_exact_paths(
        self, graph: DecodingGraph, scores: Floats, lm_scales: Floats, penalties: Floats
    ) -> list[Ints | None]:
        """Run `find_best_paths` without pruning."""

    @abstractmethod
    def find_pruned_path(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float
    ) -> Ints | None:
        """Run `find_best_path` with the first retry beam that leaves a complete path."""

    @abstractmethod
    def find_lattice_arcs(
        self, graph: DecodingGraph, scores: Floats, lm_scale: float, penalty: float, beam: float
    ) -> tuple[Ints, Ints] | None:
        """Return the frames and the graph arcs of the paths within `beam` of the best.

        Each (frame, arc) pair is on a complete path, and their order is arbitrary. An engine may
        narrow `beam` as long as more than `MAX_STATES_PER_FRAME` states per frame remain.
        """

    @abstractmethod
    def compute_posteriors(self, graph: DecodingGraph, scores: Floats) -> Posteriors | None:
        """Run the forward-backward algorithm."""
