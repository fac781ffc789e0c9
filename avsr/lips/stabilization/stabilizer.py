"""Conversion of per-frame landmarks to a stabilized mouth ROI.

The ROI follows the head, not the lips. Its position and angle are smoothed lightly and its scale
heavily. The mouth's position within the face is a running median over several seconds.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from avsr.base import Bools, Floats, Pixels
from avsr.lips.geometry import Points, SimilarityTransform, to_pairs, to_points
from avsr.lips.landmarks import (
    NEUTRAL_INNER,
    NEUTRAL_MOUTH_CENTER,
    NEUTRAL_OUTER,
    FrameLandmarks,
    estimate_mouth_center,
)
from avsr.lips.mouths import (
    CROP_CENTER,
    CROP_SIZE,
    DETECTION_THRESHOLD,
    INTEROCULAR_DISTANCE,
    INTERPOLATED_CONFIDENCE,
    Mouths,
)
from avsr.lips.stabilization.smoothing import MedianSmoother, Smoother

BLOCK_FRAMES = 300
CONTEXT_FRAMES = 100  # on each side of a block, so that filtering is continuous across blocks
ANGLE_RADIUS_FACTOR, SCALE_RADIUS_FACTOR = 3, 10  # angle and scale vary more slowly than position
MOUTH_MEDIAN_SECONDS = 3.0
SHOT_CHANGE_THRESHOLD = 0.25  # pose change between frames, in interocular distances
BLANK_IMAGE = np.full((CROP_SIZE, CROP_SIZE), 128, np.uint8)


@dataclass(frozen=True)
class RoiStabilizer:
    smoother: Smoother
    max_gap_seconds: float  # longer gaps in the track are not interpolated
    has_images: bool
    has_brows: bool

    def iter_blocks(self, landmarks: Iterable[FrameLandmarks]) -> Iterator[Mouths]:
        window: list[FrameLandmarks] = []
        block_start = 0
        for frame in landmarks:
            window.append(frame)
            if len(window) == block_start + BLOCK_FRAMES + CONTEXT_FRAMES:
                yield self._stabilize_window(window, slice(block_start, block_start + BLOCK_FRAMES))
                window, block_start = window[-2 * CONTEXT_FRAMES :], CONTEXT_FRAMES
        if window:
            yield self._stabilize_window(window, slice(block_start, len(window)))

    def _stabilize_window(self, window: Sequence[FrameLandmarks], block: slice) -> Mouths:
        times = np.array([frame.time for frame in window])
        confidence = np.array([frame.confidence for frame in window])
        is_detected = confidence >= DETECTION_THRESHOLD
        frame_period = max(float(np.median(np.diff(times))), 1e-3) if len(times) > 1 else 1.0
        is_interpolated = _find_short_gaps(is_detected, round(self.max_gap_seconds / frame_period))
        transforms = self._compute_crop_transforms(
            window, is_detected, is_interpolated, frame_period
        )

        def map_points(name: str, neutral: Points) -> Floats:
            points = [getattr(frame, name) for frame in window]
            return _map_to_crop(points, transforms, is_detected, neutral)[block]

        return Mouths(
            times=times[block],
            confidence=np.where(is_detected, confidence, INTERPOLATED_CONFIDENCE * is_interpolated)[
                block
            ],
            images=_extract_crops(window, transforms, is_detected, block)
            if self.has_images
            else None,
            outer=map_points("outer", NEUTRAL_OUTER),
            inner=map_points("inner", NEUTRAL_INNER),
            brows=map_points("brows", np.zeros(10, complex)) if self.has_brows else None,
            to_source=np.array([transform.to_matrix() for transform in transforms[block]]),
        )

    def _compute_crop_transforms(
        self,
        window: Sequence[FrameLandmarks],
        is_detected: Bools,
        is_interpolated: Bools,
        frame_period: float,
    ) -> list[SimilarityTransform]:
        """Compute each frame's transform from crop coordinates to source pixels."""
        detected_indices = np.flatnonzero(is_detected)
        if len(detected_indices) == 0:
            return [SimilarityTransform()] * len(window)
        detected_frames = [window[t] for t in detected_indices.tolist()]
        origins, axes = np.array([frame.pose for frame in detected_frames]).T
        mouth_centers = np.array(
            [estimate_mouth_center(frame.pose, frame.outer) for frame in detected_frames]
        )
        parameters = np.column_stack(
            [
                to_pairs(origins),
                np.unwrap(np.angle(axes)),
                np.log(abs(axes)),
                to_pairs(mouth_centers),
            ]
        )
        pose_changes = np.maximum(abs(np.diff(origins)), abs(np.diff(axes))) / abs(axes[1:])
        lost_counts = np.diff(np.cumsum(~(is_detected | is_interpolated))[detected_indices])
        boundaries = np.flatnonzero((pose_changes > SHOT_CHANGE_THRESHOLD) | (lost_counts > 0)) + 1
        for start, stop in pairwise([0, *boundaries, len(detected_indices)]):
            frames = detected_indices[start:stop] - detected_indices[start]
            shot = _interpolate_frames(parameters[start:stop], frames, np.arange(frames[-1] + 1))
            parameters[start:stop] = self._smooth_shot(shot, frame_period)[frames]
        smoothed = _interpolate_frames(parameters, detected_indices, np.arange(len(window)))
        axes = np.exp(smoothed[:, 3] + 1j * smoothed[:, 2])
        centers = to_points(smoothed[:, :2]) + axes * to_points(smoothed[:, 4:])
        corners = centers - axes / INTEROCULAR_DISTANCE * CROP_CENTER
        return list(
            map(SimilarityTransform, corners.tolist(), (axes / INTEROCULAR_DISTANCE).tolist())
        )

    def _smooth_shot(self, shot: Floats, frame_period: float) -> Floats:
        """Smooth (T, 6) parameters: nose x and y, angle, log scale, and mouth center x and y."""
        radius = self.smoother.seconds / frame_period
        return np.hstack(
            [
                self.smoother.smooth(shot[:, :2], radius),
                self.smoother.smooth(shot[:, 2:3], radius * ANGLE_RADIUS_FACTOR),
                self.smoother.smooth(shot[:, 3:4], radius * SCALE_RADIUS_FACTOR),
                MedianSmoother().smooth(
                    shot[:, 4:], min(MOUTH_MEDIAN_SECONDS / frame_period, CONTEXT_FRAMES)
                ),
            ]
        )


def _find_short_gaps(is_detected: Bools, max_length: int) -> Bools:
    """Mask the gaps in `is_detected` of at most `max_length` frames that adjoin a detection."""
    mask = np.zeros_like(is_detected)
    edges = np.flatnonzero(np.diff(is_detected, prepend=True, append=True))
    for start, stop in edges.reshape(-1, 2):
        mask[start:stop] = stop - start <= max_length and is_detected.any()
    return mask


def _interpolate_frames(
    values: Floats, known_frames: Sequence[int] | np.ndarray, frames: np.ndarray
) -> Floats:
    """Interpolate `values` at `frames`: linear between `known_frames`, constant outside them."""
    if len(known_frames) == len(frames):
        return values
    positions = np.interp(frames, known_frames, np.arange(len(known_frames)))
    before, after = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    weights = (positions - before).reshape(-1, *[1] * (values.ndim - 1))
    return (1 - weights) * values[before] + weights * values[after]


def _map_to_crop(
    points: Sequence[Points | None],
    transforms: Sequence[SimilarityTransform],
    is_detected: Bools,
    neutral: Points,
) -> Floats:
    """Map `points` to (T, K, 2) crop coordinates, interpolating where not `is_detected`.

    If there is no detection, use `neutral`, which is in face coordinates.
    """
    detected_indices = np.flatnonzero(is_detected).tolist()
    if not detected_indices:
        placeholder = to_pairs(
            CROP_CENTER + INTEROCULAR_DISTANCE * (neutral - NEUTRAL_MOUTH_CENTER)
        )
        return np.repeat(placeholder[None], len(is_detected), axis=0).astype(np.float32)
    corners, axes = np.array([transforms[t] for t in detected_indices]).T[:, :, None]
    local = to_pairs((np.array([points[t] for t in detected_indices]) - corners) / axes)
    return _interpolate_frames(local, detected_indices, np.arange(len(is_detected))).astype(
        np.float32
    )


def _extract_crops(
    window: Sequence[FrameLandmarks],
    transforms: Sequence[SimilarityTransform],
    is_detected: Bools,
    block: slice,
) -> Pixels:
    """Extract the crops of `block`. Where not `is_detected`, blend the nearest detected crops."""

    def extract_crop(t: int) -> Pixels:
        region = window[t].gray_region
        return (
            BLANK_IMAGE
            if region is None
            else region.extract_patch(transforms[t], (CROP_SIZE, CROP_SIZE))
        )

    detected_indices = np.flatnonzero(is_detected)
    images = np.repeat(BLANK_IMAGE[None], block.stop - block.start, axis=0)
    for row, t in enumerate(range(block.start, block.stop)):
        if is_detected[t]:
            images[row] = extract_crop(t)
        elif len(detected_indices):
            next_index = np.searchsorted(detected_indices, t)
            nearest = detected_indices[max(0, next_index - 1) : next_index + 1]
            neighbor_crops = np.array([extract_crop(neighbor) for neighbor in nearest], np.float32)
            images[row] = np.rint(_interpolate_frames(neighbor_crops, nearest, np.array([t]))[0])
    return images
