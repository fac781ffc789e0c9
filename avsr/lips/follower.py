"""Association of one face across frames, with re-detection after the track is lost."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from avsr.base import Pixels
from avsr.lips.face_detection.detector import (
    ALL_PASSES,
    FAST_PASSES,
    detect_faces,
    is_blank,
    is_valid_fit,
    iter_detections,
)
from avsr.lips.geometry import SimilarityTransform
from avsr.lips.shape_model import FaceFit, ShapeModel, load_shape_model
from avsr.media import read_frames

# After a loss, the detector runs on every frame for DENSE_SEARCH_FRAMES, then at intervals.
DENSE_SEARCH_FRAMES = 100
FAST_SEARCH_INTERVAL, FULL_SEARCH_INTERVAL = 5, 50
FACE_COUNT_FRAMES, FACE_COUNT_INTERVAL = 5, 20  # sample size and stride of `count_faces`


class SingleFaceTracker:
    """Tracks one face through a video.

    `face` is its 1-based index from the left among the faces visible at first detection. None
    selects the largest.
    """

    def __init__(self, model: ShapeModel, face: int | None = None) -> None:
        self._model = model
        self._face = face
        self._last_detection: tuple[SimilarityTransform, Pixels] | None = None
        self._other_poses: list[SimilarityTransform] = []
        self._lost_frame_count = 0  # non-blank frames since the last detection

    def fit(self, image: Pixels) -> FaceFit | None:
        """Fit the tracked face in the next RGB frame. Return None if it is not found."""
        fit = self._fit_from_last_pose(image)
        if fit is None and not is_blank(image):
            fit = self._detect(image)
        if fit is not None:
            self._last_detection, self._lost_frame_count = (fit.pose, image), 0
        return fit

    def _fit_from_last_pose(self, image: Pixels) -> FaceFit | None:
        if self._last_detection is None:
            return None
        fit = self._model.fit(image, self._last_detection[0])
        return fit if is_valid_fit(fit, image, min_log_odds=0) else None

    def _detect(self, image: Pixels) -> FaceFit | None:
        lost_count, self._lost_frame_count = self._lost_frame_count, self._lost_frame_count + 1
        if lost_count > DENSE_SEARCH_FRAMES and lost_count % FAST_SEARCH_INTERVAL:
            return None
        passes = FAST_PASSES if lost_count % FULL_SEARCH_INTERVAL else ALL_PASSES
        if self._last_detection is not None:
            if lost_count == 0:
                self._update_other_poses(*self._last_detection)
            return self._match_detection(
                self._last_detection[0], iter_detections(self._model, image, passes)
            )
        if self._face is None:
            return max(
                next(filter(None, iter_detections(self._model, image, passes)), []),
                key=lambda fit: abs(fit.pose.axis),
                default=None,
            )
        # The fast passes can miss a small face, which would shift the indices.
        fits = detect_faces(self._model, image) if lost_count % FAST_SEARCH_INTERVAL == 0 else []
        return fits[self._face - 1] if len(fits) >= self._face else None

    def _update_other_poses(self, tracked_pose: SimilarityTransform, image: Pixels) -> None:
        poses = [
            fit.pose
            for fit in detect_faces(self._model, image)
            if fit.pose.compute_distance(tracked_pose) > 0.5
        ]
        self._other_poses = poses or self._other_poses

    def _match_detection(
        self, last_pose: SimilarityTransform, detections: Iterable[list[FaceFit]]
    ) -> FaceFit | None:
        """Return a detection that is closer to `last_pose` than to any other face's last pose."""
        for fits in detections:
            for fit in sorted(fits, key=lambda fit: last_pose.compute_distance(fit.pose)):
                distance = last_pose.compute_distance(fit.pose)
                if all(distance < other.compute_distance(fit.pose) for other in self._other_poses):
                    return fit
        return None


def count_faces(path: Path, start: float = 0.0, end: float | None = None) -> int:
    """Return the maximum number of faces in a frame, over a sample of the file's first frames."""
    images = (
        frame.rgb for frame in islice(read_frames(path, start, end), 0, None, FACE_COUNT_INTERVAL)
    )
    non_blank_images = islice((image for image in images if not is_blank(image)), FACE_COUNT_FRAMES)
    return max(
        (len(detect_faces(load_shape_model(), image)) for image in non_blank_images), default=0
    )
