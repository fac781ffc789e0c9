"""Detection of the segments in which a person who is near and facing the camera is speaking."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from avsr.base import Bools, Executor, Floats, Storable, UserError
from avsr.corpus import Utterance
from avsr.features import FRAME_SHIFT, AudioVisualInput, FilterBank, extract_visual_features
from avsr.features.transforms import Deltas, Splice
from avsr.lips import FaceTracker, Tracker, create_tracker
from avsr.media import probe_media, read_frames, read_samples
from avsr.media.endpointing import TimeRange, compute_power, detect_endpoints
from avsr.recognition import Recognizer
from avsr.signals.bands import split_into_chunks
from avsr.tasks.intent.head_pose import DEFAULT_THRESHOLDS, HeadPoseEstimator, HeadPoseThresholds
from avsr.tasks.regression import (
    CHUNK_SECONDS,
    NORMALIZATION_WINDOW,
    BimodalRegressor,
    RegressionFeatures,
    compute_moving_average,
    estimate_noise_floor,
)
from avsr.tasks.video_gate import VideoGate
from avsr.training import NoiseSweep

FILTER_BANK = FilterBank(bands=8)
SPLICE = Splice(context=5, stride=8)
DELTAS = Deltas(order=1, keep_static=False)
# The visual inputs are the first SIGNED_DIMS deltas, and the log power of each group of deltas.
# GROUP_OFFSETS has the first dimension of each group.
SIGNED_DIMS, GROUP_OFFSETS = 12, (0, 4, 12)
DYNAMIC_RANGE, POWER_FLOOR = 3.0, 0.01  # of a log energy below its peak; of the visual deltas
RELATIVE_POWER_FLOOR = 1e-3  # as a fraction of the mean power of the visual deltas
FEATURE_SMOOTHING_WINDOW, OUTPUT_SMOOTHING_WINDOW = 5, 15  # frames
# For an unknown face, a speech frame needs a face-specific detection within this centered window.
CONFIRMATION_WINDOW = 151  # frames
MAX_MOTION_CUTS = 120  # enough for the few parameters of `MotionFeatures`
SPEECH_THRESHOLD = 0.5
MIN_FRAMES = 20  # of a segment, and of a pause between segments
MIN_LEVEL_DBFS = -45.0  # lip motion with audio below this level is not speech

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    confidence: float


class VadFeatures(RegressionFeatures):
    """Voice activity features, invariant to gain, duration and the face's static appearance."""

    def compute_audio_features(self, av_input: AudioVisualInput) -> Floats:
        log_energies = compute_moving_average(
            FILTER_BANK.compute_features(av_input), FEATURE_SMOOTHING_WINDOW
        )
        peaks = cv2.dilate(log_energies, np.ones((NORMALIZATION_WINDOW, 1), np.uint8))
        log_snrs = log_energies - estimate_noise_floor(log_energies)
        return SPLICE(np.hstack([log_snrs, np.maximum(log_energies - peaks, -DYNAMIC_RANGE)]))

    def compute_visual_features(self, av_input: AudioVisualInput) -> Floats:
        deltas = DELTAS(self.visual_pipeline(av_input))
        offsets = [offset for offset in GROUP_OFFSETS if offset < deltas.shape[1]]
        powers = compute_moving_average(
            np.add.reduceat(deltas**2, offsets, axis=1), FEATURE_SMOOTHING_WINDOW
        )
        return SPLICE(np.hstack([np.log(powers + POWER_FLOOR), deltas[:, :SIGNED_DIMS]]))

    def compute_targets(
        self, cut: Utterance, clean: AudioVisualInput, noisy: AudioVisualInput
    ) -> Floats:
        """Label speech frames from the word times, or else by endpointing the clean audio."""
        time_ranges = cut.word_times or ([detect_endpoints(clean.samples)] if cut.words else [])
        return compute_time_mask(time_ranges, clean.frame_times)[:, None].astype(np.float32)


class MotionFeatures(VadFeatures):
    """The video's only feature is its relative speed, which generalizes to other faces."""

    def compute_visual_features(self, av_input: AudioVisualInput) -> Floats:
        deltas = DELTAS(self.visual_pipeline(av_input)[:, :SIGNED_DIMS])
        powers = compute_moving_average(
            np.square(deltas).sum(axis=1, keepdims=True), FEATURE_SMOOTHING_WINDOW
        )
        log_powers = np.log(powers + RELATIVE_POWER_FLOOR * powers.mean() + 1e-9)
        return SPLICE(log_powers - compute_moving_average(log_powers))


@dataclass(frozen=True, eq=False)
class UnknownFaceFallback:
    gate: VideoGate
    regressor: BimodalRegressor  # on `MotionFeatures`


def compute_time_mask(time_ranges: Sequence[TimeRange], times: Floats) -> Bools:
    """Return whether each of `times` lies in any of the half-open `time_ranges`."""
    starts, ends = np.reshape(time_ranges, (-1, 2)).T[:, :, None]
    return np.asarray(((starts <= times) & (times < ends)).any(axis=0))


@dataclass(frozen=True, eq=False)
class IntentDetector(Storable):
    type_tag = "intent_detector"

    tracker: Tracker
    features: VadFeatures
    regressor: BimodalRegressor
    fallback: UnknownFaceFallback | None = None

    @classmethod
    def fit(
        cls,
        recognizer: Recognizer,
        cuts: Sequence[Utterance],
        sweep: NoiseSweep,
        executor: Executor,
    ) -> Self:
        """Fit the voice activity predictor on `cuts`, with the visual features of `recognizer`."""
        features = VadFeatures.from_recognizer(recognizer)
        regressor = BimodalRegressor.fit(features, cuts, sweep, executor)
        motion_cuts = cuts[:: math.ceil(len(cuts) / MAX_MOTION_CUTS)]
        motion_features = MotionFeatures(features.visual_pipeline)
        fallback = UnknownFaceFallback(
            VideoGate.from_recognizer(recognizer),
            BimodalRegressor.fit(motion_features, motion_cuts, sweep, executor),
        )
        return cls(recognizer.tracker, features, regressor, fallback)

    def with_tracker(self, name: str | None, face: int | None) -> Self:
        tracker = create_tracker(name) if name else self.tracker
        return replace(self, tracker=tracker.with_options(face=face) if face else tracker)

    def detect_in_file(
        self,
        path: Path,
        thresholds: HeadPoseThresholds = DEFAULT_THRESHOLDS,
        min_level_dbfs: float = MIN_LEVEL_DBFS,
    ) -> list[Segment]:
        """Return the speech segments of a video file. If there are none, log the reason."""
        av_input, pose_mask = self.load_input(path, thresholds)
        segments = self.detect_segments(av_input, pose_mask, min_level_dbfs)
        if not segments and self.detect_segments(av_input, av_input.video_mask > 0, -np.inf):
            log.warning(
                "%s has lip motion, but outside the limits on face size, pose or audio level.", path
            )
        elif not segments:
            log.warning("%s: no speaking face was detected.", path)
        return segments

    def compute_speech_probabilities(self, av_input: AudioVisualInput) -> Floats:
        """Return the (frames,) probability that the tracked face is speaking."""
        chunks = split_into_chunks(av_input, CHUNK_SECONDS)
        outputs = np.concatenate([self._predict_chunk(chunk) for chunk in chunks])
        smoothed = compute_moving_average(outputs, OUTPUT_SMOOTHING_WINDOW)
        return smoothed[: av_input.frame_count, 0].clip(0, 1)

    def detect_segments(
        self, av_input: AudioVisualInput, pose_mask: Bools, min_level_dbfs: float = MIN_LEVEL_DBFS
    ) -> list[Segment]:
        """Return the speech segments within the (frames,) `pose_mask`.

        A segment that has audio is dropped if its level is below `min_level_dbfs`.
        """
        probabilities, segments = self.compute_speech_probabilities(av_input), []
        for start_frame, end_frame in _find_runs((probabilities > SPEECH_THRESHOLD) & pose_mask):
            start, end = round(start_frame * FRAME_SHIFT, 2), round(end_frame * FRAME_SHIFT, 2)
            is_quiet = compute_power(av_input.samples, (start, end)) < 10 ** (min_level_dbfs / 10)
            if not (is_quiet and av_input.audio_mask[start_frame:end_frame].any()):
                confidence = round(float(probabilities[start_frame:end_frame].mean()), 2)
                segments.append(Segment(start, end, confidence))
        return segments

    def load_input(
        self, path: Path, thresholds: HeadPoseThresholds = DEFAULT_THRESHOLDS
    ) -> tuple[AudioVisualInput, Bools]:
        """Load a video file, with the (frames,) mask of where its face satisfies `thresholds`."""
        if not (info := probe_media(path)).has_video:
            raise UserError(f"{path} has no video, which intent detection requires.")
        if info.duration < MIN_FRAMES * FRAME_SHIFT:
            raise UserError(f"{path} is too short: the minimum is {MIN_FRAMES * FRAME_SHIFT} s.")
        tracker, estimator = self.tracker, None
        if isinstance(tracker, FaceTracker):
            estimator = HeadPoseEstimator(tracker, min(info.width, info.height))
            landmarks = tracker.detect_landmarks(read_frames(path))
            track = tracker.stabilize(estimator.record_poses(landmarks))
        else:  # without a head model, every frame with a mouth passes the pose test
            track = tracker.track_file(path)
        extractors = self.features.visual_pipeline.extractor.get_visual_extractors()
        av_input = AudioVisualInput(
            info.duration, read_samples(path), extract_visual_features(track, extractors)
        )
        if not av_input.video_mask.any():
            raise UserError(
                f"{path} has no detectable face (--face counts from 1 at the left; "
                "for video of the mouth alone, use --tracker mouth)."
            )
        if not av_input.audio_mask.any():
            log.warning("%s has no audio: using video only.", path)
        elif info.length_warning:
            log.warning("%s: %s.", path, info.length_warning)
        pose_mask = av_input.video_mask > 0
        if estimator:
            pose_mask &= thresholds.is_satisfied(estimator.interpolate_poses(av_input.frame_times))
        return av_input, pose_mask

    def _predict_chunk(self, av_input: AudioVisualInput) -> Floats:
        """Return the (frames, 1) speech probabilities before smoothing."""
        if self.fallback is None:
            return self.regressor.predict(self.features, av_input)
        av_input, weight = self.fallback.gate.evaluate_input(av_input)
        specific = self.regressor.predict(self.features, av_input)
        if weight == 1:
            return specific
        motion_features = MotionFeatures(self.features.visual_pipeline)
        generic = self.fallback.regressor.predict(motion_features, av_input)
        # Relative speed does not distinguish speech from the jitter of a face at rest.
        smoothed = compute_moving_average(specific, OUTPUT_SMOOTHING_WINDOW)
        peaks = cv2.dilate(smoothed, np.ones((CONFIRMATION_WINDOW, 1), np.uint8))
        return weight * specific + (1 - weight) * generic * (peaks > SPEECH_THRESHOLD)


def _find_runs(mask: Bools) -> list[list[int]]:
    """Return [start, end) frames of the runs in `mask`, without gaps or runs under MIN_FRAMES."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    short_gaps = 1 + 2 * np.flatnonzero(np.diff(edges)[1::2] < MIN_FRAMES)
    runs = np.delete(edges, [short_gaps, short_gaps + 1]).reshape(-1, 2)
    return list(runs[runs[:, 1] - runs[:, 0] >= MIN_FRAMES].tolist())
