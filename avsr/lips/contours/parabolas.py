"""A deformable template of parabolas (Yuille, Cohen and Hallinan, 1989).

Each contour is two parabolas that meet at the mouth corners. Its six parameters are the x and y of
each corner, and the downward offsets of the upper and lower apex from the chord between the
corners.
"""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats
from avsr.lips.contours.estimator import (
    HORIZONTAL_POSITIONS,
    IS_LOWER_LIP,
    ContourRefiner,
)
from avsr.lips.geometry import Points, sample_image
from avsr.lips.mouths import BOTTOM, LEFT, RIGHT, TOP

_SAMPLE_POSITIONS = (np.arange(24) + 0.5) / 24  # horizontal sample positions in [0, 1]
_SEARCH_DIRECTIONS = np.vstack([np.zeros(6), np.eye(6), -np.eye(6)])
_STEP_SIZES = (2.0, 1.0, 0.5, 0.25)  # patch pixels
_MAX_ITERATIONS = 6
# Penalty on each parameter's deviation; highest at the corners, where contrast is low.
_SPRING_CONSTANTS = np.array([1.0, 2.0, 1.0, 2.0, 0.3, 0.3])


@dataclass(frozen=True)
class ParabolicTemplate(ContourRefiner, name="parabolas"):
    def fit_contour(self, likelihood_map: Floats, initial: Points) -> Points:
        """Fit the template by coordinate descent, starting from the contour `initial`.

        The cost has a surface integral of the map, a line integral of its edges, and spring terms.
        """
        # Sampled half a pixel up, a column's cumulative sum is the surface integral to that point.
        surface = np.cumsum(likelihood_map - 0.5, axis=0, dtype=np.float32)
        edges = np.gradient(likelihood_map, axis=0).astype(np.float32)
        initial_parameters = parameters = _estimate_parameters(initial)

        def compute_costs(candidates: Floats) -> Floats:
            upper, lower = (
                _sample_curves(candidates, _SAMPLE_POSITIONS, side) for side in (False, True)
            )
            enclosed = sample_image(surface, lower - 0.5j) - sample_image(surface, upper - 0.5j)
            contrast = sample_image(edges, upper) - sample_image(edges, lower)
            gains = (enclosed + contrast).mean(axis=1) * (candidates[:, 2] - candidates[:, 0])
            penalties = (candidates - initial_parameters) ** 2 @ _SPRING_CONSTANTS
            return np.where(candidates[:, 4] > candidates[:, 5], np.inf, penalties - gains)

        for step in _STEP_SIZES:
            for _ in range(_MAX_ITERATIONS):
                if (best := compute_costs(parameters + step * _SEARCH_DIRECTIONS).argmin()) == 0:
                    break
                parameters = parameters + step * _SEARCH_DIRECTIONS[best]
        return _sample_curves(parameters[None], HORIZONTAL_POSITIONS, IS_LOWER_LIP)[0]


def _estimate_parameters(contour: Points) -> Floats:
    left, right = contour[LEFT], contour[RIGHT]
    apex_offsets = (contour[[TOP, BOTTOM]] - (left + right) / 2).imag
    return np.array([left.real, left.imag, right.real, right.imag, *np.sort(apex_offsets)])


def _sample_curves(parameters: Floats, positions: Floats, is_lower: bool | np.ndarray) -> Points:
    """Sample (templates, K) points at `positions` in [0, 1] along the upper or lower parabola."""
    left_x, left_y, right_x, right_y, upper_offset, lower_offset = parameters.T[:, :, None]
    chord = (left_x + 1j * left_y) * (1 - positions) + (right_x + 1j * right_y) * positions
    return chord + 4j * positions * (1 - positions) * np.where(is_lower, lower_offset, upper_offset)
