"""A lightweight, picklable view of a Lhotse cut, which workers can use without importing torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from avsr.media import SAMPLE_RATE, MediaError, Samples


@dataclass(frozen=True)
class StoredArray:
    """A .npy file with one row per frame; a `TemporalArray` in the manifest."""

    path: Path
    shape: tuple[int, ...]
    frame_shift: float
    start: float  # seconds from the start of the cut to the timestamp of frame 0

    def load(self) -> np.ndarray:
        return np.load(self.path, allow_pickle=False)


@dataclass(frozen=True)
class VideoInfo:
    """The fields of Lhotse's `VideoInfo`, for the entire video file."""

    fps: float
    num_frames: int
    height: int
    width: int


@dataclass(frozen=True)
class Utterance:
    """A segment of a recording, with one speaker and a transcript."""

    id: str
    speaker: str
    words: tuple[str, ...]
    start: float  # seconds from the start of the recording
    duration: float
    audio: Path | None  # 16 kHz mono on the video's timeline, written by `prepare`
    video: Path | None  # a video file, or a file of facial landmarks
    word_times: tuple[tuple[float, float], ...] | None = None  # seconds from the start of the cut
    arrays: Mapping[str, StoredArray] = field(default_factory=dict)
    # Why the recording is unreadable. The cut is retained, so that its words count as deletions.
    load_error: str | None = None
    video_info: VideoInfo | None = None  # Lhotse can load `video` only if this is set

    @property
    def end(self) -> float:
        return round(self.start + self.duration, 6)

    @property
    def speech_range(self) -> tuple[float, float] | None:
        """(start of the first word, end of the last word), if word times are known."""
        return (self.word_times[0][0], self.word_times[-1][1]) if self.word_times else None

    def load_audio(self) -> Samples:
        """Return (samples,), which is empty if the cut has no audio."""
        if self.audio is None:
            return np.zeros(0, dtype=np.float32)
        start, sample_count = round(self.start * SAMPLE_RATE), round(self.duration * SAMPLE_RATE)
        try:
            return soundfile.read(self.audio, frames=sample_count, start=start, dtype="float32")[0]
        except soundfile.LibsndfileError as error:
            raise MediaError(f"{self.audio} cannot be read; prepare the corpus again.") from error
