"""Creation of an engine from the value of `--engine`."""

import logging

from avsr.decoding.engine import Engine
from avsr.decoding.k2_fsa import has_k2, require_k2
from avsr.decoding.numba_engine import NumbaEngine
from avsr.decoding.pruning import BeamOptions

log = logging.getLogger(__name__)


def create_engine(
    name: str, auto: str = "numba", beam_options: BeamOptions | None = None
) -> Engine:
    """Create the engine `k2` or `numba`. The name `auto` selects `auto` if that is installed."""
    if name == "auto":
        name = auto if has_k2() else "numba"
    log.info("Search runs on %s.", name)
    if name == "numba":
        return NumbaEngine(beam_options or BeamOptions())
    require_k2("--engine k2")
    from avsr.decoding.k2_engine import K2Engine

    return K2Engine(beam_options or BeamOptions())
