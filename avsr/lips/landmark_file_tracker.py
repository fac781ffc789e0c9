"""The tracker for precomputed 68-point landmarks (dlib order): OpenFace or `1X,1Y,2X,...` CSV."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from avsr.base import UserError, check_ranges
from avsr.lips.geometry import SimilarityTransform, resample_contour
from avsr.lips.landmark_csv import EYE_CORNERS, LandmarkRow, read_landmark_frames
from avsr.lips.landmarks import FrameLandmarks, estimate_head_pose
from avsr.lips.mouths import Mouths
from avsr.lips.tracker import Tracker, validate_face_index
from avsr.media import VIDEO_SUFFIXES, Frame, MediaError, probe_media

SUFFIXES = (".csv", ".csv.gz")
DEFAULT_FRAME_RATE = 29.97

# In interocular distances: two heads cannot be closer than the first, and two detections that are
# closer than the second are of one head.
_MAX_DISPLACEMENT, _DUPLICATE_DISTANCE = 1.5, 0.5
_MAX_UNSEEN_SPEED = 1.0  # interocular distances per second, of a face that is not detected
_NOSE_BASE = [31, 33, 35]
_BROWS, _OUTER, _INNER = np.s_[17:27], np.s_[48:60], np.s_[60:]
# Fractional indices of the 12 contour points in the 8-point inner contour.
_INNER_INDICES = np.array([0, 0.5, 1, 2, 3, 3.5, 4, 4.5, 5, 6, 7, 7.5])


@dataclass(frozen=True)
class LandmarkFileTracker(Tracker, name="landmarks"):
    """Reads the given CSV file or, for a media file, the CSV with the same stem beside it."""

    frame_rate: float = DEFAULT_FRAME_RATE  # without timestamps; a video overrides the default
    face: int = 1  # 1-based index from the left, for files with several faces

    has_images, has_brows = False, True

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_face_index(self.face)
        check_ranges(self, frame_rate="(0, 1000]")

    def detect_landmarks(self, frames: Iterable[Frame]) -> Iterator[FrameLandmarks]:
        raise UserError("The `landmarks` tracker reads files, not frames: call `track_file`.")

    def track_file(
        self, path: Path, start: float = 0.0, end: float | None = None
    ) -> Iterator[Mouths]:
        landmark_path = self._find_landmark_file(Path(path))
        get_frame_rate = partial(self._get_frame_rate, landmark_path)
        frames = read_landmark_frames(landmark_path, get_frame_rate, self.bridge)
        associator = _FaceAssociator(self.face, start)
        landmarks = (associator.select_face(time, rows) for time, rows in frames)
        before_end = takewhile(lambda frame: end is None or frame.time < end, landmarks)
        return self.stabilize(frame for frame in before_end if frame.time >= start)

    def get_input_paths(self, path: Path) -> list[Path]:
        if path.name.lower().endswith(SUFFIXES):
            return [path]
        return [path.with_suffix(suffix) for suffix in SUFFIXES]

    def has_landmark_file(self, path: Path) -> bool:
        return any(candidate.is_file() for candidate in self.get_input_paths(path))

    def _find_landmark_file(self, path: Path) -> Path:
        candidates = self.get_input_paths(path)
        for candidate in candidates:
            if candidate == path or candidate.is_file():
                return candidate
        raise UserError(f"{path} has no landmarks: put them in {candidates[0]}.")

    def _get_frame_rate(self, landmark_path: Path) -> float:
        """Return `frame_rate` if it is set, or else that of a video with the same stem."""
        if self.frame_rate != DEFAULT_FRAME_RATE:
            return self.frame_rate
        csv_path = landmark_path.with_name(landmark_path.name.removesuffix(".gz"))
        suffixes = sorted(VIDEO_SUFFIXES | {suffix.upper() for suffix in VIDEO_SUFFIXES})
        for video_path in filter(Path.is_file, map(csv_path.with_suffix, suffixes)):
            with suppress(MediaError):
                return probe_media(video_path).frame_rate or self.frame_rate
        return self.frame_rate


class _FaceAssociator:
    """Tracks one person by position, because OpenFace reassigns its face ids when it loses a face.

    `face` is the 1-based index from the left, in the first frame that has that many faces. While
    the file has one face at a time, the person is the one who is visible at `start` seconds.
    """

    def __init__(self, face: int, start: float) -> None:
        self._face = face
        self._start = start
        self._last_landmarks: FrameLandmarks | None = None
        self._has_several_faces = False
        self._last_face_id: float | None = None
        self._other_poses: list[SimilarityTransform] = []  # where other people were last seen

    def select_face(self, time: float, rows: list[LandmarkRow]) -> FrameLandmarks:
        """Return the tracked person's landmarks among `rows`, the faces of the next frame."""
        if len(rows) > 1:
            rows = sorted(rows, key=lambda row: row.points.real.mean())
            self._has_several_faces = True
        if time < self._start and not self._has_several_faces:
            self._last_landmarks, self._other_poses = None, []
        faces = [_to_frame_landmarks(time, row) for row in rows]
        if (last := self._last_landmarks) is None:
            indices = list(range(len(faces))[self._face - 1 : self._face])
        else:
            indices = [i for i, row in enumerate(rows) if self._is_match(last, faces[i], row)]
            indices.sort(key=lambda i: faces[i].pose.compute_distance(last.pose))
        self._other_poses = [
            pose
            for pose in self._other_poses
            if not any(_is_same_head(face.pose, pose) for face in faces)
        ]
        if not indices:
            self._other_poses += [face.pose for face in faces]
            return FrameLandmarks(time)
        selected = faces[indices[0]]
        self._other_poses += [f.pose for f in faces if not _is_same_head(f.pose, selected.pose)]
        self._last_landmarks, self._last_face_id = selected, rows[indices[0]].face_id
        return selected

    def _is_match(self, last: FrameLandmarks, face: FrameLandmarks, row: LandmarkRow) -> bool:
        distance = face.pose.compute_distance(last.pose)
        if any(face.pose.compute_distance(other) < distance for other in self._other_poses):
            return False
        if row.face_id is None:  # the file is not from a multi-face tracker
            return True
        unseen_seconds = face.time - last.time if row.face_id == self._last_face_id else 0.0
        return distance < _MAX_DISPLACEMENT + _MAX_UNSEEN_SPEED * unseen_seconds


def _is_same_head(first: SimilarityTransform, second: SimilarityTransform) -> bool:
    return first.compute_distance(second) < _DUPLICATE_DISTANCE


def _to_frame_landmarks(time: float, row: LandmarkRow) -> FrameLandmarks:
    points = row.points
    pose = estimate_head_pose(points[EYE_CORNERS[0]], points[EYE_CORNERS[1]], points[_NOSE_BASE])
    inner = resample_contour(points[_INNER], _INNER_INDICES)
    return FrameLandmarks(time, row.confidence, pose, points[_OUTER], inner, points[_BROWS])
