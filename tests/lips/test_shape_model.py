"""Shape model training, scored on people who are not in the training set.

The bundled model was trained on every London Set photo, so these tests train another model.
"""

import json

import numpy as np
import pytest
import scipy.ndimage

from avsr.base.errors import UserError
from avsr.lips.descriptors import compute_descriptors, compute_integral_images
from avsr.lips.geometry import ImageRegion, compute_iou, to_points
from avsr.lips.mouths import CONTOUR_POINT_COUNT, LEFT, RIGHT
from avsr.lips.shape_fitting.training import LabeledFace, fit_shape_model
from avsr.lips.shape_model import DEFAULT_MODEL_PATH, estimate_landmark_pose, load_shape_model
from avsr.lips.tracker import FaceTracker
from avsr.media.video import read_frames

# Indices into the 189 published points.
EYE_CORNERS, NOSE_BASE, NOSE_SIDES = [18, 22, 23, 27], [64, 55, 69], [53, 59]
EXAMPLE_COUNT = 1500  # the bundled model has 12,000


def load_labeled_face(directory, record):
    [frame] = read_frames(directory / f"neutral/{record['id']}.jpg")
    points, outer, inner = (to_points(np.array(record[key])) for key in ("all", "outer", "inner"))
    head = [*points[EYE_CORNERS + NOSE_BASE], points[NOSE_SIDES].mean(), *outer[[LEFT, RIGHT]]]
    return LabeledFace(ImageRegion(frame.rgb), np.array(head), np.concatenate([outer, inner]))


@pytest.fixture(scope="module")
def splits(shared):
    """The London Set's neutral photos, one per person: 51 for training and 17 held out."""
    directory = shared / "data/faces"
    records = map(json.loads, (directory / "neutral_points.jsonl").read_text().splitlines())
    faces = [load_labeled_face(directory, record) for record in records]
    return [face for index, face in enumerate(faces) if index % 4], faces[::4]


@pytest.fixture(scope="module")
def score_held_out(splits, track_images, tmp_path_factory):
    """A function from a contour method to its IoUs with the published held-out contours."""
    train_faces, test_faces = splits
    model_path = tmp_path_factory.mktemp("shape_model") / "model.npz"
    fit_shape_model(train_faces, EXAMPLE_COUNT).save(model_path)

    def compute_ious(contour):
        tracker, ious = FaceTracker(model=model_path).with_options(contour=contour), []
        for face in test_faces:
            mouths = track_images([face.region.pixels], tracker)
            [outer] = to_points(mouths.map_to_source(mouths.outer))
            ious.append(mouths.found[0] * compute_iou(outer, face.lips[:CONTOUR_POINT_COUNT]))
        return np.array(ious)

    return compute_ious


def test_fit_shape_model_beats_mean_shape_on_held_out_people(splits, score_held_out):
    """The baseline is the training set's mean contour, placed at the true mouth center."""

    def normalize_contour(face):
        outer = estimate_landmark_pose(face.head).apply_inverse(face.lips[:CONTOUR_POINT_COUNT])
        return outer - outer.mean()

    train_faces, test_faces = splits
    mean_contour = np.mean([normalize_contour(face) for face in train_faces], axis=0)
    baseline_ious = [compute_iou(mean_contour, normalize_contour(face)) for face in test_faces]
    ious = score_held_out("shape")
    assert ious.min() > 0.7
    assert ious.mean() > max(0.85, np.mean(baseline_ious) + 0.03)


@pytest.mark.parametrize(
    ("contour", "min_iou"),
    [("anchored_bayes", 0.83), ("parabolas", 0.83), ("snake", 0.83), ("bayes", 0.7)],
)
def test_contour_estimator_matches_labels_of_held_out_people(score_held_out, contour, min_iou):
    assert score_held_out(contour).mean() > min_iou


def test_load_shape_model_rejects_wrong_array_shapes(tmp_path):
    arrays = dict(np.load(DEFAULT_MODEL_PATH))
    np.savez(tmp_path / "model.npz", **arrays | {"lips.weights": arrays["lips.weights"][..., :-1]})
    with pytest.raises(UserError, match="is not a shape model"):
        load_shape_model(tmp_path / "model.npz")


def test_compute_descriptors_is_invariant_to_brightness_and_color_cast():
    noise = np.random.default_rng(0).normal(size=(40, 40, 3))
    image = (100 + 250 * scipy.ndimage.gaussian_filter(noise, (2, 2, 0))).clip(30, 170)

    def describe_point(pixels, point):
        integrals = compute_integral_images(pixels.astype(np.uint8))
        return compute_descriptors(integrals, np.array([point]), 4 + 4j)

    original = describe_point(image, 20 + 20j)
    with_cast = describe_point(image * (1.4, 1.2, 0.7), 20 + 20j)
    displaced = describe_point(image, 16 + 23j)
    assert np.linalg.norm(original - with_cast) < 0.15 * np.linalg.norm(original - displaced)
