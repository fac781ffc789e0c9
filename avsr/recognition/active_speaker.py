"""Active speaker detection: the face whose lip motion correlates best with the audio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from avsr.features import AudioVisualInput, VisualExtractor, extract_visual_features
from avsr.lips import FaceTracker, Tracker, count_faces, load_shape_model
from avsr.lips.face_detection.detector import DetectorPass, detect_faces, is_blank
from avsr.media import read_frames
from avsr.signals import SyncModel

MAX_COMPARED_SECONDS = 30.0  # from the start of the file
# Finds faces of at least 1/7 of the frame width, in a few milliseconds.
FAST_DETECTOR_PASS = DetectorPass(150, margin=0)
MAX_BLANK_FRAMES = 50


@dataclass(frozen=True)
class ActiveSpeaker:
    av_input: AudioVisualInput
    face: int | None = None  # from 1 at the left; None where there was only one candidate
    matches: tuple[float, ...] = ()  # the audio-visual correlation of each face


def find_active_speaker(
    path: Path,
    audio: AudioVisualInput,
    tracker: Tracker,
    extractors: Sequence[VisualExtractor],
    sync_model: SyncModel | None,
) -> ActiveSpeaker:
    """Add to `audio` the visual features of the talking face, unless `tracker` names a face."""

    def track_face(av_input: AudioVisualInput, face: int | None = None) -> AudioVisualInput:
        face_tracker = tracker.with_options(face=face) if face else tracker
        track = face_tracker.track_file(path, end=av_input.duration)
        return replace(av_input, series=extract_visual_features(track, extractors))

    can_choose = isinstance(tracker, FaceTracker) and tracker.face is None
    if not (can_choose and sync_model and audio.audio_mask.any()):
        return ActiveSpeaker(track_face(audio))
    if (face_count := _count_faces_quickly(path)) < 2:
        return ActiveSpeaker(track_face(audio))
    is_long = audio.duration > MAX_COMPARED_SECONDS
    excerpt = audio.slice(0.0, MAX_COMPARED_SECONDS) if is_long else audio
    candidates = [track_face(excerpt, face) for face in range(1, face_count + 1)]
    matches = tuple(sync_model.estimate_offset(candidate).match for candidate in candidates)
    best = int(np.argmax(matches))
    av_input = track_face(audio, best + 1) if is_long else candidates[best]
    return ActiveSpeaker(av_input, best + 1, matches)


def _count_faces_quickly(path: Path) -> int:
    """Run `count_faces`, which costs more than tracking a clip, only if one frame shows several."""
    images = (frame.rgb for frame in islice(read_frames(path), MAX_BLANK_FRAMES))
    image = next((image for image in images if not is_blank(image)), None)
    if image is None:
        return 0
    face_count = len(detect_faces(load_shape_model(), image, [FAST_DETECTOR_PASS]))
    return count_faces(path) if face_count > 1 else face_count
