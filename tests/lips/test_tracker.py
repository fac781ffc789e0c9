"""The bundled model on real video, mostly of speakers who are not in its training set.

A clip is transformed in a known way, and its track must transform accordingly. Accuracy against
published labels is tested in test_shape_model.py.
"""

import tracemalloc

import cv2
import numpy as np
import pytest

from avsr.base.config import deserialize
from avsr.lips.face_detection.confidence import SkinTone
from avsr.lips.follower import count_faces
from avsr.lips.geometry import compute_iou, to_points
from avsr.lips.mouths import INTERPOLATED_CONFIDENCE, concatenate_mouths
from avsr.lips.pictures import encode_image
from avsr.lips.tracker import DEFAULT_TRACKER, FaceTracker, Tracker
from avsr.media.video import Frame, read_frames


def get_source_contours(mouths):
    return mouths.map_to_source(mouths.outer)


def compute_mean_iou(first, second):
    return np.mean(
        [compute_iou(*to_points(np.array(pair))) for pair in zip(first, second, strict=True)]
    )


def transform_points(points, matrix):
    return points @ matrix[:, :2].T + matrix[:, 2]


def make_similarity_matrix(degrees=0, scale=1, shift=(0, 0)):
    matrix = cv2.getRotationMatrix2D((180, 144), degrees, 1) * scale
    matrix[:, 2] += shift
    return matrix


def stack_horizontally(left, right):
    return [np.hstack(pair) for pair in zip(left, right, strict=True)]


@pytest.fixture(scope="module")
def distractor_frames(shared):
    return [frame.rgb for frame in read_frames(shared / "data/grid_mpg/s5/lbax4n.mpg")][:40]


@pytest.mark.parametrize("speaker", range(1, 10))
def test_track_finds_unseen_speakers(shared, speaker):
    blocks = DEFAULT_TRACKER.track_file(shared / f"data/natural/talk{speaker}.mp4", 0.0, 1.0)
    assert concatenate_mouths(blocks).found.all()


def test_track_rejects_mouth_half_outside_frame(track_images, unseen_frames, reference_track):
    rows = get_source_contours(reference_track)[:6, :, 1]
    assert not track_images([image[: int(rows.mean())] for image in unseen_frames[:6]]).found.any()
    assert track_images([image[: int(rows.max()) + 5] for image in unseen_frames[:6]]).found.all()


def test_track_file_finds_emotional_speech(shared):
    for path in sorted((shared / "data/emotion").glob("*.flv"))[:3]:
        assert concatenate_mouths(DEFAULT_TRACKER.track_file(path)).found.mean() > 0.97


def test_track_file_loses_only_corrupt_frames(shared):
    path = shared / "data/grid_mpg/s1/bbizzn.mpg"
    is_intact = np.array([frame.gray.std() > 25 for frame in read_frames(path)])
    mouths = concatenate_mouths(DEFAULT_TRACKER.track_file(path))
    assert not is_intact[0]
    assert (mouths.found == is_intact).all() and not mouths.confidence[~is_intact].any()


@pytest.mark.parametrize(
    ("matrix", "size"),
    [
        (make_similarity_matrix(degrees=20), (360, 288)),
        (make_similarity_matrix(degrees=-20), (360, 288)),
        (make_similarity_matrix(scale=0.5), (180, 144)),
        (make_similarity_matrix(scale=2), (720, 576)),
        (make_similarity_matrix(degrees=-20, scale=0.5, shift=(400, 30)), (720, 480)),
        (make_similarity_matrix(shift=(-70.3, 20.6)), (360, 288)),
        (make_similarity_matrix(shift=(0, -125)), (360, 163)),
        (make_similarity_matrix(), (360, 245)),
    ],
    ids=[
        "left",
        "right",
        "half",
        "double",
        "small and off-center",
        "shifted",
        "no brow",
        "no chin",
    ],
)
def test_track_is_equivariant_to_similarity_transform(
    track_images, unseen_frames, reference_track, matrix, size
):
    mouths = track_images([cv2.warpAffine(image, matrix, size) for image in unseen_frames])
    assert mouths.found.all()
    assert (
        compute_mean_iou(
            get_source_contours(mouths),
            transform_points(get_source_contours(reference_track), matrix),
        )
        > 0.87
    )
    center = np.s_[:, 16:70, 16:80]
    assert abs(mouths.images[center] - reference_track.images[center].astype(float)).mean() < 5


@pytest.mark.parametrize(
    "change_lighting",
    [
        lambda image: image * 0.25,
        lambda image: image * 1.3 + 20,
        lambda image: 255 * (image / 255) ** 2,
        lambda image: image * (0.55, 0.9, 1.5),
        lambda image: image * (0.7, 1.2, 0.7),
        lambda image: image * np.linspace(0.1, 1.5, 360)[:, None],
        lambda image: image.mean(axis=2, keepdims=True).repeat(3, axis=2),
    ],
    ids=["dark", "bright", "gamma", "blue cast", "green cast", "side light", "gray"],
)
def test_track_is_invariant_to_lighting(
    track_images, unseen_frames, reference_track, change_lighting
):
    mouths = track_images(
        [change_lighting(image).clip(0, 255).astype(np.uint8) for image in unseen_frames[::2]]
    )
    assert mouths.found.all()
    assert (
        compute_mean_iou(get_source_contours(mouths), get_source_contours(reference_track)[::2])
        > 0.85
    )


def test_crop_follows_head_with_subpixel_accuracy(track_images, unseen_frames):
    motions = [
        make_similarity_matrix(6 * np.sin(t / 9), 1, (15 * np.sin(t / 5), t / 4)) for t in range(40)
    ]
    mouths = track_images(
        [cv2.warpAffine(unseen_frames[0], motion, (360, 288)) for motion in motions]
    )
    centers = mouths.map_to_source(np.full((1, 1, 2), 47.5))[:, 0]
    on_face = [
        transform_points(c, cv2.invertAffineTransform(s))
        for c, s in zip(centers, motions, strict=True)
    ]
    assert np.std(on_face, axis=0).max() < 0.3


def test_crop_is_independent_of_lip_motion(track_images, unseen_frames, reference_track):
    """Each frame's mouth is pasted into one static face."""
    x, y = get_source_contours(reference_track).mean(axis=(0, 1)).astype(int)
    mouth = np.s_[y - 14 : y + 40, x - 32 : x + 32]
    images = [unseen_frames[0].copy() for _ in unseen_frames]
    for image, source in zip(images, unseen_frames, strict=True):
        image[mouth] = source[mouth]
    mouths = track_images(images)
    assert np.ptp(mouths.outer[:, 9, 1]) > 4
    assert mouths.map_to_source(np.array([[[16.0, 16], [80, 80]]])).std(axis=0).max() < 0.3


@pytest.mark.parametrize("occluder", ["black", "gray", "skin", "noise", "hair"])
def test_track_recovers_after_occlusion(track_images, unseen_frames, reference_track, occluder):
    x, y = get_source_contours(reference_track).mean(axis=(0, 1)).astype(int)
    fills = {
        "black": 0,
        "gray": 128,
        "skin": unseen_frames[0][y - 30, x - 25],
        "noise": np.random.default_rng(0).integers(0, 256, (44, 70, 3)),
        "hair": unseen_frames[0][y - 140 : y - 96, x - 35 : x + 35],
    }
    images = [image.copy() for image in unseen_frames]
    for image in images[10:25]:
        image[y - 20 : y + 24, x - 35 : x + 35] = fills[occluder]
    mouths = track_images(images)
    assert not mouths.confidence[10:25].any()
    assert mouths.found[:10].all() and mouths.found[25:].all()


def test_track_interpolates_short_blank_gap(track_images, unseen_frames, reference_track):
    mouths = track_images([image * (not 5 <= t < 8) for t, image in enumerate(unseen_frames)])
    assert (mouths.confidence[5:8] == INTERPOLATED_CONFIDENCE).all() and mouths.found.sum() == 37
    assert abs(mouths.images[5:8] - reference_track.images[5:8].astype(float)).mean() < 4


def test_track_redetects_face_at_new_position(track_images, unseen_frames, reference_track):
    background = cv2.resize(unseen_frames[0][:, :110], (360, 288))
    displacement = make_similarity_matrix(degrees=10, shift=(70, -20))
    displaced = [cv2.warpAffine(image, displacement, (360, 288)) for image in unseen_frames[25:]]
    mouths = track_images(unseen_frames[:10] + [background] * 15 + displaced)
    assert not mouths.confidence[10:25].any() and mouths.found[25:].all()
    assert (
        compute_mean_iou(
            get_source_contours(mouths)[25:],
            transform_points(get_source_contours(reference_track)[25:], displacement),
        )
        > 0.9
    )


def test_track_rejects_images_without_face(track_images, unseen_frames):
    rng = np.random.default_rng(1)
    noise_images = [
        cv2.resize(rng.integers(0, 256, (n, n, 3), np.uint8), (240, 200)) for n in (8, 40)
    ]
    for image in [
        *noise_images,
        unseen_frames[0][::-1].copy(),
        unseen_frames[0][:1, :1],
        unseen_frames[0][150:152],
    ]:
        mouths = track_images([image])
        assert not mouths.confidence.any() and np.ptp(mouths.images) == 0


@pytest.mark.parametrize(("face", "found", "side"), [(1, 1, 0), (2, 1, 1), (None, 1, 1), (3, 0, 0)])
def test_face_option_selects_by_index_or_size(
    track_images, unseen_frames, distractor_frames, face, found, side
):
    mouths = track_images(
        stack_horizontally(unseen_frames[:3], distractor_frames[:3]), FaceTracker(face=face)
    )
    assert (mouths.found == found).all()
    assert (get_source_contours(mouths)[..., 0] // 360 == side).all()


def test_track_does_not_switch_to_other_face(track_images, unseen_frames, distractor_frames):
    occluded = [image * (not 10 <= t < 25) for t, image in enumerate(unseen_frames)]
    mouths = track_images(stack_horizontally(occluded, distractor_frames), FaceTracker(face=1))
    assert not mouths.confidence[10:25].any() and mouths.found.sum() == 25
    assert get_source_contours(mouths)[..., 0].max() < 360


def test_count_faces_returns_number_of_faces(tmp_path, unseen_frames, distractor_frames):
    for count, image in enumerate(
        [
            unseen_frames[0] * 0,
            unseen_frames[0],
            *stack_horizontally(unseen_frames[:1], distractor_frames[:1]),
        ]
    ):
        (tmp_path / f"{count}.png").write_bytes(encode_image(image, ".png"))
        assert count_faces(tmp_path / f"{count}.png") == count


def test_skin_tone_penalty_rejects_blue_face(track_images, unseen_frames):
    strict = FaceTracker(checks=(SkinTone(penalty=50),))
    assert track_images(unseen_frames[:1], strict).found.all()
    assert not track_images([unseen_frames[0][..., ::-1].copy()], strict).found.any()


@pytest.mark.parametrize(("half_width", "half_height"), [(34, 34), (50, 50), (40, 24)])
def test_mouth_tracker_matches_face_tracker(
    track_images, unseen_frames, reference_track, half_width, half_height
):
    x, y = get_source_contours(reference_track).mean(axis=(0, 1)).astype(int) - (
        half_width,
        half_height,
    )
    crops = [image[y : y + 2 * half_height, x : x + 2 * half_width] for image in unseen_frames]
    gray_crops = [
        cv2.cvtColor(cv2.cvtColor(c, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) for c in crops
    ]
    mouths = track_images([gray_crops[0] * 0] * 10 + gray_crops, deserialize(Tracker, "mouth"))
    assert not mouths.confidence[:10].any() and mouths.found[10:].all()
    assert (
        compute_mean_iou(
            get_source_contours(mouths)[10:] + np.array([x, y]),
            get_source_contours(reference_track),
        )
        > 0.82
    )
    assert abs(mouths.outer[10:] - reference_track.outer).mean() < 2


@pytest.mark.parametrize(
    ("contour", "min_iou"),
    [("anchored_bayes", 0.8), ("parabolas", 0.8), ("snake", 0.8), ("bayes", 0.5)],
)
def test_contour_estimator_tracks_entire_clip(
    track_images, unseen_frames, reference_track, contour, min_iou
):
    mouths = track_images(unseen_frames, deserialize(Tracker, {"face": {"contour": contour}}))
    assert mouths.found.mean() > 0.9
    assert (
        min_iou
        < compute_mean_iou(get_source_contours(mouths), get_source_contours(reference_track))
        < 0.99
    )


def test_track_memory_is_independent_of_length(unseen_frames):
    def measure_peak_memory(frame_count):
        video = (Frame.from_rgb(t / 25, unseen_frames[0].copy()) for t in range(frame_count))
        tracemalloc.start()
        assert sum(mouths.found.sum() for mouths in DEFAULT_TRACKER.track(video)) == frame_count
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(1700) < 1.1 * measure_peak_memory(1000)


def test_mediapipe_tracker_matches_face_tracker(track_images, unseen_frames, reference_track):
    pytest.importorskip("mediapipe")
    mouths = track_images(unseen_frames, deserialize(Tracker, "mediapipe"))
    assert compute_mean_iou(get_source_contours(mouths), get_source_contours(reference_track)) > 0.8
    assert mouths.brows[..., 1].max() < mouths.outer[..., 1].min()
