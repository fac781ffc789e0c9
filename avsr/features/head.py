"""Rigid head motion in the image plane."""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats
from avsr.features.extractor import VisualExtractor
from avsr.lips.mouths import CROP_SIZE, INTEROCULAR_DISTANCE, Mouths


@dataclass(frozen=True)
class HeadMotion(VisualExtractor, name="head_motion"):
    """Velocity in x and y (interocular distances per second), roll rate and log-scale rate.

    All four are invariant to the position and size of the face in the image.
    """

    def extract(self, mouths: Mouths) -> Floats:
        if len(mouths) < 2:
            return np.zeros((len(mouths), 4), np.float32)
        centers = mouths.map_to_source(np.full((len(mouths), 1, 2), CROP_SIZE / 2))[:, 0] @ [1, 1j]
        axes = mouths.to_source[:, :, 0] @ [INTEROCULAR_DISTANCE, INTEROCULAR_DISTANCE * 1j]
        periods = np.maximum(np.gradient(mouths.times), 1e-3)
        velocity, axis_rate = (np.gradient(values) / axes / periods for values in (centers, axes))
        motion = np.column_stack([velocity.real, velocity.imag, axis_rate.imag, axis_rate.real])
        return motion.astype(np.float32)
