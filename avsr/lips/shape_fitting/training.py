"""Training of the shape model on labeled faces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.random import Generator

from avsr.base import Floats, Pixels
from avsr.lips.cascade import Cascade, FitClassifier, PatchGeometry, RegressionStages
from avsr.lips.descriptors import compute_descriptors, compute_integral_images
from avsr.lips.geometry import ImageRegion, Points, SimilarityTransform
from avsr.lips.mouths import CONTOUR_POINT_COUNT, MIRRORED_INDICES
from avsr.lips.shape_fitting import augmentation
from avsr.lips.shape_model import HEAD_GEOMETRY, LIP_GEOMETRY, ShapeModel, estimate_landmark_pose

RIDGE = 0.025  # per example
MODE_COUNT = 18  # shape modes per stage
OPEN_MOUTH_PROBABILITY = 0.25  # of `synthesize_open_mouth`, per lip example
STAGE_NOISE = 0.8  # scale of the residual noise that is added after each stage
FEATURE_SPACE_DIM = 16  # principal components for the DFFS
_LIP_POINT_COUNT = 2 * CONTOUR_POINT_COUNT
_MIRRORED_HEAD = [3, 2, 1, 0, 6, 5, 4, 7, 9, 8]
_MIRRORED_LIPS = np.concatenate([MIRRORED_INDICES, MIRRORED_INDICES + CONTOUR_POINT_COUNT])


@dataclass(frozen=True)
class LabeledFace:
    region: ImageRegion  # RGB, with some background
    head: Points  # the landmarks of HEAD_GEOMETRY, in source pixels
    lips: Points  # the landmarks of LIP_GEOMETRY
    weight: float = 1.0  # sampling weight

    def mirror(self) -> "LabeledFace":
        pixels, pose = self.region.pixels[:, ::-1].copy(), self.region.to_source
        corner = -np.conj(pose.apply(complex(pixels.shape[1] - 1)))
        head, lips = -self.head[_MIRRORED_HEAD].conj(), -self.lips[_MIRRORED_LIPS].conj()
        return LabeledFace(
            ImageRegion(pixels, SimilarityTransform(corner, pose.axis)), head, lips, self.weight
        )


Example = tuple[Pixels, Points]
ExampleSampler = Callable[[LabeledFace, Generator], Example]


def fit_shape_model(faces: Sequence[LabeledFace], example_count: int, seed: int = 0) -> ShapeModel:
    """Train each cascade on `example_count` augmented samples of `faces` and their mirrors."""
    rng = np.random.default_rng(seed)
    all_faces = [*faces, *(face.mirror() for face in faces)]
    weights = np.array([face.weight for face in all_faces])

    def sample_examples(sampler: ExampleSampler, count: int) -> list[Example]:
        indices = rng.choice(len(all_faces), count, p=weights / weights.sum())
        return [sampler(all_faces[index], rng) for index in indices]

    def fit_cascade(
        geometry: PatchGeometry, positive_sampler: ExampleSampler, negative_sampler: ExampleSampler
    ) -> Cascade:
        stages = _fit_stages(geometry, sample_examples(positive_sampler, example_count), rng)
        positives, negatives = (
            np.array(
                [
                    stages.predict(geometry, patch)[1]
                    for patch, _ in sample_examples(sampler, example_count // 4)
                ]
            )
            for sampler in (positive_sampler, negative_sampler)
        )
        return Cascade(stages, _fit_classifier(positives, negatives))

    return ShapeModel(
        fit_cascade(HEAD_GEOMETRY, _sample_head_positive, _sample_head_negative),
        fit_cascade(LIP_GEOMETRY, _sample_lip_positive, _sample_lip_negative),
    )


def _fit_stages(
    geometry: PatchGeometry, examples: Sequence[Example], rng: Generator
) -> RegressionStages:
    targets = np.array([points for _, points in examples])
    start = targets.mean(axis=0)
    shapes = np.tile(start, (len(targets), 1))
    stages = []
    for cell_size in geometry.cell_sizes:
        descriptors = np.array(
            [
                compute_descriptors(compute_integral_images(np.atleast_3d(patch)), shape, cell_size)
                for (patch, _), shape in zip(
                    examples, shapes[:, geometry.descriptor_indices], strict=True
                )
            ]
        )
        errors = (targets - shapes).view(np.float64)
        axes = np.linalg.eigh(errors.T @ errors)[1][:, -MODE_COUNT:]
        modes = axes.T.copy().view(complex)
        weights, offsets = _fit_ridge(descriptors, errors @ axes)
        stages.append((weights, offsets, modes))
        shapes += (descriptors @ weights.T + offsets) @ modes
        # Unseen faces have larger residuals, so add part of another example's residual as noise.
        shapes += STAGE_NOISE * rng.permutation(shapes - targets)
    return RegressionStages(start, *map(np.array, zip(*stages, strict=True)))


def _fit_ridge(inputs: Floats, outputs: Floats) -> tuple[Floats, Floats]:
    """Return the (outputs, D) weights and (outputs,) offsets of a ridge regression."""
    mean = inputs.mean(axis=0)
    centered = inputs - mean
    scatter = centered.T @ centered
    scatter[np.diag_indices_from(scatter)] += RIDGE * len(inputs)
    products = centered.T @ outputs.astype(np.float32)
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(scatter), products).T
    return weights, (outputs.mean(axis=0) - weights @ mean).astype(np.float32)


def _fit_classifier(positives: Floats, negatives: Floats) -> FitClassifier:
    """Fit on descriptors of correct and incorrect fits, holding out a third for calibration.

    Regression on the class labels gives Fisher's discriminant direction.
    """
    descriptors = np.vstack([positives, negatives])
    labels = np.arange(len(descriptors)) < len(positives)
    held_out = np.arange(len(descriptors)) % 3 == 0
    [fisher], _ = _fit_ridge(descriptors[~held_out], labels[~held_out, None].astype(float))
    mean = descriptors[labels & ~held_out].mean(axis=0)
    centered = descriptors[labels & ~held_out] - mean
    axes = _estimate_principal_axes(centered)
    scores = np.array(
        [
            FitClassifier(fisher, mean, axes, np.zeros(3)).compute_scores(descriptor)
            for descriptor in descriptors[held_out]
        ]
    )
    return FitClassifier(fisher, mean, axes, _fit_logistic_regression(scores, labels[held_out]))


def _estimate_principal_axes(centered: Floats) -> Floats:
    """Estimate the top (FEATURE_SPACE_DIM, D) axes by subspace iteration, avoiding a full SVD."""
    axes = centered[:FEATURE_SPACE_DIM].T
    for _ in range(12):
        axes = np.linalg.qr(centered.T @ (centered @ axes))[0]
    return np.ascontiguousarray(axes.T)


def _fit_logistic_regression(scores: Floats, labels: np.ndarray) -> Floats:
    """Return the weights of the two `scores` and the bias, by Newton's method."""
    inputs = np.column_stack([scores, np.ones(len(scores))])
    penalty = np.diag([1.0, 1.0, 1e-6])
    weights = np.zeros(3)
    for _ in range(25):
        probabilities = (1 + np.tanh(inputs @ weights / 2)) / 2
        hessian = (inputs.T * probabilities * (1 - probabilities)) @ inputs + penalty
        weights += np.linalg.solve(hessian, inputs.T @ (labels - probabilities) - penalty @ weights)
    return weights


def _sample_patch(
    face: LabeledFace, geometry: PatchGeometry, pose_std: float, rng: Generator
) -> Example:
    """Sample an augmented patch, with its lip landmarks followed by its head landmarks."""
    pose = geometry.get_patch_transform(
        augmentation.perturb_pose(estimate_landmark_pose(face.head), pose_std, rng)
    )
    patch = face.region.extract_patch(pose, geometry.size)
    points = pose.apply_inverse(np.concatenate([face.lips, face.head]))
    if geometry is LIP_GEOMETRY and rng.random() < OPEN_MOUTH_PROBABILITY:
        jaw_drop = rng.uniform(0.03, 0.24) * geometry.interocular_distance
        patch, points[:_LIP_POINT_COUNT] = augmentation.synthesize_open_mouth(
            patch, points[:_LIP_POINT_COUNT], jaw_drop, rng
        )
    patch, points = augmentation.apply_elastic_warp(patch, points, rng)
    return augmentation.apply_color_jitter(patch, rng), points


def _sample_background(face: LabeledFace, geometry: PatchGeometry, rng: Generator) -> Pixels:
    """Sample a patch of the same image that is too far from the face pose to be fitted."""
    offset = rng.uniform(0.6, 1.5) * np.exp(2j * np.pi * rng.random())
    axis = np.exp(complex(rng.uniform(-1.2, 0.4), rng.normal(0, 0.8)))
    pose = geometry.get_patch_transform(
        estimate_landmark_pose(face.head).compose(SimilarityTransform(offset, axis))
    )
    return augmentation.apply_color_jitter(face.region.extract_patch(pose, geometry.size), rng)


def _sample_head_positive(face: LabeledFace, rng: Generator) -> Example:
    """Mix pose errors: small ones for the previous frame's pose, large ones for a detector's."""
    patch, points = _sample_patch(face, HEAD_GEOMETRY, float(rng.choice([0.025, 0.06, 0.12])), rng)
    shape = points[_LIP_POINT_COUNT:]
    if rng.random() < 0.15:
        patch = augmentation.simulate_frame_edge(patch, rng)
    if rng.random() < 0.2:  # glasses, hair or a hand
        size = (
            complex(rng.uniform(0.3, 1.0), rng.uniform(0.1, 0.45))
            * HEAD_GEOMETRY.interocular_distance
        )
        center = complex(rng.choice(shape[[0, 1, 2, 3, 8, 9]]))
        patch = augmentation.apply_occlusion(
            patch, center, size, _sample_background(face, HEAD_GEOMETRY, rng), rng
        )
    return ImageRegion(patch).to_gray().pixels, shape


def _sample_head_negative(face: LabeledFace, rng: Generator) -> Example:
    patch = _sample_background(face, HEAD_GEOMETRY, rng)
    if rng.random() < 0.25:
        size = complex(*HEAD_GEOMETRY.size)
        face_patch = _sample_patch(face, HEAD_GEOMETRY, 0.05, rng)[0]
        patch = augmentation.apply_occlusion(
            face_patch, size / 2, size * rng.uniform(0.8, 1.2), patch, rng
        )
    return ImageRegion(patch).to_gray().pixels, face.head


def _sample_lip_positive(face: LabeledFace, rng: Generator) -> Example:
    patch, points = _sample_patch(face, LIP_GEOMETRY, 0.025, rng)
    if rng.random() < 0.05:
        patch = augmentation.simulate_frame_edge(patch, rng)
    return patch, points[:_LIP_POINT_COUNT]


def _sample_lip_negative(face: LabeledFace, rng: Generator) -> Example:
    background = _sample_background(face, LIP_GEOMETRY, rng)
    if rng.random() < 0.3:
        return background, face.lips
    patch, shape = _sample_lip_positive(face, rng)
    size = complex(np.ptp(shape.real), np.ptp(shape.imag))
    margin = complex(*rng.uniform(0, 0.5, 2)) * LIP_GEOMETRY.interocular_distance
    return augmentation.apply_occlusion(
        patch, complex(shape.mean()), size + margin, background, rng
    ), shape
