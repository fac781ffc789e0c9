"""Zero-phase filters that remove jitter from the head pose."""

import functools
from abc import abstractmethod
from dataclasses import dataclass

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from avsr.base import Floats, Registrable, check_ranges

_TRANSITION = np.array([[1.0, 1.0], [0.0, 1.0]])


@dataclass(frozen=True)
class Smoother(Registrable):
    """A temporal filter with a radius of `seconds`. 0 disables it."""

    seconds: float = 0.05

    def __post_init__(self) -> None:
        check_ranges(self, seconds="[0, 2]")

    @abstractmethod
    def smooth(self, values: Floats, radius: float) -> Floats:
        """Filter (T, D) `values` along time, with `radius` in frames."""


@dataclass(frozen=True)
class MedianSmoother(Smoother, name="median"):
    def smooth(self, values: Floats, radius: float) -> Floats:
        half_width = min(round(radius), len(values))
        padded = np.pad(values, ((half_width, half_width), (0, 0)), mode="symmetric")
        return np.median(sliding_window_view(padded, 2 * half_width + 1, axis=0), axis=-1)


@dataclass(frozen=True)
class KalmanSmoother(Smoother, name="kalman"):
    """A constant-velocity Kalman filter with a Rauch-Tung-Striebel backward pass."""

    def smooth(self, values: Floats, radius: float) -> Floats:
        if radius == 0:
            return values
        gains, backward_gains = _compute_kalman_gains(len(values), round(radius, 2))
        return _run_rts_smoother(np.ascontiguousarray(values), gains, backward_gains)


@functools.lru_cache(maxsize=64)
def _compute_kalman_gains(frame_count: int, radius: float) -> tuple[Floats, Floats]:
    """Compute (T, 2) forward and (T, 2, 2) backward gains for unit measurement variance."""
    process_noise = np.diag([0.0, max(radius, 0.01) ** -4])
    covariance = np.diag([1.0, 1e6])
    gains, backward_gains = np.zeros((frame_count, 2)), np.zeros((frame_count, 2, 2))
    for t in range(1, frame_count):
        predicted = _TRANSITION @ covariance @ _TRANSITION.T + process_noise
        backward_gains[t - 1] = np.linalg.solve(predicted, _TRANSITION @ covariance).T
        gains[t] = predicted[0] / (predicted[0, 0] + 1)
        covariance = predicted - np.outer(gains[t], predicted[0])
    return gains, backward_gains


@numba.njit(cache=True)
def _run_rts_smoother(values: Floats, gains: Floats, backward_gains: Floats) -> Floats:
    positions, velocities = values.copy(), np.zeros_like(values)
    for d in range(values.shape[1]):
        position, velocity = positions[:, d], velocities[:, d]
        for t in range(1, len(values)):
            innovation = values[t, d] - position[t - 1] - velocity[t - 1]
            position[t] = position[t - 1] + velocity[t - 1] + gains[t, 0] * innovation
            velocity[t] = velocity[t - 1] + gains[t, 1] * innovation
        for t in range(len(values) - 2, -1, -1):
            position_residual = position[t + 1] - position[t] - velocity[t]
            velocity_residual = velocity[t + 1] - velocity[t]
            position[t] += (
                backward_gains[t, 0, 0] * position_residual
                + backward_gains[t, 0, 1] * velocity_residual
            )
            velocity[t] += (
                backward_gains[t, 1, 0] * position_residual
                + backward_gains[t, 1, 1] * velocity_residual
            )
    return positions
