"""The tracker interface, and the default face tracker."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from avsr.base import ConfigError, Registrable, check_ranges, deserialize, read_config, serialize
from avsr.lips.contours.estimator import ContourEstimator, ShapeModelContour
from avsr.lips.face_detection.confidence import (
    ConfidenceScorer,
    FisherDffs,
    SkinTone,
    compute_confidence,
)
from avsr.lips.follower import SingleFaceTracker
from avsr.lips.landmarks import FrameLandmarks, is_mouth_in_frame
from avsr.lips.mouths import DETECTION_THRESHOLD, Mouths
from avsr.lips.shape_model import DEFAULT_MODEL_PATH, FaceFit, load_shape_model
from avsr.lips.stabilization.smoothing import KalmanSmoother, Smoother
from avsr.lips.stabilization.stabilizer import RoiStabilizer
from avsr.media import Frame, read_frames


@dataclass(frozen=True)
class Tracker(Registrable):
    """A source of `Mouths`: subclasses detect per-frame landmarks, which are then stabilized."""

    type_tag: ClassVar[str] = "tracker"

    smoothing: Smoother = KalmanSmoother()
    bridge: float = 0.25  # maximum duration of an interpolated gap, in seconds

    # Which optional arrays of `Mouths` the tracker provides.
    has_images: ClassVar[bool] = True
    has_brows: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_ranges(self, bridge="[0, 1]")

    @abstractmethod
    def detect_landmarks(self, frames: Iterable[Frame]) -> Iterator[FrameLandmarks]:
        """Yield one `FrameLandmarks` per frame, including frames without a mouth."""

    def track(self, frames: Iterable[Frame]) -> Iterator[Mouths]:
        """Yield the track in blocks, so that memory use is independent of the video's length."""
        return self.stabilize(self.detect_landmarks(frames))

    def track_file(
        self, path: Path, start: float = 0.0, end: float | None = None
    ) -> Iterator[Mouths]:
        return self.track(read_frames(path, start, end))

    def get_input_paths(self, path: Path) -> list[Path]:
        """Return the files that the track of `path` depends on, for cache invalidation."""
        return [path]

    def has_landmark_file(self, path: Path) -> bool:
        """Return whether `path` has precomputed landmarks, so that it needs no video stream."""
        return False

    def stabilize(self, landmarks: Iterable[FrameLandmarks]) -> Iterator[Mouths]:
        stabilizer = RoiStabilizer(self.smoothing, self.bridge, self.has_images, self.has_brows)
        return stabilizer.iter_blocks(landmarks)

    def with_options(self, **options: object) -> "Tracker":
        """Return a copy with `options` replaced. Values are given as in YAML."""
        config = serialize(self)[self.registry_name]
        for name in options.keys() - config.keys():
            raise ConfigError(
                f"The `{self.registry_name}` tracker has no option `{name}`: remove it."
            )
        return deserialize(Tracker, {self.registry_name: config | options})


@dataclass(frozen=True)
class ShapeTracker(Tracker):
    """A tracker that fits the shape model to each frame, scores it, and estimates lip contours."""

    contour: ContourEstimator = ShapeModelContour()
    checks: tuple[ConfidenceScorer, ...] = (FisherDffs(), SkinTone())
    model: Path | None = None  # default: the bundled model

    @abstractmethod
    def fit_frames(self, frames: Iterable[Frame]) -> Iterator[tuple[float, FaceFit | None]]:
        """Yield each frame's time and fit, which is None if no face is found."""

    def get_input_paths(self, path: Path) -> list[Path]:
        return [path, self.model or DEFAULT_MODEL_PATH]

    def detect_landmarks(self, frames: Iterable[Frame]) -> Iterator[FrameLandmarks]:
        estimate_contours = self.contour.create_contour_fn()
        for time, fit in self.fit_frames(frames):
            confidence = 0.0 if fit is None else compute_confidence(fit, self.checks)
            if (
                fit is None
                or confidence < DETECTION_THRESHOLD
                or (contours := estimate_contours(fit)) is None
            ):
                yield FrameLandmarks(time)
            else:
                yield FrameLandmarks(
                    time, confidence, fit.pose, *contours, gray_region=fit.gray_region
                )


@dataclass(frozen=True)
class FaceTracker(ShapeTracker, name="face"):
    face: int | None = None  # 1-based index from the left; default: the largest face

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_face_index(self.face)

    def fit_frames(self, frames: Iterable[Frame]) -> Iterator[tuple[float, FaceFit | None]]:
        face_tracker = SingleFaceTracker(load_shape_model(self.model), self.face)
        for frame in frames:
            fit = face_tracker.fit(frame.rgb)
            is_visible = fit is not None and is_mouth_in_frame(fit.outer, fit.pose, frame.rgb.shape)
            yield frame.time, fit if is_visible else None


def validate_face_index(face: int | None) -> None:
    if face is not None and face < 1:
        raise ConfigError(f"face must be >= 1 (the leftmost face is 1), got {face}.")


DEFAULT_TRACKER = FaceTracker()


def create_tracker(name_or_path: str | None, face: int | None = None) -> Tracker:
    """Create a tracker from a registry name or a YAML path, optionally overriding its `face`."""
    if name_or_path is None:
        tracker: Tracker = DEFAULT_TRACKER
    elif Path(name_or_path).suffix:
        tracker = read_config(Tracker, Path(name_or_path))
    else:
        tracker = deserialize(Tracker, name_or_path)
    return tracker if face is None else tracker.with_options(face=face)
