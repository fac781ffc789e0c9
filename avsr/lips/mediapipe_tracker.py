"""The tracker based on MediaPipe Face Mesh, an optional dependency."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from avsr.base import UserError
from avsr.lips.geometry import Points, SimilarityTransform, resample_contour
from avsr.lips.landmarks import FrameLandmarks, estimate_head_pose, is_mouth_in_frame
from avsr.lips.shape_model import crop_face_region
from avsr.lips.tracker import Tracker
from avsr.media import Frame

EYE_CORNERS = [33, 133, 362, 263]
NOSE_BASE = [98, 2, 327]
NOSE_RIDGE = [195]
BROWS = [70, 63, 105, 66, 107, 336, 296, 334, 293, 300]
OUTER_RING = [
    61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146,
]  # fmt: skip
INNER_RING = [
    78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95,
]  # fmt: skip
# Fractional indices of the 12 contour points in the mesh's 20-point rings.
_OUTER_INDICES = np.array([0, 2.6, 3.95, 5, 6.05, 7.4, 10, 12.1, 13.55, 15, 16.45, 17.9])
_INNER_INDICES = np.array([0, 2, 3.6, 5, 6.4, 8, 10, 12, 13.6, 15, 16.4, 18])


@dataclass(frozen=True)
class MediaPipeTracker(Tracker, name="mediapipe"):
    """Tracks the face that MediaPipe selects. The confidence is 1 or 0."""

    has_brows = True

    def detect_landmarks(self, frames: Iterable[Frame]) -> Iterator[FrameLandmarks]:
        for frame, mesh in detect_meshes(frames):
            yield FrameLandmarks(frame.time) if mesh is None else _to_frame_landmarks(frame, mesh)


def _to_frame_landmarks(frame: Frame, mesh: Points) -> FrameLandmarks:
    pose, (outer, inner) = estimate_mesh_pose(mesh), extract_mesh_contours(mesh)
    if not is_mouth_in_frame(outer, pose, frame.rgb.shape):
        return FrameLandmarks(frame.time)
    region = crop_face_region(frame.rgb, pose).to_gray()
    return FrameLandmarks(frame.time, 1.0, pose, outer, inner, mesh[BROWS], region)


def detect_meshes(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Points | None]]:
    """Yield each frame with its (478,) mesh points, or with None if it has no face."""
    try:
        from mediapipe.python.solutions.face_mesh import FaceMesh
    except ImportError:
        raise UserError(
            "MediaPipe is missing: install avsr with its `mediapipe` extra, on Python 3.11 or 3.12."
        ) from None
    with FaceMesh(refine_landmarks=True) as face_mesh:
        for frame in frames:
            faces = face_mesh.process(frame.rgb).multi_face_landmarks
            height, width = frame.rgb.shape[:2]
            if faces:
                points = [complex(point.x * width, point.y * height) for point in faces[0].landmark]
                yield frame, np.array(points) - (0.5 + 0.5j)
            else:
                yield frame, None


def estimate_mesh_pose(mesh: Points) -> SimilarityTransform:
    return estimate_head_pose(mesh[EYE_CORNERS[0]], mesh[EYE_CORNERS[-1]], mesh[NOSE_BASE])


def extract_mesh_contours(mesh: Points) -> tuple[Points, Points]:
    """Return the outer and inner lip contours."""
    return resample_contour(mesh[OUTER_RING], _OUTER_INDICES), resample_contour(
        mesh[INNER_RING], _INNER_INDICES
    )
