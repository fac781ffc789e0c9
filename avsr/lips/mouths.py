"""The output of every tracker, which is the input of the visual feature extractors."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from avsr.base import Bools, Floats, Pixels

CROP_SIZE = 96
CROP_CENTER = (1 + 1j) * (CROP_SIZE - 1) / 2
INTEROCULAR_DISTANCE = 64  # crop pixels between the outer corners of the eyes
CONTOUR_POINT_COUNT = 12
LEFT, TOP, RIGHT, BOTTOM = 0, 3, 6, 9  # point indices in a contour
MIRRORED_INDICES = (RIGHT - np.arange(CONTOUR_POINT_COUNT)) % CONTOUR_POINT_COUNT
DETECTION_THRESHOLD = 0.5  # minimum confidence of a detected mouth
INTERPOLATED_CONFIDENCE = 0.25  # of a frame interpolated from its neighbors


@dataclass(frozen=True)
class Mouths:
    """Mouth ROIs and lip contours for a block of consecutive frames.

    The crop is upright and centered on the neutral mouth position, with `INTEROCULAR_DISTANCE`
    pixels between the outer eye corners. A contour runs clockwise in the image: left corner, five
    upper lip points, right corner, five lower lip points. Pixel centers have integer coordinates.

    A frame with confidence 0 holds finite placeholder values.
    """

    times: Floats  # (T,) seconds
    confidence: Floats  # (T,) in [0, 1]
    images: Pixels | None  # (T, CROP_SIZE, CROP_SIZE) grayscale
    outer: Floats | None  # (T, CONTOUR_POINT_COUNT, 2) x, y in the crop
    inner: Floats | None  # (T, CONTOUR_POINT_COUNT, 2)
    brows: Floats | None  # (T, 10, 2), from left to right in the image
    to_source: Floats  # (T, 2, 3) crop coordinates -> source pixels

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, frames: slice) -> "Mouths":
        arrays = {name: array[frames] for name, array in vars(self).items() if array is not None}
        return dataclasses.replace(self, **arrays)

    @property
    def found(self) -> Bools:
        """(T,) mask of the frames with a detected mouth, as opposed to interpolated or lost."""
        return self.confidence >= DETECTION_THRESHOLD

    def map_to_source(self, points: Floats) -> Floats:
        """Map (T, K, 2) `points` from crop coordinates to source pixels."""
        return points @ self.to_source[:, :, :2].transpose(0, 2, 1) + self.to_source[:, None, :, 2]


def concatenate_mouths(blocks: Iterable[Mouths]) -> Mouths:
    """Concatenate one or more blocks of a track along time."""
    blocks = list(blocks)
    names = [name for name, array in vars(blocks[0]).items() if array is not None]
    arrays = {name: np.concatenate([getattr(block, name) for block in blocks]) for name in names}
    return dataclasses.replace(blocks[0], **arrays)
