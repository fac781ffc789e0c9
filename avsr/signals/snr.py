"""Blind frame-level SNR estimation by tracking the noise floor and the peak of each band."""

from functools import lru_cache

import cv2
import numpy as np

from avsr.base import Floats
from avsr.features import AudioVisualInput, FilterBank

FILTER_BANK = FilterBank(bands=12, dynamic_range=45.0)
LOG_TO_DB = 10 / np.log(10)
SMOOTHING_WINDOW, PEAK_WINDOW = 5, 301  # frames
FLOOR_WINDOWS = (41, 151)  # frames: the first tracks noise bursts, the second ignores long words


@lru_cache(maxsize=1)  # a sweep asks for one input once for each system
def estimate_frame_snr(av_input: AudioVisualInput) -> Floats:
    """Return (frames, len(FLOOR_WINDOWS)) peak-to-floor ratios in dB, averaged over bands."""
    if not av_input.audio_mask.any():
        return np.zeros((av_input.frame_count, len(FLOOR_WINDOWS)), np.float32)
    log_energies = cv2.blur(FILTER_BANK.compute_features(av_input), (1, SMOOTHING_WINDOW))
    floors = np.array([track_floor(log_energies, length) for length in FLOOR_WINDOWS])
    peaks = cv2.dilate(log_energies, np.ones((PEAK_WINDOW, 1), np.uint8))
    return LOG_TO_DB * (peaks - floors).mean(axis=2).T


def track_floor(values: np.ndarray, window_length: int) -> Floats:
    """Apply a morphological opening along axis 0, removing peaks shorter than `window_length`."""
    return np.asarray(
        cv2.morphologyEx(values, cv2.MORPH_OPEN, np.ones((window_length, 1), np.uint8))
    )
