"""Shape features of the lip contours: geometry, moments, model parameters, Fourier descriptors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from avsr.base import ConfigError, Floats, check_ranges
from avsr.features.inputs import ContourExtractor, ContourName
from avsr.lips import polygons
from avsr.lips.geometry import Points, to_pairs
from avsr.lips.mouths import CROP_CENTER, INTEROCULAR_DISTANCE, LEFT, RIGHT
from avsr.lips.regions import MIN_EXTENT, remove_rotation_and_shear

Measure = Literal["height", "width", "area", "perimeter"]
MEASURES = {
    "height": polygons.compute_heights,
    "width": polygons.compute_widths,
    "area": polygons.compute_areas,
    "perimeter": polygons.compute_perimeters,
}
# Pixels. About half a mouth width, so that moments of all orders have similar magnitudes.
MOMENT_UNIT = INTEROCULAR_DISTANCE / 4
MIN_AREA = 0.05  # floor on the normalizing area, in MOMENT_UNIT²: that of closed lips is 0
MAX_DESCRIPTORS = 64


@dataclass(frozen=True)
class Geometry(ContourExtractor, name="geometry"):
    """`measures` in ROI pixels. Height and width are the longest vertical and horizontal chords."""

    measures: tuple[Measure, ...] = ("height", "width", "area", "perimeter")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.measures:
            raise ConfigError(f"measures must contain one of {', '.join(MEASURES)}, got [].")

    def measured(self, contours: Points) -> Floats:
        return np.column_stack([MEASURES[name](contours) for name in self.measures])


@dataclass(frozen=True)
class ImageMoments(ContourExtractor, name="moments"):
    """Central moments of the enclosed area, of orders 2 to `order`, by decreasing power of x.

    `normalised` divides each by the power of the area that makes it scale-invariant.
    """

    order: int = 3
    normalised: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, order="[2, 8]")

    def measured(self, contours: Points) -> Floats:
        scaled = contours / MOMENT_UNIT
        powers = np.array([(n - q, q) for n in range(2, self.order + 1) for q in range(n + 1)])
        moments = polygons.compute_central_moments(scaled, powers)
        if not self.normalised:
            return moments
        areas = np.maximum(polygons.compute_areas(scaled), MIN_AREA)
        return moments / areas[:, None] ** (1 + powers.sum(axis=1) / 2)


@dataclass(frozen=True)
class ParabolaParameters(ContourExtractor, name="template"):
    """The least-squares fit of two parabolas that meet at the mouth corners.

    Six parameters: the distance between the corners, the heights of the upper and lower
    parabolas, the corners' midpoint (x, y) relative to the ROI center, and their angle in radians.
    """

    def measured(self, contours: Points) -> Floats:
        chords = contours[:, RIGHT] - contours[:, LEFT]
        midpoints, angles = contours[:, LEFT] + chords / 2, np.angle(chords)
        aligned = (contours - midpoints[:, None]) * np.exp(-1j * angles)[:, None]
        basis = 1 - np.square(2 * aligned.real / (abs(chords)[:, None] + polygons.EPSILON))
        upper, lower = (
            (basis * aligned.imag)[:, lip].sum(axis=1)
            / (np.square(basis[:, lip]).sum(axis=1) + polygons.EPSILON)
            for lip in (slice(LEFT + 1, RIGHT), slice(RIGHT + 1, None))
        )
        return np.column_stack(
            [abs(chords), -upper, lower, to_pairs(midpoints - CROP_CENTER), angles]
        )


@dataclass(frozen=True)
class Radii(ContourExtractor, name="radii"):
    """Snake radii: the distance of each contour point from the mean of the points."""

    def measured(self, contours: Points) -> Floats:
        return abs(contours - contours.mean(axis=1, keepdims=True))


@dataclass(frozen=True)
class LandmarkCoordinates(ContourExtractor, name="points"):
    """Each point's (x, y) relative to the ROI center. Followed by `pca`, it is a shape model."""

    def measured(self, contours: Points) -> Floats:
        return to_pairs(contours - CROP_CENTER).reshape(len(contours), -1)


@dataclass(frozen=True)
class Fourier(ContourExtractor, name="fourier"):
    """Magnitudes of harmonics 2 to `count` + 1 divided by that of harmonic 1 (Katsaggelos).

    The contour is parameterized by arc length. The features are invariant to translation,
    rotation, scale and the starting point.
    """

    count: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, count=f"[1, {MAX_DESCRIPTORS}]")

    def measured(self, contours: Points) -> Floats:
        lengths, harmonics = abs(polygons.compute_edges(contours)), np.arange(1, self.count + 2)
        coefficients = polygons.compute_fourier_coefficients(contours, lengths, harmonics)
        magnitudes = np.linalg.norm(coefficients, axis=2)
        return magnitudes[:, 1:] / (magnitudes[:, :1] + polygons.EPSILON)


@dataclass(frozen=True)
class AffineFourier(Fourier, name="aifd"):
    """Gurbuz and Gowdy, section 4.1: `count` descriptors, then four measures of the oral cavity.

    The measures are logarithms, so the `difference` transform, which completes the paper's
    features, yields log ratios of consecutive frames, in which the scale cancels.
    """

    count: int = 12
    contours: tuple[ContourName, ...] = ("outer",)

    def measured(self, contours: Points) -> Floats:
        descriptors = compute_affine_descriptors(contours, self.count)
        return np.hstack([descriptors, _measure_oral_cavity(contours)])


def compute_affine_descriptors(contours: Points, count: int) -> Floats:
    """Return (T, count) |det[U_k, conj U_1] / det[U_1, conj U_1]| for k = 2, -2, 3, -3, ...

    The contour is parameterized by the fraction of the area swept about its centroid, which is
    affine-invariant. The ratio of determinants cancels the affine map, and the magnitude cancels
    the starting point.
    """
    indices = np.arange(count)
    harmonics = np.append(1, (2 + indices // 2) * (-1) ** indices)
    areas = abs(polygons.compute_triangle_areas(polygons.center_contours(contours)))
    x, y = polygons.compute_fourier_coefficients(contours, areas, harmonics).transpose(2, 0, 1)
    determinants = abs(x * y[:, :1].conj() - y * x[:, :1].conj())
    return determinants[:, 1:] / (determinants[:, :1] + polygons.EPSILON)


def _measure_oral_cavity(contours: Points) -> Floats:
    """Return (T, 4) logarithms of the width, height, aspect ratio and area."""
    aligned, areas = remove_rotation_and_shear(contours), polygons.compute_areas(contours)
    sizes = np.ptp(aligned.real, axis=1), np.ptp(aligned.imag, axis=1), areas
    width, height, area = np.log(np.maximum(sizes, MIN_EXTENT))
    return np.column_stack([width, height, width - height, area])
