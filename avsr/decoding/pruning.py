"""Beam options, and the sizes above which a search is pruned."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from avsr.base import UserError
from avsr.graph import DecodingGraph

MAX_EXACT_ARCS = 100_000
MAX_EXACT_CELLS = 2**27  # frames x states: 0.5 GB of forward scores
MAX_TOKENS = 2**27  # frames x active states: 1 GB of back-pointers
MIN_ACTIVE = 200
REFERENCE_LM_SCALE = 10.0  # above this LM scale, search beams grow in proportion to it
RETRY_BEAMS = ((750.0, 20_000), (5000.0, 64_000), (1e7, 256_000))  # (beam, max_active)


@dataclass(frozen=True)
class BeamOptions:
    """Pruning thresholds. `beam` and `max_active` apply only where `needs_pruning` is true."""

    beam: float = 250.0  # keep the states that score within this of the frame's best
    max_active: int = 7000  # keep at most this many states per frame
    lattice_beam: float = 300.0  # keep in a lattice the paths that score within this of the best

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise UserError(f"{name} must be finite and > 0, got {value}.")

    def iter_retry_beams(self, frame_count: int, lm_scale: float) -> Iterator[tuple[float, int]]:
        """Yield the (beam, max_active) to try in turn, until one leaves a complete path."""
        active_limit = MAX_TOKENS // max(frame_count, 1)
        if active_limit < MIN_ACTIVE:
            raise UserError(
                f"Cannot search {frame_count} frames (the limit is {MAX_TOKENS // MIN_ACTIVE}): "
                "split the recording into shorter segments."
            )
        beam_scale = max(1.0, lm_scale / REFERENCE_LM_SCALE)
        beam, max_active = self.beam, self.max_active
        for min_beam, min_active in ((0.0, 0), *RETRY_BEAMS):
            yield max(beam, min_beam) * beam_scale, min(max(max_active, min_active), active_limit)


def needs_pruning(graph: DecodingGraph, frame_count: int) -> bool:
    return len(graph.sources) > MAX_EXACT_ARCS or frame_count * graph.state_count > MAX_EXACT_CELLS
