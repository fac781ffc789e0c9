import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.video import Frame, read_frames
from avsr.tasks.intent.detector import IntentDetector, compute_time_mask
from avsr.tasks.intent.head_pose import DEFAULT_THRESHOLDS, HeadPoseEstimator
from tests.tasks.helpers import iter_inputs_with_interferer, make_interferer, run_avsr


@pytest.fixture(scope="module")
def face_image(shared):
    return next(read_frames(shared / "data/grid/video/s1/bbaf2n.mp4", 1.0)).rgb


def estimate_pose(image):
    """Return the size, yaw and roll of the face in `image`."""
    estimator = HeadPoseEstimator(DEFAULT_TRACKER, min(image.shape[:2]))
    list(estimator.record_poses(DEFAULT_TRACKER.detect_landmarks([Frame.from_rgb(0.0, image)])))
    return estimator.interpolate_poses(np.zeros(1))[0]


def test_head_pose_size_is_relative_to_frame(face_image):
    near = estimate_pose(face_image)
    far = estimate_pose(cv2.copyMakeBorder(face_image, 288, 288, 260, 260, cv2.BORDER_REPLICATE))
    assert far[0] == pytest.approx(near[0] / 3, rel=0.1)
    assert DEFAULT_THRESHOLDS.is_satisfied(np.array([near, far])).tolist() == [True, False]


def test_head_pose_roll_follows_image_rotation(face_image):
    rotated = cv2.warpAffine(face_image, cv2.getRotationMatrix2D((180, 160), -12, 1), (360, 288))
    assert estimate_pose(rotated)[2] == pytest.approx(estimate_pose(face_image)[2] + 12, abs=3)


def test_head_pose_yaw_follows_nose_displacement(face_image):
    [(_, fit)] = DEFAULT_TRACKER.fit_frames([Frame.from_rgb(0.0, face_image)])
    y, x = np.indices(face_image.shape[:2], np.float32)
    falloff = np.exp(-(abs(fit.pose.apply_inverse(x + 1j * y) / 0.35) ** 2)).astype(np.float32)
    images = [cv2.remap(face_image, x - dx * falloff, y, cv2.INTER_LINEAR) for dx in (-6, 0, 6)]
    left, frontal, right = (estimate_pose(image)[1] for image in images)
    assert left + 10 < frontal < right - 10


def test_is_satisfied_rejects_large_yaw_or_roll():
    poses = np.array([[0.3, 30, 20], [0.3, 0, -40], [0.3, -50, 0]])
    assert DEFAULT_THRESHOLDS.is_satisfied(poses).tolist() == [True, False, False]


def compute_error_rates(detector, clips):
    """Return the frame error rates with both streams, and with audio only."""
    errors = {"both": [], "audio": []}
    for time_ranges, noisy in clips:
        labels = compute_time_mask(time_ranges, noisy.frame_times)
        for name, av_input in ("both", noisy), ("audio", replace(noisy, series={})):
            segments = detector.detect_segments(av_input, np.ones(noisy.frame_count, bool))
            mask = compute_time_mask([(s.start, s.end) for s in segments], noisy.frame_times)
            errors[name].extend(mask != labels)
    return np.mean(errors["both"]), np.mean(errors["audio"])


def test_detect_segments_needs_video_to_reject_interfering_speech(intent_model, dev_cuts):
    clips = [(cut.word_times, noisy) for cut, noisy in iter_inputs_with_interferer(dev_cuts)]
    both, audio = compute_error_rates(IntentDetector.load(intent_model), clips)
    assert both < min(0.08, audio / 2)


def test_detect_segments_generalizes_to_unknown_face(intent_model, unseen_clips, dev_cuts):
    detector, interferer = IntentDetector.load(intent_model), make_interferer(dev_cuts)
    both, audio = compute_error_rates(detector, unseen_clips)
    assert both < audio + 0.02
    noisy_clips = [(times, clean.add_noise(interferer, "dev")) for times, clean in unseen_clips]
    both, audio = compute_error_rates(detector, noisy_clips)
    assert both < audio / 2


def test_intent_find_requires_moving_lips_and_audible_speech(
    intent_model, dev_cuts, edge_cases, caplog
):
    stems, cut = ("corrupt", "no_face", "static face", "quiet", "no_audio"), dev_cuts[0]
    files = [edge_cases / f"{stem}.mp4" for stem in stems]
    output = run_avsr("intent", "find", intent_model, *files, cut.video, "--format", "json").stdout
    segments = {r["file"]: r["segments"] for r in map(json.loads, output.splitlines())}
    assert segments.pop("static_face") == segments.pop("quiet") == []
    assert list(segments) == ["no_audio", cut.video.stem]
    for [segment] in segments.values():
        assert (segment["start"], segment["end"]) == pytest.approx(cut.speech_range, abs=0.25)
    assert all(file.name in caplog.text for file in files)


def test_intent_find_ignores_small_face(intent_model, dev_cuts):
    assert not run_avsr("intent", "find", intent_model, dev_cuts[0].video, "--smallest", 0.5).stdout


def test_intent_find_rejects_audio_file(intent_model, edge_cases, caplog):
    run_avsr("intent", "find", intent_model, edge_cases / "audio $é.wav", exit_code=1)
    assert "has no video" in caplog.text
