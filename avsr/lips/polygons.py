"""Exact measurements of closed contours, given as (T, K) points in clockwise image order."""

import functools

import numpy as np

from avsr.base import Floats, Ints
from avsr.lips.geometry import Points, to_pairs

EPSILON = 1e-9
MIN_AREA = 1e-3  # square pixels; the inner contour of closed lips is smaller


def compute_edges(contours: Points) -> Points:
    """Return (T, K) vectors from each point to the next."""
    return np.roll(contours, -1, axis=1) - contours


def compute_triangle_areas(contours: Points) -> Floats:
    """Return the (T, K) signed areas of the triangles formed by the origin and each edge."""
    return (contours.conj() * compute_edges(contours)).imag / 2


def compute_areas(contours: Points) -> Floats:
    """Return (T,) areas. A contour with reversed orientation (crossed inner lips) has area 0."""
    return np.maximum(compute_triangle_areas(contours).sum(axis=1), 0)


def compute_perimeters(contours: Points) -> Floats:
    return abs(compute_edges(contours)).sum(axis=1)


def compute_heights(contours: Points) -> Floats:
    """Return the (T,) maximum vertical extents, equal to the maximum column sum of a mask."""
    starts, edges = contours[:, None, :], compute_edges(contours)[:, None, :]
    # (T, scan lines, edges), with a scan line through each vertex: the maximum is at one of them.
    start_offsets = contours.real[:, :, None] - starts.real
    end_offsets = np.roll(start_offsets, -1, axis=2)
    intercepts = starts.imag + edges.imag * start_offsets / np.where(edges.real == 0, 1, edges.real)
    crossing_signs = [
        np.greater(start_offsets, 0) * 1 - (end_offsets > 0),
        np.greater_equal(start_offsets, 0) * 1 - (end_offsets >= 0),
    ]
    return np.max(
        [-(intercepts * signs).sum(axis=2) for signs in crossing_signs], (0, 2), initial=0
    )


def compute_widths(contours: Points) -> Floats:
    """Return the (T,) maximum horizontal extents."""
    return compute_heights(contours * 1j)


def center_contours(contours: Points) -> Points:
    """Subtract each contour's area centroid, or its mean point if the area is below `MIN_AREA`."""
    means = contours.mean(axis=1)
    centered = contours - means[:, None]
    triangle_areas = compute_triangle_areas(centered)
    offsets = (triangle_areas * (2 * centered + compute_edges(centered))).sum(axis=1) / 3
    # Absolute values keep the denominator away from 0 for a self-intersecting contour.
    total = abs(triangle_areas).sum(axis=1) * np.sign(triangle_areas.sum(axis=1))
    return contours - (means + offsets / np.where(abs(total) < MIN_AREA, np.inf, total))[:, None]


def compute_central_moments(contours: Points, powers: Ints) -> Floats:
    """Compute (T, N) central moments, the area integrals of x^p y^q, for (N, 2) `powers` (p, q).

    Over the triangle formed by the centroid and an edge, the integral is the mean along the edge
    times 2 / (p + q + 2) of the triangle's area. Gauss-Legendre quadrature gives that mean exactly.
    """
    centered, degrees = center_contours(contours), powers.sum(axis=1)
    abscissas, weights = _compute_quadrature(int(degrees.max()) // 2 + 1)
    nodes = centered[:, :, None] + compute_edges(centered)[:, :, None] * abscissas
    node_weights = compute_triangle_areas(centered)[:, :, None] * weights
    sums = [
        (node_weights * nodes.real**p * nodes.imag**q).sum(axis=(1, 2)) for p, q in powers.tolist()
    ]
    return np.column_stack(sums) * 2 / (degrees + 2)


@functools.cache
def _compute_quadrature(count: int) -> tuple[Floats, Floats]:
    """Return `count` Gauss-Legendre abscissas and weights on [0, 1]."""
    abscissas, weights = np.polynomial.legendre.leggauss(count)
    return (abscissas + 1) / 2, weights / 2


def compute_fourier_coefficients(contours: Points, durations: Floats, harmonics: Ints) -> Points:
    """Compute (T, harmonics, 2) Fourier coefficients of x and y, for nonzero `harmonics`.

    The contour is parameterized over one period, of which each edge takes a fraction proportional
    to `durations` (T, K).
    """
    fractions = durations / (durations.sum(axis=1, keepdims=True) + EPSILON)
    midpoints = np.cumsum(fractions, axis=1) - fractions / 2
    k = harmonics[:, None]
    basis = np.sinc(k * fractions[:, None]) * np.exp(-2j * np.pi * k * midpoints[:, None])
    return basis @ to_pairs(compute_edges(contours)) / (2j * np.pi * k)
