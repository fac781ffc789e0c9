"""Reading of 68-point landmarks (dlib order) from OpenFace's CSV, or one with `1X,1Y,2X,...`."""

import csv
import gzip
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from avsr.base import Floats, UserError
from avsr.lips.geometry import Points, to_points

EYE_CORNERS = [36, 45]

_COLUMN_SCHEMES = (
    [f"{axis}_{point}" for point in range(68) for axis in "xy"],
    [f"{point + 1}{axis}" for point in range(68) for axis in "xy"],
)
# OpenFace's `face_id` is named `face` in its output for a single image.
_METADATA_NAMES = ("frame", "timestamp", "face_id", "face", "confidence", "success")
_LOOKAHEAD_ROWS = 100  # more than the faces of one frame
_MAX_GAP_FRAMES = 100_000


class LandmarkRow(NamedTuple):
    """One face in one frame. A field is None if the file has no column for it."""

    line_number: int
    frame_number: float | None
    timestamp: float | None
    face_id: float | None
    confidence: float  # 0 if there is no face
    points: Points


def read_landmark_frames(
    path: Path, get_frame_rate: Callable[[], float], max_gap_seconds: float
) -> Iterator[tuple[float, list[LandmarkRow]]]:
    """Yield each frame's time and faces. `get_frame_rate` is called if timestamps do not advance.

    OpenFace may write no row for a frame without a face. Such frames are yielded too, if they form
    a gap of more than `max_gap_seconds`.
    """
    last_time, last_number = -np.inf, None
    timed_rows = _assign_times(_read_rows(path), get_frame_rate)
    for time, pairs in groupby(timed_rows, key=lambda pair: pair[0]):
        rows = [row for _, row in pairs]
        if not last_time < time < np.inf:
            raise UserError(
                f"{path}, line {rows[0].line_number}: timestamps and frame numbers must be finite "
                f"and sorted, got a time of {time} s."
            )
        number = rows[0].frame_number
        if number is not None and last_number is not None and time - last_time > max_gap_seconds:
            step_count = int(np.clip(number - last_number, 1, _MAX_GAP_FRAMES))
            for missing_time in np.linspace(last_time, time, step_count + 1)[1:-1].tolist():
                yield missing_time, []
        yield time, [row for row in rows if row.confidence > 0]
        last_time, last_number = time, number


def _assign_times(
    rows: Iterator[LandmarkRow], get_frame_rate: Callable[[], float]
) -> Iterable[tuple[float, LandmarkRow]]:
    """Time `rows` by timestamp, or if that is constant by frame number, or else by order."""
    head = list(islice(rows, _LOOKAHEAD_ROWS))
    first, rows = head[0], chain(head, rows)
    if any(row.timestamp != first.timestamp for row in head):
        return ((row.timestamp or 0.0, row) for row in rows)
    start_time, frame_rate = first.timestamp or 0.0, get_frame_rate()
    if first.frame_number is None or all(row.frame_number == first.frame_number for row in head):
        return ((start_time + index / frame_rate, row) for index, row in _index_frames(rows))
    # OpenFace counts from 1, also if its first frames have no rows.
    origin = min(first.frame_number, 1) if first.timestamp == 0 else first.frame_number
    numbered_rows = (
        (np.nan if row.frame_number is None else row.frame_number, row) for row in rows
    )
    return ((start_time + (number - origin) / frame_rate, row) for number, row in numbered_rows)


def _index_frames(rows: Iterable[LandmarkRow]) -> Iterator[tuple[int, LandmarkRow]]:
    """Yield (frame index, row). A frame ends when a face id repeats, or a row has none."""
    index = 0
    face_ids: set[float | None] = set()
    for row in rows:
        if face_ids and (row.face_id is None or face_ids & {row.face_id, None}):
            index, face_ids = index + 1, set()
        face_ids.add(row.face_id)
        yield index, row


def _read_rows(path: Path) -> Iterator[LandmarkRow]:
    lines = _read_lines(path)
    delimiter, names, point_columns = _read_header(path, lines)
    metadata_names = [name for name in _METADATA_NAMES if name in names]
    columns = point_columns + [names.index(name) for name in metadata_names]
    # `frame` and `face` may be labels, such as file names, in files that OpenFace did not write.
    label_columns = [names.index(name) for name in ("frame", "face") if name in names]
    empty_count, has_rows = 0, False
    for line_number, line in lines:
        cells = _split_cells(line, delimiter)
        if not any(cells):
            empty_count += len(cells) > 1
            continue
        try:
            for column in label_columns:
                if not cells[column].replace(".", "", 1).isdecimal():
                    cells[column] = ""
            values = np.array([cells[column] or "nan" for column in columns], float)
        except (ValueError, IndexError):
            raise UserError(
                f"{path}, line {line_number}: invalid landmark row. "
                "Each cell must be empty or a number with a decimal point."
            ) from None
        metadata = dict(zip(metadata_names, values[136:].tolist(), strict=True))
        row = _parse_row(line_number, values[:136], metadata)
        if row.timestamp is None and row.frame_number is None:
            # Rows are then timed by their order, so a row of empty cells counts as a frame.
            yield from [row._replace(face_id=None, confidence=0.0)] * empty_count
        yield row
        empty_count, has_rows = 0, True
    if not has_rows:
        raise UserError(f"{path} has no rows of landmarks: export them again.")


def _parse_row(line_number: int, coordinates: Floats, metadata: dict[str, float]) -> LandmarkRow:
    """Parse 136 `coordinates`. Empty cells or coincident eye corners mean that there is no face."""
    confidence = metadata.get("confidence", 1.0) * metadata.get("success", 1.0)
    points = to_points(np.nan_to_num(coordinates, posinf=0, neginf=0).reshape(68, 2))
    is_valid = np.isfinite(coordinates).all() and points[EYE_CORNERS[0]] != points[EYE_CORNERS[1]]
    confidence = min(confidence, 1.0) if is_valid and confidence > 0 else 0.0
    numbers = {name: value for name, value in metadata.items() if math.isfinite(value)}
    face_id = numbers.get("face_id", numbers.get("face"))
    return LandmarkRow(
        line_number, numbers.get("frame"), metadata.get("timestamp"), face_id, confidence, points
    )


def _read_header(path: Path, lines: Iterator[tuple[int, str]]) -> tuple[str, list[str], list[int]]:
    """Return the delimiter, the column names, and the interleaved x and y column indices."""
    for _, line in lines:
        delimiter = max(",;\t", key=line.count)
        cells = _split_cells(line, delimiter)
        names = [cell.lower() for cell in cells]
        # Try the exact case first, because OpenFace's 3D columns differ only in case.
        for candidates, scheme in product((cells, names), _COLUMN_SCHEMES):
            if set(scheme) <= set(candidates):
                return delimiter, names, [candidates.index(name) for name in scheme]
    raise UserError(
        f"{path} has no header row for 68 landmarks: name the columns "
        "x_0 to y_67 (OpenFace) or 1X,1Y to 68X,68Y."
    )


def _split_cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (line number, line) lazily, since an hour of OpenFace output is about 500 MB."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from enumerate(file, start=1)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
