"""Pixel features of the mouth ROI: the input of `pca` in eigenlips and appearance models."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from avsr.base import Floats, Pixels, check_ranges
from avsr.features.extractor import VisualExtractor
from avsr.features.inputs import MIN_MAGNITUDE, CropExtractor, get_contours, get_images
from avsr.lips.geometry import Points, resample_contour, to_pairs
from avsr.lips.mouths import CONTOUR_POINT_COUNT, INTEROCULAR_DISTANCE, Mouths

SKIN_WIDTH = 0.2 * INTEROCULAR_DISTANCE  # of the band around the lips, in pixels
OUTWARD_NORMALS = -np.exp(2j * np.pi * np.arange(CONTOUR_POINT_COUNT) / CONTOUR_POINT_COUNT)
OPPOSITE_INDICES = -np.arange(CONTOUR_POINT_COUNT)  # each point's counterpart on the other lip


@dataclass(frozen=True)
class DownsampledPixels(CropExtractor, name="pixels"):
    """The ROI, downsampled by area averaging to `resolution` x `resolution` and flattened."""

    resolution: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, resolution=f"[1, {self.size}]")

    def transformed(self, images: Pixels) -> Floats:
        matrix = _get_downsampling_matrix(self.size, self.resolution)
        return (matrix @ images.astype(np.float32) @ matrix.T).reshape(len(images), -1)

    def mirror(self, features: Floats) -> Floats:
        return features.reshape(len(features), self.resolution, -1)[..., ::-1].reshape(
            features.shape
        )


@functools.cache
def _get_downsampling_matrix(size: int, resolution: int) -> Floats:
    """Return the (resolution, size) weights of the input pixels in each output pixel."""
    identity = np.eye(size, dtype=np.float32)
    return np.asarray(cv2.resize(identity, (size, resolution), interpolation=cv2.INTER_AREA))


@dataclass(frozen=True)
class Texture(VisualExtractor, name="texture"):
    """The shape-normalized texture of an appearance model, with zero mean and unit variance.

    It is sampled on a polar mesh that deforms with the contours: `spokes` angles, and `rings`
    radii in each of the mouth opening, the lips and the surrounding skin.
    """

    spokes: int = 24
    rings: int = 4

    def __post_init__(self) -> None:
        check_ranges(self, spokes="[4, 96]", rings="[1, 16]")

    def extract(self, mouths: Mouths) -> Floats:
        images = get_images(self, mouths).astype(np.float32)
        mesh = self._build_mesh(get_contours(self, mouths), get_contours(self, mouths, "inner"))
        texture = np.array(
            [
                cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).ravel()
                for image, (x, y) in zip(images, mesh, strict=True)
            ]
        )
        texture -= texture.mean(axis=1, keepdims=True)
        return texture / np.maximum(texture.std(axis=1, keepdims=True), MIN_MAGNITUDE)

    def _build_mesh(self, outer: Points, inner: Points) -> Floats:
        """Return the (T, 2, 3 * rings, spokes) x and y coordinates of the samples."""
        midline = (inner + inner[:, OPPOSITE_INDICES]) / 2
        borders = np.stack([midline, inner, outer, outer + SKIN_WIDTH * OUTWARD_NORMALS], axis=-1)
        angular_positions = np.arange(self.spokes) * CONTOUR_POINT_COUNT / self.spokes
        radial_positions = (np.arange(3 * self.rings) + 0.5) / self.rings
        borders = resample_contour(borders.transpose(0, 2, 1), angular_positions)
        mesh = to_pairs(resample_contour(borders.transpose(0, 2, 1), radial_positions))
        return np.ascontiguousarray(mesh.transpose(0, 3, 2, 1), np.float32)
