"""Signal power, and energy-based detection of the start and end of speech."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from avsr.base import Bools, Ints
from avsr.media.audio import SAMPLE_RATE, Samples

TimeRange = tuple[float, float]  # (start, end) in seconds

BLOCK_SIZE = SAMPLE_RATE // 100

# A vowel is within _VOWEL_RANGE_DB of the peak for at least _MIN_VOWEL_BLOCKS, which excludes
# clicks (too short) and breaths (too weak).
_VOWEL_RANGE_DB, _MIN_VOWEL_BLOCKS = 15.0, 5
# Adjacent consonants are within _CONSONANT_RANGE_DB, possibly after a stop closure.
_CONSONANT_RANGE_DB, _MAX_CLOSURE_BLOCKS = 30.0, 6
_MIN_DYNAMIC_RANGE_DB = 3.0
_MIN_THRESHOLD_FRACTION = 0.35  # of the range from the noise floor to the peak, in dB


def compute_power(samples: Samples, time_range: TimeRange | None = None) -> float:
    """Return the mean square of `samples`, or of those in `time_range`; 0 if there are none."""
    if time_range is not None:
        start, end = (max(round(time * SAMPLE_RATE), 0) for time in time_range)
        samples = samples[start:end]
    return float(samples @ samples) / max(len(samples), 1)


def split_into_blocks(samples: Samples) -> Samples:
    """Reshape `samples` to (blocks, BLOCK_SIZE), dropping an incomplete last block."""
    return samples[: len(samples) // BLOCK_SIZE * BLOCK_SIZE].reshape(-1, BLOCK_SIZE)


def detect_endpoints(samples: Samples) -> TimeRange:
    """Return the time range of the speech in `samples`, or all of a stationary signal.

    Uses two energy thresholds, after Rabiner and Sambur (1975): the upper one detects vowels, and
    the lower one extends them to the adjacent consonants.
    """
    powers = split_into_blocks(samples).var(axis=1)
    nonzero_blocks = np.flatnonzero(powers)  # digital silence is padding, not the noise floor
    if len(nonzero_blocks) < _MIN_VOWEL_BLOCKS:
        return 0.0, len(samples) / SAMPLE_RATE
    log_energies = 10 * np.log10(powers + 1e-12)
    sustained_energies = sliding_window_view(log_energies, _MIN_VOWEL_BLOCKS).min(axis=1)
    peak, floor = sustained_energies.max(), np.percentile(log_energies[nonzero_blocks], 10)
    threshold = max(peak - _CONSONANT_RANGE_DB, floor + _MIN_THRESHOLD_FRACTION * (peak - floor))
    vowel_blocks = np.flatnonzero(sustained_energies >= max(peak - _VOWEL_RANGE_DB, threshold))
    if len(vowel_blocks) == 0 or peak - floor < _MIN_DYNAMIC_RANGE_DB:
        start, end = nonzero_blocks[0], nonzero_blocks[-1] + 1
    else:
        starts, ends = _find_runs(log_energies >= threshold)
        start = starts[np.searchsorted(starts, vowel_blocks[0], side="right") - 1]
        end = ends[np.searchsorted(ends, vowel_blocks[-1], side="right")]
    return int(start) * BLOCK_SIZE / SAMPLE_RATE, int(end) * BLOCK_SIZE / SAMPLE_RATE


def _find_runs(is_active: Bools) -> tuple[Ints, Ints]:
    """Return the starts and exclusive ends of the active runs, merged across stop closures."""
    blocks = np.flatnonzero(is_active)
    breaks = np.flatnonzero(np.diff(blocks) > _MAX_CLOSURE_BLOCKS + 1)
    return blocks[np.r_[0, breaks + 1]], blocks[np.r_[breaks, -1]] + 1
