"""Face detection: a Haar cascade proposes candidates, and the shape model verifies them."""

import cmath
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2

from avsr.base import Pixels
from avsr.lips.geometry import ImageRegion, SimilarityTransform
from avsr.lips.shape_model import FaceFit, ShapeModel

_FACE_IN_BOX = SimilarityTransform(0.5 + 0.66j, 0.56 + 0j)  # face pose in a unit detection box
_BLANK_STD = 2.0  # in gray levels
_MIN_FACE_SEPARATION = 0.6  # in interocular distances
MIN_DETECTION_LOG_ODDS = 2.0  # higher than the threshold for an already tracked face
MIN_INTEROCULAR_DISTANCE = 10.0  # pixels


class DetectorPass(NamedTuple):
    """One run of the Haar cascade, which detects upright faces of at least 20 pixels."""

    resolution: int  # the frame is downsampled to about resolution**2 pixels
    degrees: float = 0
    margin: float = 0.15  # relative padding, for heads that extend beyond the frame


FAST_PASSES = (
    DetectorPass(90, margin=0),
    DetectorPass(90, 25),
    DetectorPass(90, -25),
    DetectorPass(60, margin=0.4),
)
ALL_PASSES = (
    *FAST_PASSES,
    DetectorPass(270),
    DetectorPass(180, 25),
    DetectorPass(180, -25),
    DetectorPass(600, margin=0),
)


def is_blank(image: Pixels) -> bool:
    step = max(1, len(image) // 48)
    return bool(image[::step, ::step].std(axis=(0, 1)).max() < _BLANK_STD)


def is_valid_fit(fit: FaceFit, image: Pixels, min_log_odds: float) -> bool:
    (origin, axis), (height, width) = fit.pose, image.shape[:2]
    is_inside = 0 <= origin.real < width and 0 <= origin.imag < height
    return fit.head_log_odds > min_log_odds and is_inside and abs(axis) > MIN_INTEROCULAR_DISTANCE


def detect_faces(
    model: ShapeModel, image: Pixels, passes: Sequence[DetectorPass] = ALL_PASSES
) -> list[FaceFit]:
    """Return the faces in the RGB `image`, sorted from left to right."""
    fits = [fit for new_fits in iter_detections(model, image, passes) for fit in new_fits]
    return sorted(fits, key=lambda fit: fit.pose.origin.real)


def iter_detections(
    model: ShapeModel, image: Pixels, passes: Sequence[DetectorPass]
) -> Iterator[list[FaceFit]]:
    """Run `passes` lazily, and yield the faces that each one adds."""
    gray_region = ImageRegion(image).to_gray()
    fits: list[FaceFit] = []

    def is_new(pose: SimilarityTransform) -> bool:
        return all(abs(fit.pose.apply_inverse(pose.origin)) > _MIN_FACE_SEPARATION for fit in fits)

    for detector_pass in passes:
        previous_count = len(fits)
        for candidate in filter(is_new, _detect_candidate_poses(gray_region, detector_pass)):
            # Refit from the fitted pose, as later frames do, so the first frame is no outlier.
            fit = model.fit(image, model.fit(image, candidate).pose)
            if is_valid_fit(fit, image, MIN_DETECTION_LOG_ODDS) and is_new(fit.pose):
                fits.append(fit)
        yield fits[previous_count:]


def _detect_candidate_poses(
    gray_region: ImageRegion, detector_pass: DetectorPass
) -> list[SimilarityTransform]:
    """Return the poses of the Haar cascade's detections, largest first."""
    height, width = gray_region.pixels.shape
    step = max(1.0, math.sqrt(width * height) / detector_pass.resolution)
    padding = 2 * detector_pass.margin * min(width, height)
    size = math.ceil((width + padding) / step), math.ceil((height + padding) / step)
    axis = cmath.rect(step, math.radians(detector_pass.degrees))
    center = complex(width, height) / 2
    to_source = SimilarityTransform(center - axis * complex(*size) / 2, axis)
    downsampled = gray_region.crop_around(center, max(width, height), step).extract_patch(
        to_source, size
    )
    boxes = _load_haar_cascade().detectMultiScale(downsampled, scaleFactor=1.2, minNeighbors=1)
    return [
        to_source.compose(SimilarityTransform(complex(x, y), complex(side))).compose(_FACE_IN_BOX)
        for x, y, side, _ in sorted(boxes, key=lambda box: (-box[2], box[0], box[1]))
    ]


@functools.cache
def _load_haar_cascade() -> cv2.CascadeClassifier:
    cv2.setNumThreads(0)  # threads only add overhead on small images; jobs are processes
    directory = cv2.data.haarcascades  # type: ignore[attr-defined]
    return cv2.CascadeClassifier(f"{directory}haarcascade_frontalface_alt2.xml")
