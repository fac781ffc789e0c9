"""Per-frame facial landmarks before stabilization, and the face coordinate system."""

from dataclasses import dataclass

import numpy as np

from avsr.lips.geometry import ImageRegion, Points, SimilarityTransform
from avsr.lips.mouths import LEFT, RIGHT, TOP

# Face coordinates: the origin is the base of the nose, and the unit is the interocular distance.
NEUTRAL_MOUTH_CENTER = 0.27j
NEUTRAL_MOUTH_WIDTH = 0.56
_UPPER_LIP_TO_CENTER = 0.09j
_FRAME_MARGIN = 0.1  # a contour overshoots lips that touch the frame's edge by less than this
_UNIT_CIRCLE = np.exp(1j * np.pi * (1 + np.arange(12) / 6))
NEUTRAL_OUTER = (
    NEUTRAL_MOUTH_CENTER + NEUTRAL_MOUTH_WIDTH / 2 * _UNIT_CIRCLE.real + 0.1j * _UNIT_CIRCLE.imag
)
NEUTRAL_INNER = NEUTRAL_MOUTH_CENTER + 0.24 * _UNIT_CIRCLE.real


@dataclass(frozen=True)
class FrameLandmarks:
    """Landmarks of one frame, in source pixels. A frame without a mouth has only `time`."""

    time: float
    confidence: float = 0.0
    pose: SimilarityTransform = SimilarityTransform(0j, 1 + 0j)  # face coordinates -> source
    outer: Points | None = None
    inner: Points | None = None
    brows: Points | None = None
    gray_region: ImageRegion | None = None  # must cover the crop


def estimate_mouth_center(pose: SimilarityTransform, outer: Points | None) -> complex:
    """Estimate the neutral mouth center in face coordinates.

    It is derived from the upper lip, which does not move with the jaw.
    """
    if outer is None:
        return NEUTRAL_MOUTH_CENTER
    center, top = (
        pose.apply_inverse((outer[LEFT] + outer[RIGHT]) / 2),
        pose.apply_inverse(outer[TOP]),
    )
    return complex(center.real, top.imag) + _UPPER_LIP_TO_CENTER


def is_mouth_in_frame(outer: Points, pose: SimilarityTransform, shape: tuple[int, ...]) -> bool:
    """Return whether the contour `outer` is within an image of `shape`, (height, width, ...)."""
    margin, (height, width) = _FRAME_MARGIN * abs(pose.axis), shape[:2]
    return all(
        -margin < point.real < width + margin and -margin < point.imag < height + margin
        for point in outer.tolist()
    )


def estimate_head_pose(left_eye: complex, right_eye: complex, nose: Points) -> SimilarityTransform:
    """Estimate the pose from the outer eye corners and points along the base of the nose.

    These points do not move in speech. The nose is at about the depth of the lips, so it moves with
    the mouth under pitch and yaw.
    """
    return SimilarityTransform(complex(nose.sum() / len(nose)), complex(right_eye - left_eye))
