"""ROI augmentation: translation, scaling, rotation, horizontal flips and illumination changes.

Each of these is linear in the pixels. For features that are also linear in the pixels, an
augmentation is therefore one small matrix, and training needs no images.
"""

import cv2
import numpy as np

from avsr.base import Floats
from avsr.features import Dct, FeaturePipeline
from avsr.features.pixels import DownsampledPixels
from avsr.features.transforms import Cmvn
from avsr.training.neural.config import AugmentationConfig

TRANSFORM_COUNT = 48


def sample_image_transforms(
    pipeline: FeaturePipeline, augment: AugmentationConfig, rng: np.random.Generator
) -> list[Floats]:
    """Return random (dims, dims) feature transforms, or none if `pipeline` is not linear."""
    extractor = pipeline.extractor
    if (
        not isinstance(extractor, Dct | DownsampledPixels)
        or extractor.equalise
        or any(step != Cmvn() for step in pipeline.steps)
    ):
        return []
    basis = _compute_basis_images(extractor)
    augmented = (_augment_images(basis, augment, rng) for _ in range(TRANSFORM_COUNT))
    return [extractor.transformed(images) for images in augmented]  # type: ignore[arg-type]


def _compute_basis_images(extractor: Dct | DownsampledPixels) -> Floats:
    """Return (dims, size, size): the minimum-norm image of each one-hot feature vector."""
    size = extractor.size
    impulses = np.eye(size * size, dtype=np.uint8).reshape(-1, size, size)
    analysis = extractor.transformed(impulses)  # (pixels, dims)
    images = np.linalg.solve(analysis.T @ analysis, analysis.T)
    return images.reshape(-1, size, size).astype(np.float32)


def _augment_images(
    images: Floats, augment: AugmentationConfig, rng: np.random.Generator
) -> Floats:
    """Apply one random warp, flip and illumination to all (count, size, size) `images`."""
    size = images.shape[1]
    shift_x, shift_y, log_scale, angle = rng.normal(0, augment.shift, 4)
    warp = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, np.degrees(angle), np.exp(log_scale))
    warp = warp + size * np.array([[0, 0, shift_x], [0, 0, shift_y]])
    if augment.flip and rng.random() < 0.5:
        images = np.ascontiguousarray(images[:, :, ::-1])
    log_gain, slope_x, slope_y = rng.normal(0, augment.lighting, 3)
    ramp = np.linspace(-1, 1, size)
    gains = np.exp(log_gain + slope_x * ramp + slope_y * ramp[:, None]).astype(np.float32)
    warped = [cv2.warpAffine(i, warp, (size, size), borderMode=cv2.BORDER_REFLECT) for i in images]
    return np.array(warped) * gains
