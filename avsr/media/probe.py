"""The duration, streams and frame size of a media file, without decoding all of it."""

from dataclasses import dataclass
from pathlib import Path

from avsr.media.container import open_container
from avsr.media.video import decode_frames

# Encoders end the two streams a few frames apart. A larger difference (seconds) suggests an edit.
_LENGTH_MISMATCH_TOLERANCE = 0.5


@dataclass(frozen=True)
class MediaInfo:
    """`width` and `height` are those of the frames from `read_frames`, or 0 without video."""

    duration: float
    has_audio: bool
    has_video: bool
    frame_rate: float
    width: int
    height: int
    length_warning: str | None = None  # from `describe_length_mismatch`


def describe_length_mismatch(audio_end: float | None, video_end: float | None) -> str | None:
    """Return a warning if both streams exist and their end times differ by more than 0.5 s."""
    if audio_end is None or video_end is None:
        return None
    message = f"its audio ends at {audio_end:.1f} s and its video at {video_end:.1f} s"
    return message if abs(audio_end - video_end) > _LENGTH_MISMATCH_TOLERANCE else None


def probe_media(path: str | Path) -> MediaInfo:
    """Inspect a file. Raise `MediaError` if it is truncated or is not media."""
    with open_container(path) as container:
        # Decoding one frame proves that the video is usable, and applies any per-frame rotation.
        first_frame = next(decode_frames(container), None)
        height, width = (0, 0) if first_frame is None else first_frame.gray.shape
        # MPEG files and browser recordings have no duration in their header.
        ends = container.measure_stream_ends()
        return MediaInfo(
            duration=max(ends.values(), default=0.0),
            has_audio="audio" in ends,
            has_video=first_frame is not None,
            frame_rate=container.frame_rate,
            width=width,
            height=height,
            length_warning=describe_length_mismatch(ends.get("audio"), ends.get("video")),
        )
