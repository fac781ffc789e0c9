"""Base classes of ROI and contour extractors, and checked access to the tracker's outputs."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from avsr.base import ConfigError, Floats, Pixels, UserError, check_ranges
from avsr.features.extractor import VisualExtractor
from avsr.lips.geometry import Points, to_points
from avsr.lips.mouths import CROP_SIZE, Mouths
from avsr.lips.regions import equalize_histograms

ContourName = Literal["outer", "inner"]
MIN_MAGNITUDE = 0.01  # gray levels; a smaller norm or standard deviation is rounding error


def get_images(extractor: VisualExtractor, mouths: Mouths) -> Pixels:
    """Return the (T, CROP_SIZE, CROP_SIZE) ROIs."""
    fix_hint = "track the videos themselves, or use shape features such as `points`"
    return _require_output(extractor, mouths.images, "pixels", fix_hint)


def get_contours(extractor: VisualExtractor, mouths: Mouths, name: ContourName = "outer") -> Points:
    """Return the (T, CONTOUR_POINT_COUNT) points of the lip contour `name`."""
    fix_hint = "use the `face` tracker, or appearance features such as `dct`"
    pairs = _require_output(extractor, getattr(mouths, name), f"the {name} lip contour", fix_hint)
    return to_points(pairs.astype(np.float64))


def get_brows(extractor: VisualExtractor, mouths: Mouths) -> Points:
    """Return the (T, 10) eyebrow points."""
    pairs = _require_output(extractor, mouths.brows, "eyebrows", "use the `landmarks` tracker")
    return to_points(pairs.astype(np.float64))


def _require_output(
    extractor: VisualExtractor, output: np.ndarray | None, description: str, fix_hint: str
) -> np.ndarray:
    if output is None:
        raise UserError(
            f"`{extractor.registry_name}` needs {description}, which this tracker does not "
            f"output: {fix_hint}."
        )
    return output


def check_contours(contours: tuple[ContourName, ...]) -> None:
    if not contours:
        raise ConfigError("contours must contain `outer`, `inner` or both, got [].")


@dataclass(frozen=True, kw_only=True)
class CropExtractor(VisualExtractor):
    """Features of the central `size` x `size` pixels of the stabilized ROI."""

    size: int = 64
    equalise: bool = False  # apply histogram equalization to each frame

    def __post_init__(self) -> None:
        check_ranges(self, size=f"[8, {CROP_SIZE}]")

    @abstractmethod
    def transformed(self, images: Pixels) -> Floats:
        """Map (T, size, size) `images` to (T, dims) features."""

    def extract(self, mouths: Mouths) -> Floats:
        images = get_images(self, mouths)
        margin = (images.shape[1] - self.size) // 2
        crops = images[:, margin : margin + self.size, margin : margin + self.size]
        return self.transformed(equalize_histograms(crops) if self.equalise else crops)


@dataclass(frozen=True, kw_only=True)
class ContourExtractor(VisualExtractor):
    """The concatenated features of each of `contours`."""

    contours: tuple[ContourName, ...] = ("outer", "inner")

    def __post_init__(self) -> None:
        check_contours(self.contours)

    @abstractmethod
    def measured(self, contours: Points) -> Floats:
        """Map (T, CONTOUR_POINT_COUNT) `contours` to (T, dims) features."""

    def extract(self, mouths: Mouths) -> Floats:
        features = [self.measured(get_contours(self, mouths, name)) for name in self.contours]
        return np.hstack(features).astype(np.float32)
