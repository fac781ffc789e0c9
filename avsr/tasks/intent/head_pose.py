"""Head pose estimation, to test whether a face is near the camera and facing it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from avsr.base import Bools, Floats
from avsr.lips import FrameLandmarks
from avsr.lips.geometry import ImageRegion, SimilarityTransform
from avsr.lips.shape_model import HEAD_GEOMETRY, load_shape_model
from avsr.lips.tracker import ShapeTracker

SAMPLING_INTERVAL = 0.2  # seconds between pose estimates
MEDIAN_WINDOW = 5  # pose estimates
# The horizontal offset of the nose from the midpoint of the eyes is NOSE_DEPTH * sin(yaw), in
# interocular distances. The shape model was trained on frontal faces, so this is much less than
# the depth of a real nose.
NOSE_DEPTH = 0.1
EYES, NOSE = slice(0, 4), slice(4, 8)  # indices of the head model's landmarks


@dataclass(frozen=True)
class HeadPoseThresholds:
    min_size: float = 0.1  # outer interocular distance / the shorter side of the frame
    max_yaw: float = 35.0  # degrees, in either direction
    max_roll: float = 25.0

    def is_satisfied(self, poses: Floats) -> Bools:
        """Return a (frames,) mask for (frames, 3) `poses` of size, yaw and roll."""
        sizes, yaws, rolls = poses.T
        is_frontal = (abs(yaws) <= self.max_yaw) & (abs(rolls) <= self.max_roll)
        return is_frontal & (sizes >= self.min_size)


DEFAULT_THRESHOLDS = HeadPoseThresholds()


class HeadPoseEstimator:
    """Samples the head pose from a tracker's landmarks as they are iterated."""

    def __init__(self, tracker: ShapeTracker, frame_size: int) -> None:
        """`frame_size` is the shorter side of the video frame, in pixels."""
        self._head_model, self._frame_size = load_shape_model(tracker.model).head, frame_size
        self._times: list[float] = []
        self._poses: list[tuple[float, float, float]] = []

    def record_poses(self, frames: Iterable[FrameLandmarks]) -> Iterator[FrameLandmarks]:
        """Yield `frames` unchanged, and estimate a pose every `SAMPLING_INTERVAL` seconds."""
        for frame in frames:
            if frame.gray_region and (
                not self._times or frame.time >= self._times[-1] + SAMPLING_INTERVAL
            ):
                self._times.append(frame.time)
                self._poses.append(self._estimate_pose(frame.gray_region, frame.pose))
            yield frame

    def interpolate_poses(self, times: Floats) -> Floats:
        """Return (times, 3) size, yaw and roll, or zeros if no face was detected."""
        if not self._times:
            return np.zeros((len(times), 3))
        smoothed = median_filter(self._poses, (MEDIAN_WINDOW, 1))
        return np.column_stack([np.interp(times, self._times, column) for column in smoothed.T])

    def _estimate_pose(
        self, region: ImageRegion, face: SimilarityTransform
    ) -> tuple[float, float, float]:
        x = face.apply_inverse(self._head_model.fit(HEAD_GEOMETRY, region, face)[0]).real
        yaw = np.degrees(np.arcsin(np.clip((x[NOSE].mean() - x[EYES].mean()) / NOSE_DEPTH, -1, 1)))
        return abs(face.axis) / self._frame_size, yaw, float(np.angle(face.axis, deg=True))
