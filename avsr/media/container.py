"""An open media container: stream selection, the common timeline, seeking and decoding."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition, Stream

from avsr.base import UserError

MAX_HOURS = 3
MAX_PIXELS = 8192 * 4352

# A playlist must not make FFmpeg open a URL, and "%d" in a file name is not an image sequence.
_OPEN_OPTIONS = {"protocol_whitelist": "file", "pattern_type": "none"}
# FFmpeg would render these text formats as video.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
_TRUNCATION_TOLERANCE = 0.5  # seconds
# MPEG streams have no index, so a seek may overshoot the required keyframe. In seconds.
_SEEK_MARGINS = (0.0, 0.7, 3.0, 15.0)
_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
_AUXILIARY_DISPOSITIONS = (
    Disposition.comment
    | Disposition.visual_impaired
    | Disposition.descriptions
    | Disposition.dependent
    | Disposition.still_image
)

_StreamType = TypeVar("_StreamType", bound=Stream)


class MediaError(UserError):
    """A file that cannot be decoded as audio or video."""


class Container:
    """A file's default audio and video streams. Time 0 is the start of the earlier one."""

    def __init__(self, path: Path, source: InputContainer) -> None:
        self.path = path
        self._source = source
        self._format = source.format.name.split(",")[0]
        self.audio = _select_stream(source.streams.audio)
        self.video = _select_stream(source.streams.video)
        if self._format == "mov" and _is_tiled_image(source):
            raise MediaError(f"{path} is a tiled HEIC or AVIF image; convert it to JPEG or PNG.")
        self._streams = [stream for stream in (self.audio, self.video) if stream is not None]
        if not self._streams or self._format in _TEXT_FORMATS:
            raise MediaError(f"{path} has no decodable audio or video stream; check the file.")
        self._origin = min(_scale_timestamp(stream.start_time, stream) for stream in self._streams)
        self._stream_ends: dict[str, float] = {}
        self._header_duration = self._read_header_duration()
        self._check_duration(self._header_duration)
        codec: Any = self.video and self.video.codec_context
        if codec and codec.width * codec.height > MAX_PIXELS:
            size = f"{codec.width}x{codec.height}"
            raise MediaError(f"{path} has {size} frames, larger than 8K; scale it down.")

    @property
    def frame_rate(self) -> float:
        """The average frames per second, or 0 if there is no video."""
        if self.video is None:
            return 0.0
        average, nominal = self.video.average_rate, self.video.guessed_rate
        if average and nominal and abs(average / nominal - 1) < 0.002:
            return float(nominal)
        return float(average or nominal or 25)

    @property
    def display_size(self) -> tuple[int, int]:
        """The video's (height, width) after aspect correction and rotation, from the header."""
        video: Any = self.video
        codec = video.codec_context
        size = codec.height, round(codec.width * float(video.sample_aspect_ratio or 1))
        matrix = np.frombuffer(codec.coded_side_data.get("display_matrix", b""), "i4")
        return size[::-1] if matrix.size and abs(matrix[1]) > abs(matrix[0]) else size

    def measure_stream_ends(self) -> dict[str, float]:
        """Demux to the end without decoding, and return the end times of "audio" and "video"."""
        for _ in self._demux_packets(self._source):
            pass
        self._check_truncation()
        return self._stream_ends

    def get_frame_time(self, frame: av.VideoFrame) -> float | None:
        """Return the presentation time of a decoded frame, or None if it has no timestamp."""
        # AVI stores no PTS: its frames are presented in the decoder's output order.
        timestamp = frame.dts if self._format == "avi" else frame.pts
        if timestamp is None or self.video is None:
            return None
        return self.to_seconds(timestamp, self.video)

    def to_seconds(self, timestamp: int, stream: Stream) -> float:
        """Convert a `timestamp` in the time base of `stream` to seconds on the timeline."""
        return round(_scale_timestamp(timestamp, stream) - self._origin, 6)

    def decode_stream(self, stream: Any, start: float = 0.0) -> Iterator[Any]:
        """Yield the frames of `stream` from a time <= `start`, skipping corrupt packets."""
        stream.codec_context.thread_count = 1
        frame_count, error_count = 0, 0
        for packet in self._seek_packets(stream, start):
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError:
                error_count += 1
                continue
            frame_count += len(frames)
            yield from frames
        self._check_truncation()
        if error_count and not frame_count:
            raise MediaError(f"{self.path} has {stream.type} that cannot be decoded; replace it.")

    def _seek_packets(self, stream: Stream, start: float) -> Iterator[Any]:
        """Yield the packets of `stream` from a keyframe at or before `start`."""
        margins = [margin for margin in _SEEK_MARGINS if margin < start]
        for margin in margins:
            try:
                self._source.seek(round((self._origin + start - margin) * av.time_base))
            except av.FFmpegError:
                break
            packets = self._demux_packets(self._source, stream)
            keyframe = next((packet for packet in packets if packet.is_keyframe), None)
            pts = None if keyframe is None else keyframe.pts
            if pts is not None and self.to_seconds(pts, stream) <= start:
                yield from itertools.chain([keyframe], packets)
                return
        # Some formats cannot seek back to their first packet, so reopen the file after a seek.
        with _open_input(self.path) if margins else nullcontext(self._source) as source:
            yield from self._demux_packets(source, stream)

    def _demux_packets(self, source: InputContainer, target: Stream | None = None) -> Iterator[Any]:
        """Yield the packets of the stream `target`, and update the end times of both streams."""
        for packet in source.demux([source.streams[stream.index] for stream in self._streams]):
            stream: Any = packet.stream
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is not None:
                end = self.to_seconds(timestamp + (packet.duration or 0), stream)
                self._check_duration(end)
                self._stream_ends[stream.type] = max(end, self._stream_ends.get(stream.type, 0.0))
            if target is not None and stream.index == target.index:
                yield packet

    def _read_header_duration(self) -> float:
        """Return the header's duration for the selected streams, or 0 if it is unknown."""
        if self._format == "avi" and self.video is not None:
            # FFmpeg shortens the duration of a truncated AVI, but not its frame count.
            return _scale_timestamp(self.video.frames, self.video)
        if self._format in ("mov", "flac"):
            return max(_scale_timestamp(stream.duration, stream) for stream in self._streams)
        has_other_streams = len(self._source.streams) > len(self._streams)
        if self._format == "matroska" and has_other_streams and _has_complete_segment(self.path):
            return 0.0  # the duration is that of the longest track, which may be a subtitle track
        if self._format in ("matroska", "flv"):
            return (self._source.duration or 0) / av.time_base - self._origin
        return 0.0

    def _check_duration(self, seconds: float) -> None:
        if seconds > MAX_HOURS * 3600:
            raise MediaError(f"{self.path} is longer than {MAX_HOURS} hours; split it.")

    def _check_truncation(self) -> None:
        actual, expected = max(self._stream_ends.values(), default=0.0), self._header_duration
        if actual < expected - _TRUNCATION_TOLERANCE:
            raise MediaError(
                f"{self.path} is truncated: it stops at {actual:.1f} s of {expected:.1f} s; "
                "copy it again."
            )


@contextmanager
def open_container(path: str | Path) -> Iterator[Container]:
    """Open a media file. Any FFmpeg error inside the block is raised as a `MediaError`."""
    path = Path(path)
    if not path.is_file():
        reason = "is not a file" if path.exists() else "does not exist"
        raise MediaError(f"{path} {reason}; check the path.")
    try:
        with _open_input(path) as source:
            yield Container(path, source)
    except av.FFmpegError as error:
        if isinstance(error, PermissionError):
            raise MediaError(f"{path} cannot be read; check its permissions.") from error
        raise MediaError(
            f"{path} is truncated or is not audio or video ({error.strerror}); replace it."
        ) from error


def _open_input(path: Path) -> InputContainer:
    return av.open(f"file:{path}", options=_OPEN_OPTIONS)


def _select_stream(streams: Iterable[_StreamType]) -> _StreamType | None:
    """Return the first default stream, or else the first. Prefer one that is not auxiliary."""
    return min(
        filter(_is_decodable, streams),
        key=lambda stream: (
            not stream.disposition & Disposition.default,
            bool(stream.disposition & _AUXILIARY_DISPOSITIONS),
        ),
        default=None,
    )


def _is_tiled_image(source: InputContainer) -> bool:
    """Return whether the primary image is a grid, of which PyAV exposes only the tiles."""
    dispositions = [stream.disposition for stream in source.streams.video]
    has_tiles = any(flags & Disposition.dependent for flags in dispositions)
    return has_tiles and not any(flags & Disposition.default for flags in dispositions)


def _has_complete_segment(path: Path) -> bool:
    """Return whether a Matroska file is as long as the size field of its Segment element says."""
    with path.open("rb") as file:
        before, segment_id, after = file.read(1024).partition(_MATROSKA_SEGMENT_ID)
    if not after:
        return False
    # A variable-length integer: the first set bit marks its length, and is not part of its value.
    length = 9 - after[0].bit_length()
    size = int.from_bytes(after[:length]) - (1 << 7 * length)
    return path.stat().st_size >= len(before + segment_id) + length + size


def _is_decodable(stream: Stream) -> bool:
    """Return False for cover art, and for a codec that FFmpeg lacks."""
    return stream.codec_context is not None and not stream.disposition & Disposition.attached_pic


def _scale_timestamp(timestamp: int | None, stream: Stream) -> float:
    base = stream.time_base
    return timestamp * base.numerator / base.denominator if timestamp and base else 0.0
