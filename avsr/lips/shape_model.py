"""The shape model: one regression cascade for the rigid part of the face, and one for the lips."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from avsr.base import Pixels, UserError, atomic_write
from avsr.base.storage import DESERIALIZATION_ERRORS, read_arrays
from avsr.lips.cascade import Cascade, FitClassifier, PatchGeometry, RegressionStages
from avsr.lips.geometry import ImageRegion, Points, SimilarityTransform
from avsr.lips.landmarks import estimate_head_pose
from avsr.lips.mouths import CONTOUR_POINT_COUNT

DEFAULT_MODEL_PATH = Path(__file__).with_name("shape_model.npz")

# Landmarks: four eye corners, three on the nose base, one on its ridge, and two mouth corners.
HEAD_GEOMETRY = PatchGeometry(
    interocular_distance=32,
    size=(58, 52),
    center=-0.15j,
    descriptor_indices=np.arange(10),
    cell_sizes=np.array([8 + 8j, 5 + 5j, 3 + 3j]),
)
# Landmarks: the outer contour, then the inner contour.
LIP_GEOMETRY = PatchGeometry(
    interocular_distance=72,
    size=(66, 64),
    center=0.34j,
    descriptor_indices=np.array([*range(12), 14, 16, 20, 22]),
    cell_sizes=np.array([11 + 10j, 8 + 6j, 6 + 3.5j, 4.5 + 2j]),
)
REGION_RADIUS = 1.2  # in interocular distances; covers both patches and the crop
POSE_TOLERANCE = 0.04  # convergence threshold, in interocular distances
MAX_ITERATIONS = 4


@dataclass(frozen=True)
class FaceFit:
    """The shape model's fit to one face. Points are in source pixels."""

    pose: SimilarityTransform
    outer: Points
    inner: Points
    head_log_odds: float
    lip_log_odds: float
    color_region: ImageRegion
    gray_region: ImageRegion


@dataclass(frozen=True)
class ShapeModel:
    head: Cascade
    lips: Cascade

    def fit(self, image: Pixels, pose: SimilarityTransform) -> FaceFit:
        """Fit the face in the RGB `image`, starting from the estimate `pose`."""
        for _ in range(MAX_ITERATIONS):
            color_region = crop_face_region(image, pose)
            gray_region = color_region.to_gray()
            points, head_log_odds = self.head.fit(HEAD_GEOMETRY, gray_region, pose)
            previous_pose, pose = pose, estimate_landmark_pose(points)
            if pose.compute_distance(previous_pose) < POSE_TOLERANCE:
                break
        return self.fit_lips(pose, head_log_odds, color_region, gray_region)

    def fit_lips(
        self,
        pose: SimilarityTransform,
        head_log_odds: float,
        color_region: ImageRegion,
        gray_region: ImageRegion,
    ) -> FaceFit:
        lips, lip_log_odds = self.lips.fit(LIP_GEOMETRY, color_region, pose)
        outer, inner = lips[:CONTOUR_POINT_COUNT], lips[CONTOUR_POINT_COUNT:]
        return FaceFit(pose, outer, inner, head_log_odds, lip_log_odds, color_region, gray_region)

    def save(self, path: Path) -> None:
        """Write an .npz file, with float32 matrices stored as float16."""
        arrays: dict[str, Any] = {}
        for name, cascade in vars(self).items():
            for key, array in (cascade.stages._asdict() | vars(cascade.classifier)).items():
                is_matrix = array.dtype == np.float32 and array.ndim > 1
                arrays[f"{name}.{key}"] = array.astype(np.float16) if is_matrix else array
        with atomic_write(path) as temporary_path:
            np.savez(temporary_path, **arrays)


@functools.cache
def load_shape_model(path: Path | None = None) -> ShapeModel:
    """Load the model at `path`, by default the bundled one."""

    def load_cascade(arrays: Mapping[str, np.ndarray], name: str) -> Cascade:
        def load_array(key: str) -> Any:
            array = arrays[f"{name}.{key}"]
            return array.astype(np.promote_types(array.dtype, np.float32))

        classifier = FitClassifier(*(load_array(field.name) for field in fields(FitClassifier)))
        return Cascade(RegressionStages(*map(load_array, RegressionStages._fields)), classifier)

    try:
        arrays = read_arrays(path or DEFAULT_MODEL_PATH)
        # The numba kernels do no bounds checking, so the array shapes must match exactly.
        if path and _get_array_shapes(arrays) != _get_array_shapes(read_arrays(DEFAULT_MODEL_PATH)):
            raise ValueError
        return ShapeModel(load_cascade(arrays, "head"), load_cascade(arrays, "lips"))
    except DESERIALIZATION_ERRORS:
        raise UserError(
            f"{path or DEFAULT_MODEL_PATH} is not a shape model: "
            "train one with local/fit_lip_models.py."
        ) from None


def _get_array_shapes(arrays: Mapping[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def crop_face_region(image: Pixels, pose: SimilarityTransform) -> ImageRegion:
    """Crop and downsample `image` around the face, so that later costs are constant."""
    interocular_distance = abs(pose.axis)
    return ImageRegion(image).crop_around(
        pose.origin,
        REGION_RADIUS * interocular_distance,
        interocular_distance / LIP_GEOMETRY.interocular_distance,
    )


def estimate_landmark_pose(points: Points) -> SimilarityTransform:
    """Estimate the head pose from the landmarks of `HEAD_GEOMETRY`."""
    return estimate_head_pose(points[0], points[3], points[4:7])
