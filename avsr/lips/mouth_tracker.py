"""The tracker for video that is already cropped to the mouth."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from avsr.base import Pixels, check_ranges
from avsr.lips.face_detection.confidence import ConfidenceScorer, FisherDffs
from avsr.lips.face_detection.detector import is_blank
from avsr.lips.geometry import SimilarityTransform
from avsr.lips.landmarks import NEUTRAL_MOUTH_CENTER, NEUTRAL_MOUTH_WIDTH, estimate_mouth_center
from avsr.lips.mouths import LEFT, RIGHT
from avsr.lips.shape_model import FaceFit, ShapeModel, crop_face_region, load_shape_model
from avsr.lips.tracker import ShapeTracker
from avsr.media import Frame

_CANDIDATE_WIDTHS = (0.7, 1.0, 1.4, 2.0)  # frame widths, in interocular distances
_REFIT_COUNT = 3
_MIN_LOG_ODDS = -4.0  # low, as a tight crop lacks the nose and chin that the classifier expects


@dataclass(frozen=True)
class MouthTracker(ShapeTracker, name="mouth"):
    """Tracks the lips of a head that is assumed to be static and upright.

    `width` is the frame width in interocular distances. If None, it is estimated from the lip width
    in the first frame that contains lips.
    """

    width: float | None = None
    checks: tuple[ConfidenceScorer, ...] = (FisherDffs(lip_prior=-_MIN_LOG_ODDS),)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, width="[0.3, 4]")

    def fit_frames(self, frames: Iterable[Frame]) -> Iterator[tuple[float, FaceFit | None]]:
        model, pose = load_shape_model(self.model), None
        for frame in frames:
            if is_blank(frame.rgb):
                yield frame.time, None
                continue
            fit = (
                self._fit_initial_frame(model, frame.rgb)
                if pose is None
                else _fit_lips(model, frame.rgb, pose)
            )
            if fit.lip_log_odds > _MIN_LOG_ODDS:
                pose = fit.pose
            yield frame.time, fit

    def _fit_initial_frame(self, model: ShapeModel, image: Pixels) -> FaceFit:
        if self.width is not None:
            return _fit_lips(model, image, _create_centered_pose(image, self.width))
        fits = [
            _fit_lips(model, image, _create_centered_pose(image, width))
            for width in _CANDIDATE_WIDTHS
        ]
        for _ in range(_REFIT_COUNT):
            fits = [_fit_lips(model, image, _estimate_pose_from_lips(fit)) for fit in fits]
        return max(fits, key=lambda fit: fit.lip_log_odds)


def _fit_lips(model: ShapeModel, image: Pixels, pose: SimilarityTransform) -> FaceFit:
    region = crop_face_region(image, pose)
    return model.fit_lips(pose, math.inf, region, region.to_gray())


def _create_centered_pose(image: Pixels, width: float) -> SimilarityTransform:
    center = complex(image.shape[1] - 1, image.shape[0] - 1) / 2
    return _create_upright_pose(center, image.shape[1] / width)


def _estimate_pose_from_lips(fit: FaceFit) -> SimilarityTransform:
    """Estimate the pose of an average face with the lips of `fit`."""
    interocular_distance = abs(fit.outer[RIGHT] - fit.outer[LEFT]) / NEUTRAL_MOUTH_WIDTH
    center = fit.pose.apply(estimate_mouth_center(fit.pose, fit.outer))
    return _create_upright_pose(center, interocular_distance)


def _create_upright_pose(mouth_center: complex, scale: float) -> SimilarityTransform:
    return SimilarityTransform(mouth_center - scale * NEUTRAL_MOUTH_CENTER, complex(scale))
