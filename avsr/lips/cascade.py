"""Cascaded linear regression from descriptors to landmarks (Xiong and De la Torre, 2013)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from avsr.base import Floats, Ints, Pixels
from avsr.lips.descriptors import compute_descriptors, compute_integral_images, kernel
from avsr.lips.geometry import ImageRegion, Points, SimilarityTransform


@dataclass(frozen=True)
class PatchGeometry:
    """The position and resolution of a cascade's input patch, and its descriptor layout."""

    interocular_distance: int  # patch pixels between the eyes' outer corners
    size: tuple[int, int]  # width, height
    center: complex  # in face coordinates
    descriptor_indices: Ints  # the landmarks at which descriptors are computed
    cell_sizes: Points  # per stage, as width + i height in patch pixels

    def get_patch_transform(self, face_pose: SimilarityTransform) -> SimilarityTransform:
        """Return the transform from patch coordinates to source pixels."""
        patch_center = complex(self.size[0] - 1, self.size[1] - 1) / 2
        return face_pose.compose(
            SimilarityTransform(
                self.center - patch_center / self.interocular_distance,
                complex(1 / self.interocular_distance),
            )
        )


@dataclass(frozen=True)
class FitClassifier:
    """Classifies a fit as correct or not from its descriptor (Senior, 1999).

    The two scores are a Fisher discriminant and the distance from feature space (DFFS).
    """

    fisher: Floats  # (D,)
    mean: Floats  # (D,) mean descriptor of correct fits
    components: Floats  # (d, D) their orthonormal principal axes
    calibration: Floats  # (3,) logistic regression weights of the two scores, and the bias

    def compute_scores(self, descriptor: Floats) -> tuple[float, float]:
        """Return the Fisher projection and the DFFS."""
        return _compute_scores(descriptor - self.mean, self.fisher, self.components)

    def compute_log_odds(self, descriptor: Floats) -> float:
        fisher, distance = self.compute_scores(descriptor)
        fisher_weight, distance_weight, bias = self.calibration.tolist()
        return float(fisher_weight * fisher + distance_weight * distance + bias)


class RegressionStages(NamedTuple):
    """Linear regressors, each from a descriptor to the coefficients of a few shape modes.

    Every fit starts from the mean shape, since starting from the previous frame's accumulates
    errors. The field names are keys in the model's .npz file.
    """

    start: Points  # (K,) mean shape, in patch coordinates
    weights: Floats  # (stages, modes, D)
    offsets: Floats  # (stages, modes)
    modes: Points  # (stages, modes, K)

    def predict(self, geometry: PatchGeometry, patch: Pixels) -> tuple[Points, Floats]:
        """Return the final shape, and the descriptor that was the last stage's input."""
        return _run_stages(
            np.atleast_3d(patch), geometry.descriptor_indices, geometry.cell_sizes, *self
        )


@dataclass(frozen=True)
class Cascade:
    stages: RegressionStages
    classifier: FitClassifier

    def fit(
        self, geometry: PatchGeometry, region: ImageRegion, face_pose: SimilarityTransform
    ) -> tuple[Points, float]:
        """Return (K,) landmarks in source pixels, and the log odds that the fit is correct."""
        to_source = geometry.get_patch_transform(face_pose)
        shape, descriptor = self.stages.predict(
            geometry, region.extract_patch(to_source, geometry.size)
        )
        return to_source.apply(shape), self.classifier.compute_log_odds(descriptor)


@kernel
def _run_stages(
    patch: Pixels,
    descriptor_indices: Ints,
    cell_sizes: Points,
    start: Points,
    weights: Floats,
    offsets: Floats,
    modes: Points,
) -> tuple[Points, Floats]:
    integrals = compute_integral_images(patch)
    shape = start.copy()
    for stage in range(len(cell_sizes)):
        descriptor = compute_descriptors(integrals, shape[descriptor_indices], cell_sizes[stage])
        for mode in range(modes.shape[1]):
            coefficient = _compute_dot(weights[stage, mode], descriptor) + offsets[stage, mode]
            for k in range(len(shape)):
                shape[k] += coefficient * modes[stage, mode, k]
    return shape, descriptor


@kernel
def _compute_scores(centered: Floats, fisher: Floats, components: Floats) -> tuple[float, float]:
    squared_residual = _compute_dot(centered, centered)
    for component in range(len(components)):
        squared_residual -= _compute_dot(components[component], centered) ** 2
    return _compute_dot(centered, fisher), max(squared_residual, 0.0) ** 0.5


@kernel
def _compute_dot(first: Floats, second: Floats) -> float:
    """Replace `np.dot`, which in a numba kernel imports SciPy's slow-loading BLAS."""
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return float(total)
