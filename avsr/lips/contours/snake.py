"""A snake (Kass, Witkin and Terzopoulos, 1988) in a gradient vector flow (Xu and Prince, 1998)."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from avsr.base import Floats, check_ranges
from avsr.lips.contours.estimator import (
    ContourRefiner,
)
from avsr.lips.geometry import Points, resample_contour, sample_image
from avsr.lips.mouths import CONTOUR_POINT_COUNT, LEFT, RIGHT

DIFFUSION = 0.15  # mu; the explicit update is stable below 0.25
FLOW_ITERATIONS, SNAKE_ITERATIONS = 15, 20
OVERSAMPLING = 2  # control points per contour point
_NEXT, _PREVIOUS = (
    np.roll(np.arange(CONTOUR_POINT_COUNT * OVERSAMPLING), shift) for shift in (-1, 1)
)


@dataclass(frozen=True)
class Snake(ContourRefiner, name="snake"):
    """An active contour, initialized from the shape model and fixed at the mouth corners."""

    tension: float = 0.01
    stiffness: float = 0.1

    def __post_init__(self) -> None:
        check_ranges(self, tension="[0, 100]", stiffness="[0, 100]")

    def fit_contour(self, likelihood_map: Floats, initial: Points) -> Points:
        flow = compute_gradient_vector_flow(np.hypot(*np.gradient(likelihood_map)))
        step_matrix = _compute_step_matrix(self.tension, self.stiffness)
        snake = resample_contour(
            initial, np.arange(CONTOUR_POINT_COUNT * OVERSAMPLING) / OVERSAMPLING
        )
        for _ in range(SNAKE_ITERATIONS):
            force = sample_image(flow, snake[None])[0] @ (1, 1j)
            tangent = np.exp(1j * np.angle(snake[_NEXT] - snake[_PREVIOUS]))
            # Keep only the normal component: a tangential force would cluster the points.
            normal_force = 1j * tangent * (force / tangent).imag
            normal_force[[LEFT * OVERSAMPLING, RIGHT * OVERSAMPLING]] = 0
            snake = step_matrix @ (snake + normal_force)
        return _remove_crossings(snake[::OVERSAMPLING])


def compute_gradient_vector_flow(edges: Floats) -> Floats:
    """Diffuse the gradient of the (H, W) edge map into homogeneous regions. Return (H, W, 2)."""
    dy, dx = np.gradient(edges / (edges.max() + 1e-6))
    gradient = np.dstack([dx, dy]).astype(np.float32)
    squared_magnitude = (gradient**2).sum(axis=2, keepdims=True).repeat(2, axis=2)
    flow = gradient.copy()
    for _ in range(FLOW_ITERATIONS):
        flow += DIFFUSION * cv2.Laplacian(flow, -1) - squared_magnitude * (flow - gradient)
    return flow


@functools.cache
def _compute_step_matrix(tension: float, stiffness: float) -> Floats:
    """Compute the implicit update for the internal forces, which do not act on the corners."""
    identity = np.eye(CONTOUR_POINT_COUNT * OVERSAMPLING)
    second_difference = identity[_PREVIOUS] + identity[_NEXT] - 2 * identity
    corners = [LEFT * OVERSAMPLING, RIGHT * OVERSAMPLING]
    second_difference[corners] = 0
    forces = stiffness * second_difference.T @ second_difference - tension * second_difference
    forces[corners] = 0
    return np.linalg.inv(identity + forces)


def _remove_crossings(contour: Points) -> Points:
    """Move each upper point that is below its lower counterpart, and that one, to their mean y."""
    upper = np.arange(LEFT + 1, RIGHT)
    excess = 0.5j * np.maximum((contour[upper] - contour[-upper]).imag, 0)
    corrected = contour.copy()
    corrected[upper] -= excess
    corrected[-upper] += excess
    return corrected
