"""A PCA appearance model of the mouth and jaw, composited into a static portrait."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from avsr.base import Floats, Pixels
from avsr.lips.geometry import ImageRegion, SimilarityTransform
from avsr.stats import estimate_pca

# The portrait has the scale of the tracker's mouth ROI, whose top left corner is at ROI_ORIGIN.
WIDTH, HEIGHT = 192, 224
ROI_ORIGIN = 48 + 116j
MOUTH = np.s_[132:218, 52:140]  # from the nose to below the chin
MOUTH_DIM = np.empty((HEIGHT, WIDTH, 3))[MOUTH].size
FEATHER = 0.3  # the outer fraction of the mouth region's radius that is blended with the portrait
COMPONENT_COUNT = 32
# The mouth region's opacity: 1 inside a superellipse, falling to 0 at its edge.
_Y, _X = (np.linspace(-1, 1, axis.stop - axis.start, dtype=np.float32) for axis in MOUTH)
_ALPHA_MASK = np.clip((1 - (_X**4 + _Y[:, None] ** 4) ** 0.25) / FEATHER, 0, 1)


def crop_portrait(image: Pixels, to_source: Floats) -> Pixels:
    """Crop a (HEIGHT, WIDTH, 3) portrait. `to_source` (2, 3) maps the mouth ROI into `image`."""
    roi_to_image = SimilarityTransform(complex(*to_source[:, 2]), complex(*to_source[:, 0]))
    portrait_to_image = roi_to_image.compose(SimilarityTransform(-ROI_ORIGIN, 1 + 0j))
    return ImageRegion(image).extract_patch(portrait_to_image, (WIDTH, HEIGHT))


def select_median_portrait(portraits: Sequence[Pixels]) -> Pixels:
    """Return the portrait nearest to the pixelwise median, which avoids blinks and head turns."""
    median = np.median(portraits, axis=0)
    return min(portraits, key=lambda portrait: np.abs(portrait - median).mean())


@dataclass(frozen=True, eq=False)
class Eigenlips:
    portrait: Pixels  # (HEIGHT, WIDTH, 3)
    mean: Floats  # (MOUTH_DIM,)
    components: Floats  # (components, MOUTH_DIM), orthonormal

    @classmethod
    def fit(cls, portrait: Pixels, mouths: Floats) -> Self:
        """Fit PCA to (images, MOUTH_DIM) `mouths` by the Gram matrix (Turk and Pentland, 1991)."""
        mean = mouths.mean(axis=0)
        centered = mouths - mean
        components = estimate_pca(centered @ centered.T, COMPONENT_COUNT) @ centered
        # Adding 1 to the norm avoids a division by zero for a component with no variance.
        components /= np.linalg.norm(components, axis=1, keepdims=True) + 1
        return cls(portrait, mean, components)

    def project(self, mouths: Floats) -> Floats:
        """Return the (images, components) weights of (images, MOUTH_DIM) `mouths`."""
        return (mouths - self.mean) @ self.components.T

    def render(self, weights: Floats) -> Pixels:
        """Render a (HEIGHT, WIDTH, 3) RGB image from (components,) `weights`."""
        image = self.portrait.copy()
        mouth = (self.mean + weights @ self.components).reshape(image[MOUTH].shape)
        pixels = mouth.clip(0, 255).round().astype(np.uint8)
        image[MOUTH] = cv2.blendLinear(pixels, image[MOUTH], _ALPHA_MASK, 1 - _ALPHA_MASK)
        return image
