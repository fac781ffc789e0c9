import numpy as np
import pytest
import scipy.ndimage

from avsr.lips.geometry import ImageRegion, SimilarityTransform, compute_iou, to_points
from avsr.lips.landmarks import NEUTRAL_INNER, NEUTRAL_OUTER, FrameLandmarks
from avsr.lips.mouths import INTERPOLATED_CONFIDENCE, concatenate_mouths
from avsr.lips.stabilization import stabilizer
from avsr.lips.stabilization.smoothing import KalmanSmoother, MedianSmoother
from avsr.lips.tracker import DEFAULT_TRACKER


def make_landmarks(t, origin=100 + 80j, gray=200):
    pose, region = (
        SimilarityTransform(origin, 64 + 0j),
        ImageRegion(np.full((8, 8), gray, np.uint8)),
    )
    return FrameLandmarks(
        t / 25, 0.9, pose, pose.apply(NEUTRAL_OUTER), pose.apply(NEUTRAL_INNER), None, region
    )


def stabilize_landmarks(landmarks):
    return concatenate_mouths(DEFAULT_TRACKER.stabilize(landmarks))


def test_kalman_smoother_matches_penalized_regression():
    values = np.random.default_rng(0).normal(size=(40, 2)).cumsum(axis=0)
    accelerations = np.diff(np.eye(40), 2, axis=0)
    expected = np.linalg.solve(np.eye(40) + 3.0**4 * accelerations.T @ accelerations, values)
    np.testing.assert_allclose(KalmanSmoother().smooth(values, 3.0), expected, atol=1e-4)


def test_median_smoother_matches_scipy():
    values = np.random.default_rng(0).normal(size=(30, 2))
    expected = scipy.ndimage.median_filter(values, size=(7, 1))
    np.testing.assert_allclose(MedianSmoother().smooth(values, 3.0), expected)


def test_stabilize_is_independent_of_block_size(monkeypatch):
    jitter = to_points(np.random.default_rng(0).normal(size=(1000, 2)))
    landmarks = [
        FrameLandmarks(t / 25) if 298 <= t < 302 else make_landmarks(t, 100 + t / 9 + jitter[t])
        for t in range(1000)
    ]
    blocks = list(DEFAULT_TRACKER.stabilize(landmarks))
    monkeypatch.setattr(stabilizer, "BLOCK_FRAMES", 10_000)
    [single_block] = DEFAULT_TRACKER.stabilize(landmarks)
    assert len(blocks) > 2
    for name in ("times", "confidence", "outer", "to_source"):
        np.testing.assert_allclose(
            getattr(concatenate_mouths(blocks), name), getattr(single_block, name), atol=0.01
        )


@pytest.mark.parametrize(
    ("gap", "confidence"), [(1, INTERPOLATED_CONFIDENCE), (6, INTERPOLATED_CONFIDENCE), (7, 0)]
)
def test_stabilize_interpolates_only_short_gaps(gap, confidence):
    missing = [FrameLandmarks(t / 25) for t in range(1, gap + 1)]
    mouths = stabilize_landmarks(
        [make_landmarks(0, gray=0), *missing, make_landmarks(gap + 1, gray=10 * (gap + 1))]
    )
    assert mouths.confidence.tolist() == [0.9, *[confidence] * gap, 0.9]
    assert mouths.images[:, 0, 0].tolist() == list(range(0, 10 * (gap + 2), 10))


def test_stabilize_does_not_smooth_across_shot_change():
    mouths = stabilize_landmarks([make_landmarks(t, 100 + 200 * (t >= 20) + 0j) for t in range(40)])
    assert np.ptp(mouths.outer, axis=0).max() < 1e-3


def test_stabilize_handles_no_frames_and_no_detections():
    assert not list(DEFAULT_TRACKER.stabilize([]))
    mouths = stabilize_landmarks([FrameLandmarks(0.0), FrameLandmarks(0.04)])
    assert not mouths.confidence.any() and np.isfinite(mouths.outer).all()


@pytest.mark.parametrize("step", [0.6, 1.0, 1.5, 2.0, 3.3])
def test_extract_patch_has_subpixel_accuracy(step):
    y, x = np.mgrid[:400, :400]
    blob = (255 * np.exp(-((x - 201.3) ** 2 + (y - 190.6) ** 2) / 50)).astype(np.uint8)
    pose = SimilarityTransform(201.3 + 190.6j, step * np.exp(0.3j)).compose(
        SimilarityTransform(-30 - 32j, 1 + 0j)
    )
    patch = ImageRegion(blob).crop_around(200 + 200j, 180, step).extract_patch(pose, (64, 64))
    np.testing.assert_allclose(scipy.ndimage.center_of_mass(patch), (32, 30), atol=0.05)


def test_extract_patch_suppresses_aliasing():
    stripes = np.tile(np.array([0, 255], np.uint8), (400, 200))
    region, grid = ImageRegion(stripes), (SimilarityTransform(20 + 20j, 3.7 + 0j), (64, 64))
    assert region.extract_patch(*grid).std() < region.warp(*grid).std() / 3


def test_compute_iou_of_overlapping_squares():
    square = np.array([0, 2, 2 + 2j, 2j])
    assert compute_iou(square, square + 1) == pytest.approx(1 / 3, abs=0.01)
