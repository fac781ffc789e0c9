"""Audio-visual voice activity detection, and segmentation of long recordings."""

from dataclasses import dataclass

import cv2
import numpy as np

from avsr.base import Bools, Floats
from avsr.features.av_input import CONFIDENCE_KEY, AudioVisualInput
from avsr.media.endpointing import TimeRange
from avsr.signals.bands import (
    BAND_FRAME_SHIFT,
    SUBSAMPLING_FACTOR,
    compute_log_band_energies,
    split_into_chunks,
)
from avsr.signals.snr import LOG_TO_DB, track_floor

SMOOTHING_WINDOW, FLOOR_WINDOW, PEAK_WINDOW = 11, 301, 401  # band frames
RELATIVE_THRESHOLD = 0.4  # fraction of the local peak's dB above the noise floor
MIN_THRESHOLD = 4.0  # dB above the noise floor
MIN_PAUSE, MAX_PAUSE = 0.5, 1.5  # seconds: see `Segmenter._merge_runs`
MAX_SEGMENT_DURATION = 30.0
SEGMENTATION_RATIO = 1.5  # inputs longer than this times `max_train_duration` are segmented


def compute_speech_activity(av_input: AudioVisualInput) -> Floats:
    """Return a score for each band frame, which is > 1 during speech.

    The score sums each stream's dB above its noise floor. Acoustic noise reduces the audio term,
    so the visual term dominates at low SNR.
    """
    chunks = split_into_chunks(av_input)
    scores = np.concatenate([_score_audio(chunk) + _score_video(chunk) for chunk in chunks])
    peaks = cv2.dilate(scores, np.ones((PEAK_WINDOW, 1), np.uint8)).ravel()
    return scores / np.maximum(RELATIVE_THRESHOLD * peaks, MIN_THRESHOLD)


def _score_audio(av_input: AudioVisualInput) -> Floats:
    return _compute_db_above_floor(
        compute_log_band_energies(av_input), av_input.audio_mask[::SUBSAMPLING_FACTOR] > 0
    )


def _score_video(av_input: AudioVisualInput) -> Floats:
    """Score the energy of the visual features' deltas, each relative to its 20th percentile."""
    is_valid = av_input.video_mask[::SUBSAMPLING_FACTOR] > 0
    if not is_valid.any():
        return np.zeros(len(is_valid), np.float32)
    features = av_input.get_visual_features(next(k for k in av_input.series if k != CONFIDENCE_KEY))
    deltas = np.diff(features[::SUBSAMPLING_FACTOR], axis=0, prepend=features[:1])
    energies = cv2.blur(np.square(deltas), (1, SMOOTHING_WINDOW))
    baseline = np.quantile(energies[is_valid], 0.2, axis=0) + 1e-3 * energies.mean(axis=0) + 1e-12
    return _compute_db_above_floor(
        np.log(1 + (energies / baseline).mean(axis=1, keepdims=True)), is_valid
    )


def _compute_db_above_floor(log_energies: Floats, is_valid: Bools) -> Floats:
    """Average the dB of (frames, bands) `log_energies` above their floors; 0 if not `is_valid`."""
    masked = np.where(is_valid[:, None], log_energies, log_energies.max())
    smoothed = cv2.blur(masked, (1, SMOOTHING_WINDOW))
    db = LOG_TO_DB * (smoothed - track_floor(smoothed, FLOOR_WINDOW)).mean(axis=1)
    return (db * is_valid).astype(np.float32)


@dataclass(frozen=True)
class Segmenter:
    """Splits a long recording into segments that resemble the training cuts.

    The per-cut feature mean depends on the fraction of silence, so a segment must have about as
    much silence as a training cut.
    """

    margin: float = 0.6  # seconds of silence on each side of the speech
    max_train_duration: float = 10.0

    def needs_segmentation(self, duration: float) -> bool:
        return duration > min(SEGMENTATION_RATIO * self.max_train_duration, self._max_duration)

    def find_segments(self, av_input: AudioVisualInput) -> list[TimeRange]:
        """Detect the speech in `av_input`, and return its segments in seconds."""
        return self.segment(compute_speech_activity(av_input), av_input.duration)

    def segment(self, activity: Floats, duration: float) -> list[TimeRange]:
        """Return sorted, disjoint time ranges that cover all frames with `activity` > 1."""
        edges = np.flatnonzero(np.diff(activity > 1, prepend=False, append=False))
        runs = self._merge_runs((edges * BAND_FRAME_SHIFT).reshape(-1, 2).tolist())
        if not runs:
            return []
        starts, ends = np.concatenate([self._split_run(*run, activity) for run in runs]).T
        midpoints = (ends[:-1] + starts[1:]) / 2
        starts = np.maximum(starts - self.margin, [0.0, *midpoints])
        ends = np.minimum(ends + self.margin, [*midpoints, duration])
        return list(zip(starts.round(2).tolist(), ends.round(2).tolist(), strict=True))

    @property
    def _max_duration(self) -> float:
        return max(MAX_SEGMENT_DURATION, self.max_train_duration)

    def _merge_runs(self, runs: list[TimeRange]) -> list[TimeRange]:
        """Merge across pauses < MIN_PAUSE, then < MAX_PAUSE up to `max_train_duration`."""
        for pause, max_duration in ((MIN_PAUSE, np.inf), (MAX_PAUSE, self.max_train_duration)):
            runs, remaining = runs[:1], runs[1:]
            for start, end in remaining:
                if start - runs[-1][1] < pause and end - runs[-1][0] <= max_duration:
                    runs[-1] = (runs[-1][0], end)
                else:
                    runs.append((start, end))
        return runs

    def _split_run(self, start: float, end: float, activity: Floats) -> list[TimeRange]:
        """Split a run that is too long at the minimum of `activity` in its central half."""
        if end - start <= self._max_duration:
            return [(start, end)]
        first, last = (round((start + x * (end - start)) / BAND_FRAME_SHIFT) for x in (0.25, 0.75))
        split = (first + int(activity[first:last].argmin())) * BAND_FRAME_SHIFT
        return self._split_run(start, split, activity) + self._split_run(split, end, activity)
