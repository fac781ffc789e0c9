"""Garbage collector tuning, for processes that run only avsr."""

import atexit
import gc


def tune_gc() -> None:
    """Make cycle collection infrequent, and skip it at exit.

    Traversing numba's and SciPy's objects during import and at exit takes 20% of a short run.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
