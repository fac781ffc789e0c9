"""Video decoding to timestamped frames: deinterlaced, in SDR, and in display geometry."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from avsr.base import Pixels
from avsr.media.container import Container, open_container
from avsr.media.tone_mapping import HDR_TRANSFERS, convert_to_sdr

_PLANAR_YUV = {"yuv420p", "yuv422p", "yuv444p", "yuv411p", "yuvj420p", "yuvj422p", "yuvj444p"}
_LUMA_BLACK, _LUMA_WHITE = 16, 235
# A larger backward jump (seconds) is a timestamp reset between concatenated files.
_TIMESTAMP_RESET_THRESHOLD = 0.25
_DEINTERLACE_KERNEL = np.array([[0.25], [0.5], [0.25]], dtype=np.float32)


class Frame:
    """An image and its time in seconds. Each pixel format is converted lazily, and cached."""

    def __init__(
        self, time: float, load_gray: Callable[[], Pixels], load_rgb: Callable[[], Pixels]
    ) -> None:
        self.time = time
        self._load_gray = load_gray
        self._load_rgb = load_rgb

    @classmethod
    def from_rgb(cls, time: float, image: Pixels) -> "Frame":
        """Wrap an (H, W, 3) `image`."""
        return cls(time, lambda: np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)), lambda: image)

    @cached_property
    def gray(self) -> Pixels:
        """(H, W), full range: 0 is black and 255 is white."""
        return self._load_gray()

    @cached_property
    def rgb(self) -> Pixels:
        """(H, W, 3), not necessarily contiguous."""
        return self._load_rgb()

    def with_time(self, time: float) -> "Frame":
        return Frame(time, lambda: self.gray, lambda: self.rgb)

    def map_pixels(self, transform: Callable[[Pixels], Pixels]) -> "Frame":
        """Return a frame that lazily applies `transform` to `gray` and to `rgb`."""
        return Frame(self.time, lambda: transform(self.gray), lambda: transform(self.rgb))


def read_frames(path: str | Path, start: float = 0.0, end: float | None = None) -> Iterator[Frame]:
    """Stream the frames with `start <= time < end`. A file without video yields nothing."""
    with open_container(path) as container:
        yield from decode_frames(container, start, end)


def decode_frames(
    container: Container, start: float = 0.0, end: float | None = None
) -> Iterator[Frame]:
    """Stream frames as `read_frames` does, from an open container. Times strictly increase."""
    if (stream := container.video) is None:
        return
    converter = _FrameConverter(float(stream.sample_aspect_ratio or 1))
    period = 1 / container.frame_rate
    time = -period
    for frame in container.decode_stream(stream, start):
        time = _make_monotonic(container.get_frame_time(frame), time, period)
        if end is not None and time >= end:
            return
        if time >= start:
            yield Frame(time, partial(converter.to_gray, frame), partial(converter.to_rgb, frame))


def _make_monotonic(time: float | None, previous_time: float, period: float) -> float:
    """Return `time`, or a substitute if it is missing or is not after `previous_time`."""
    if time is None or time < previous_time - _TIMESTAMP_RESET_THRESHOLD:
        return round(previous_time + period, 6)
    # After one wrong timestamp, a step of a full period would delay every later frame.
    return time if time > previous_time else round(previous_time + period / 10, 6)


class _FrameConverter:
    """Converts one stream's decoded frames to arrays in display geometry."""

    def __init__(self, pixel_aspect_ratio: float) -> None:
        self._pixel_aspect_ratio = pixel_aspect_ratio
        # Initializing a reformatter costs more than using it, so keep one for each pixel format.
        self._reformatters = {name: VideoReformatter() for name in ("gray", "rgb24", "rgb48le")}

    def to_gray(self, frame: av.VideoFrame) -> Pixels:
        if frame.color_trc in HDR_TRANSFERS:
            return np.asarray(cv2.cvtColor(self.to_rgb(frame), cv2.COLOR_RGB2GRAY))
        has_luma_plane = frame.format.name in _PLANAR_YUV
        image = _extract_luma(frame) if has_luma_plane else self._convert_format(frame, "gray")
        return self._correct_geometry(image, frame)

    def to_rgb(self, frame: av.VideoFrame) -> Pixels:
        if frame.color_trc in HDR_TRANSFERS:
            hdr_image = self._convert_format(frame, "rgb48le")
            image = convert_to_sdr(hdr_image, frame.color_trc, frame.color_primaries)
        else:
            image = self._convert_format(frame, "rgb24")
        return self._correct_geometry(image, frame)

    def _convert_format(self, frame: av.VideoFrame, pixel_format: str) -> NDArray[Any]:
        converted = self._reformatters[pixel_format].reformat(frame, format=pixel_format, threads=1)
        return np.asarray(converted.to_ndarray())

    def _correct_geometry(self, image: cv2.typing.MatLike, frame: av.VideoFrame) -> Pixels:
        if frame.interlaced_frame:
            image = cv2.filter2D(image, -1, _DEINTERLACE_KERNEL)
        if (width := round(frame.width * self._pixel_aspect_ratio)) != frame.width:
            image = cv2.resize(image, (width, frame.height))
        return _apply_display_matrix(np.asarray(image), frame)


def _apply_display_matrix(image: Pixels, frame: av.VideoFrame) -> Pixels:
    """Rotate and mirror `image`. FFmpeg converts an EXIF orientation to a display matrix too."""
    # `frame.side_data` would create a reference cycle, which delays freeing the frame's pixels.
    side_data = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if side_data is None:
        return image
    # The matrix maps (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def _extract_luma(frame: av.VideoFrame) -> Pixels:
    """Return the luma plane in full range (0 to 255), so that video matches still images."""
    plane: Any = frame.planes[0]
    luma = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[
        : frame.height, : frame.width
    ]
    if frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj"):
        return luma.copy()
    gain = 255 / (_LUMA_WHITE - _LUMA_BLACK)
    return np.asarray(cv2.addWeighted(luma, gain, luma, 0, -gain * _LUMA_BLACK))
