"""MPEG-4 facial animation parameters (FAPs) of the lips and the eyebrows.

A FAP is the displacement of a point from an average neutral face along one direction, in units
of 1/1024 of one of that face's reference distances. Left and right are the speaker's.
"""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats
from avsr.features.extractor import VisualExtractor
from avsr.features.inputs import ContourName, check_contours, get_brows, get_contours
from avsr.lips.geometry import Points
from avsr.lips.landmarks import NEUTRAL_INNER, NEUTRAL_MOUTH_CENTER, NEUTRAL_OUTER
from avsr.lips.mouths import BOTTOM, CROP_CENTER, INTEROCULAR_DISTANCE, LEFT, RIGHT, TOP, Mouths

# Reference distances, as fractions of the distance between the outer eye corners.
MOUTH_WIDTH, MOUTH_TO_NOSE, EYE_SEPARATION, EYES_TO_NOSE = 0.56, 0.27, 0.69, 0.54
NEUTRAL_BROWS = np.array([-0.62, -0.52, -0.39, -0.26, -0.13, 0.13, 0.26, 0.39, 0.52, 0.62]) - 1j * (
    np.array([0.68, 0.76, 0.78, 0.76, 0.72, 0.72, 0.76, 0.78, 0.76, 0.68])
)
NEUTRAL_LIPS = {"outer": NEUTRAL_OUTER, "inner": NEUTRAL_INNER}
UP, DOWN, SPEAKER_LEFT, SPEAKER_RIGHT = -1j, 1j, 1, -1

Fap = tuple[tuple[int, ...], complex, float]  # point indices to average, direction, distance
LIP_FAPS: dict[str, Fap] = {  # FAPs 51 to 60 on the outer contour, and 4 to 13 on the inner
    "lower_t_midlip": ((TOP,), DOWN, MOUTH_TO_NOSE),
    "raise_b_midlip": ((BOTTOM,), UP, MOUTH_TO_NOSE),
    "stretch_l_cornerlip": ((RIGHT,), SPEAKER_LEFT, MOUTH_WIDTH),
    "stretch_r_cornerlip": ((LEFT,), SPEAKER_RIGHT, MOUTH_WIDTH),
    "lower_t_lip_lm": ((4, 5), DOWN, MOUTH_TO_NOSE),
    "lower_t_lip_rm": ((1, 2), DOWN, MOUTH_TO_NOSE),
    "raise_b_lip_lm": ((7, 8), UP, MOUTH_TO_NOSE),
    "raise_b_lip_rm": ((10, 11), UP, MOUTH_TO_NOSE),
    "raise_l_cornerlip": ((RIGHT,), UP, MOUTH_TO_NOSE),
    "raise_r_cornerlip": ((LEFT,), UP, MOUTH_TO_NOSE),
}
BROW_FAPS: dict[str, Fap] = {  # FAPs 31 to 38
    "raise_l_i_eyebrow": ((5,), UP, EYES_TO_NOSE),
    "raise_r_i_eyebrow": ((4,), UP, EYES_TO_NOSE),
    "raise_l_m_eyebrow": ((7,), UP, EYES_TO_NOSE),
    "raise_r_m_eyebrow": ((2,), UP, EYES_TO_NOSE),
    "raise_l_o_eyebrow": ((9,), UP, EYES_TO_NOSE),
    "raise_r_o_eyebrow": ((0,), UP, EYES_TO_NOSE),
    "squeeze_l_eyebrow": ((5,), SPEAKER_RIGHT, EYE_SEPARATION),
    "squeeze_r_eyebrow": ((4,), SPEAKER_LEFT, EYE_SEPARATION),
}


@dataclass(frozen=True)
class LipFaps(VisualExtractor, name="lip_faps"):
    """Ten FAPs for each of `contours`, in the order of `LIP_FAPS`."""

    contours: tuple[ContourName, ...] = ("outer",)

    def __post_init__(self) -> None:
        check_contours(self.contours)

    def extract(self, mouths: Mouths) -> Floats:
        pairs = [(get_contours(self, mouths, name), NEUTRAL_LIPS[name]) for name in self.contours]
        return np.hstack([_compute_faps(LIP_FAPS, points, neutral) for points, neutral in pairs])


@dataclass(frozen=True)
class BrowFaps(VisualExtractor, name="brow_faps"):
    """Eight FAPs, in the order of `BROW_FAPS`."""

    def extract(self, mouths: Mouths) -> Floats:
        return _compute_faps(BROW_FAPS, get_brows(self, mouths), NEUTRAL_BROWS)


def _compute_faps(faps: dict[str, Fap], points: Points, neutral: Points) -> Floats:
    """Return (T, FAPs) from (T, K) `points` in the ROI and their (K,) `neutral` positions."""
    displacements = (points - CROP_CENTER) / INTEROCULAR_DISTANCE + NEUTRAL_MOUTH_CENTER - neutral
    columns = [
        (displacements[:, indices].mean(axis=1) / direction).real * 1024 / distance
        for indices, direction, distance in faps.values()
    ]
    return np.column_stack(columns).astype(np.float32)
