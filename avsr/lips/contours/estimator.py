"""The interface and shared helpers of the lip contour estimators, which refine a `FaceFit`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from avsr.base import Bools, Floats, Pixels, Registrable
from avsr.lips.geometry import Points, SimilarityTransform, fill_polygon, to_pairs
from avsr.lips.mouths import CONTOUR_POINT_COUNT, RIGHT
from avsr.lips.shape_model import LIP_GEOMETRY, FaceFit

LipContours = tuple[Points, Points]  # outer and inner
ContourFn = Callable[[FaceFit], LipContours | None]

# Horizontal position of each contour point, from 0 (left corner) to 1 (right corner).
HORIZONTAL_POSITIONS = np.array([0, 0.18, 0.37, 0.5, 0.63, 0.82, 1, 0.86, 0.7, 0.5, 0.3, 0.14])
IS_LOWER_LIP = np.arange(CONTOUR_POINT_COUNT) > RIGHT
MARGIN = 6  # patch pixels of skin around the lips


class ContourEstimator(Registrable):
    @abstractmethod
    def create_contour_fn(self) -> ContourFn:
        """Create a function to call on the consecutive fits of one video.

        It may keep state between frames, and returns None when the lips are lost.
        """


@dataclass(frozen=True)
class ShapeModelContour(ContourEstimator, name="shape"):
    """The shape model's contours, unchanged."""

    def create_contour_fn(self) -> ContourFn:
        return lambda fit: (fit.outer, fit.inner)


class ContourRefiner(ContourEstimator):
    """Refines both contours of the shape model on likelihood maps, independently per frame."""

    @abstractmethod
    def fit_contour(self, likelihood_map: Floats, initial: Points) -> Points:
        """Move the contour `initial` to the boundary of an (H, W) map with values in [0, 1]."""

    def create_contour_fn(self) -> ContourFn:
        return self._refine_contours

    def _refine_contours(self, fit: FaceFit) -> LipContours:
        patch = LipPatch.from_fit(fit)
        outer = self.fit_contour(patch.compute_mouth_map(), patch.outer)
        inner = self.fit_contour(patch.compute_cavity_map(), patch.inner)
        return patch.to_source.apply(outer), patch.to_source.apply(inner)


@dataclass(frozen=True)
class LipPatch:
    """An upright RGB patch of the mouth, with the shape model's contours in patch coordinates."""

    to_source: SimilarityTransform
    pixels: Pixels
    outer: Points
    inner: Points

    @classmethod
    def from_fit(cls, fit: FaceFit) -> "LipPatch":
        upright = SimilarityTransform(
            fit.pose.origin, fit.pose.axis / LIP_GEOMETRY.interocular_distance
        )
        vertices = to_pairs(upright.apply_inverse(fit.outer))
        left, top = np.floor(vertices.min(axis=0)) - MARGIN
        width, height = (np.ptp(vertices, axis=0) + 2 * MARGIN + 2).astype(int).tolist()
        to_source = upright.compose(SimilarityTransform(complex(left, top)))
        pixels = fit.color_region.extract_patch(to_source, (width, height))
        return cls(
            to_source,
            pixels,
            to_source.apply_inverse(fit.outer),
            to_source.apply_inverse(fit.inner),
        )

    @cached_property
    def signed_distance(self) -> Floats:
        """(H, W) distance to the outer contour in pixels: positive inside, negative outside."""
        mask = self._fill_polygon(self.outer)
        inside, outside = (cv2.distanceTransform(m, cv2.DIST_L2, 3) for m in (mask, 1 - mask))
        return np.where(mask, inside - 0.5, 0.5 - outside)

    @cached_property
    def cavity(self) -> Bools:
        return self._fill_polygon(self.inner) > 0

    def _fill_polygon(self, contour: Points) -> Pixels:
        return fill_polygon(contour, (self.pixels.shape[1], self.pixels.shape[0]))

    def compute_mouth_map(self) -> Floats:
        """Project the colors on Fisher's discriminant, to (H, W) from 0 (skin) to 1 (lip)."""
        colors, distance = np.log(self.pixels + np.float32(8)), self.signed_distance
        lip, skin = colors[(distance > 0) & ~self.cavity], colors[(distance < -1) & (distance > -7)]
        if min(len(lip), len(skin)) < 2:
            return (distance > 0).astype(np.float32)
        difference = lip.mean(axis=0) - skin.mean(axis=0)
        axis = np.linalg.solve(np.cov(lip.T) + np.cov(skin.T) + 1e-5 * np.eye(3), difference)
        projection = (colors - skin.mean(axis=0)) @ axis / (difference @ axis + 1e-9)
        return _apply_blur(np.where(self.cavity, 1, projection.clip(0, 1)))

    def compute_cavity_map(self) -> Floats:
        """Compute (H, W) deviation from the lip intensity within the mouth, from 0 (lip) to 1."""
        gray = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        lip = gray[(self.signed_distance > 0) & ~self.cavity]
        lip_intensity = np.median(lip if len(lip) else gray)
        return _apply_blur(
            (abs(gray - lip_intensity) / (0.3 * lip_intensity + 1)).clip(0, 1)
            * (self.signed_distance > 1.5)
        )


def _apply_blur(image: Floats) -> Floats:
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0.8))


def extract_contour(mask: Pixels) -> Points:
    """Extract the contour of the connected `mask` of an upright mouth."""
    columns = np.flatnonzero(mask.any(axis=0))
    tops = mask[:, columns].argmax(axis=0) - 0.5
    bottoms = len(mask) - mask[::-1, columns].argmax(axis=0) - 0.5
    x = columns[0] - 0.5 + HORIZONTAL_POSITIONS * len(columns)
    top, bottom = np.interp(x, columns, tops), np.interp(x, columns, bottoms)
    y = np.where(
        HORIZONTAL_POSITIONS % 1 == 0, (top + bottom) / 2, np.where(IS_LOWER_LIP, bottom, top)
    )
    return x + 1j * y
