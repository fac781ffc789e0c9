"""Array type aliases (docstrings give the shapes), and index helpers for ragged arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]


def is_valid_index_array(indices: Ints, size: int) -> bool:
    """Return whether all `indices` are integers in [0, size). Kernels do not check bounds."""
    if indices.size == 0:
        return True
    return indices.dtype.kind in "iu" and bool(indices.min() >= 0 and indices.max() < size)


def concat_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate `arange(start, start + length)` over the pairs of `starts` and `lengths`."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - (ends - lengths), lengths) + np.arange(ends[-1] if len(ends) else 0)
