"""Visualization of tracks: contact sheets and video overlays."""

import dataclasses
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from avsr.base import Floats, Pixels, UserError, atomic_write
from avsr.lips.mouths import CROP_SIZE, Mouths, concatenate_mouths
from avsr.lips.tracker import DEFAULT_TRACKER, Tracker
from avsr.media import read_frames

GREEN, CYAN, AMBER, RED = (60, 230, 60), (60, 220, 255), (255, 190, 40), (255, 70, 70)
TILE_SIZE = 144
_CROP_CORNERS = np.array([[[0, 0], [1, 0], [1, 1], [0, 1]]]) * (CROP_SIZE - 1.0)
_TICKS_PER_SECOND = 90_000


def contact_sheet(
    path: Path,
    start: float = 0.0,
    end: float | None = None,
    tracker: Tracker = DEFAULT_TRACKER,
    tiles: int = 8,
    columns: int = 8,
) -> Pixels:
    """Render a cut's crops and contours as one RGB image, with each frame's time and confidence.

    The `tiles` frames are evenly spaced, and include the frame with the lowest confidence.
    """
    sampler = SheetSampler(tiles)
    for mouths in tracker.track_file(path, start, end):
        sampler.add(mouths)
    if not sampler.frames:
        raise UserError(f"{path} has no video frames from {start:g} s on.")
    return sampler.render(columns)


class SheetSampler:
    """Keeps a bounded, evenly spaced sample of a track of unknown length."""

    def __init__(self, tile_count: int) -> None:
        self._tile_count = tile_count
        self._stride, self._frame_count = 1, 0
        self._min_confidence_frame: Mouths | None = None
        self.frames: list[Mouths] = []

    def add(self, mouths: Mouths) -> None:
        min_index = int(mouths.confidence.argmin())
        if (
            self._min_confidence_frame is None
            or mouths.confidence[min_index] < self._min_confidence_frame.confidence[0]
        ):
            self._min_confidence_frame = _copy_frame(mouths, min_index)
        for t in range(len(mouths)):
            if (self._frame_count + t) % self._stride == 0:
                self.frames.append(_copy_frame(mouths, t))
            if len(self.frames) > 16 * self._tile_count:
                self.frames, self._stride = self.frames[::2], 2 * self._stride
        self._frame_count += len(mouths)

    def render(self, columns: int) -> Pixels:
        count = min(self._tile_count, len(self.frames))
        selected = [self.frames[i] for i in np.linspace(0, len(self.frames) - 1, count, dtype=int)]
        if (min_frame := self._min_confidence_frame) is not None:
            selected[np.argmin([abs(frame.times - min_frame.times) for frame in selected])] = (
                min_frame
            )
        tiles = [render_tile(frame) for frame in selected]
        columns = min(columns, len(tiles))
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
        return np.vstack([np.hstack(tiles[i : i + columns]) for i in range(0, len(tiles), columns)])


def _copy_frame(mouths: Mouths, t: int) -> Mouths:
    """Copy frame `t`, since a view would keep the entire block in memory."""
    return concatenate_mouths([mouths[t : t + 1]])


def render_tile(frame: Mouths) -> Pixels:
    """Render one frame's crop and contours as an RGB image."""
    image = np.full((TILE_SIZE, TILE_SIZE, 3), 40, np.uint8)
    if frame.confidence[0] > 0:
        if frame.images is not None:
            image[:] = cv2.resize(frame.images[0], (TILE_SIZE, TILE_SIZE))[..., None]
        scale = TILE_SIZE / CROP_SIZE
        to_tile = np.array([[[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2]]])
        _draw_contours(image, dataclasses.replace(frame, to_source=to_tile))
    _draw_caption(image, frame)
    return image


def render_overlay(image: Pixels, frame: Mouths) -> Pixels:
    """Return a copy of the RGB `image` with the frame's contours, crop box and confidence."""
    canvas = image.copy()
    if frame.confidence[0] > 0:
        _draw_contours(canvas, frame)
        _draw_polygon(canvas, frame.map_to_source(_CROP_CORNERS)[0], AMBER)
    _draw_caption(canvas, frame)
    return canvas


def _draw_contours(image: Pixels, frame: Mouths) -> None:
    for contour, color in ((frame.inner, CYAN), (frame.outer, GREEN)):
        if contour is not None:
            _draw_polygon(image, frame.map_to_source(contour)[0], color)


def _draw_polygon(image: Pixels, vertices: Floats, color: tuple[int, int, int]) -> None:
    fixed_point = np.rint(vertices * 16).astype(np.int32)
    cv2.polylines(image, [fixed_point], True, color, 1 + len(image) // 900, cv2.LINE_AA, shift=4)


def _draw_caption(image: Pixels, frame: Mouths) -> None:
    confidence = frame.confidence[0]
    missing_style = ("bridged", AMBER) if confidence else ("lost", RED)
    label, color = (f"{confidence:.2f}", GREEN) if frame.found[0] else missing_style
    image[:16, :TILE_SIZE] = 0
    text = f"{frame.times[0]:.2f} s  {label}"
    cv2.putText(image, text, (3, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, color, 1, cv2.LINE_AA)


def encode_image(image: Pixels, suffix: str = ".jpg") -> bytes:
    """Encode an RGB `image` in the format given by `suffix` (.jpg or .png)."""
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def write_overlay_video(
    track: Iterable[Mouths], video_path: Path, output_path: Path
) -> Iterator[Mouths]:
    """Yield the blocks of `track` while writing the annotated video to the MP4 `output_path`."""
    if next(read_frames(video_path), None) is None:
        raise UserError(f"{video_path} has no video to draw on: give a video or an image file.")
    with (
        atomic_write(output_path) as temporary_path,
        av.open(f"file:{temporary_path}", "w", format="mp4") as container,
    ):
        stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        stream.time_base = codec.time_base = Fraction(1, _TICKS_PER_SECOND)
        frames = read_frames(video_path)
        for mouths in track:
            for t, frame in zip(range(len(mouths)), frames, strict=False):
                output = av.VideoFrame.from_ndarray(
                    render_overlay(frame.rgb, mouths[t : t + 1]), "rgb24"
                )
                if not codec.is_open:  # H.264 requires even dimensions
                    codec.width, codec.height = output.width // 2 * 2, output.height // 2 * 2
                output.pts = round(frame.time * _TICKS_PER_SECOND)
                output.time_base = codec.time_base
                container.mux(stream.encode(output))
            yield mouths
        container.mux(stream.encode())
