"""Local gradient and color descriptors.

A patch has one or two planes: brightness and, for color input, redness. Each plane gives eight
non-negative channels: its gradient along six directions, and its positive and negative parts. A
point's descriptor is each channel's mean over a 3x3 grid of cells. The means come from integral
images, which allows subpixel points and any cell size.
"""

import numba
import numpy as np

from avsr.base import Floats, Pixels
from avsr.lips.geometry import Points

CHANNEL_COUNT = 8
DIRECTION_COUNT = 6
GRID_SIZE = 3
_CONTRAST_FLOORS = (2.0, 0.006)  # noise floors of brightness and redness
_GRADIENT_FLOOR, _MAX_INTENSITY = np.float32(0.1), np.float32(2.5)
_COS_30, _SIN_30 = np.float32(0.866), np.float32(0.5)
_NORM_FLOOR = 0.3

kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")


@kernel
def compute_integral_images(patch: Pixels) -> Floats:
    """Compute (planes, H - 1, W - 1, CHANNEL_COUNT) integral images of an (H, W, 1 or 3) patch."""
    planes = _extract_planes(patch)
    height, width = planes.shape[1] - 2, planes.shape[2] - 2
    integrals = np.empty((len(planes), height + 1, width + 1, CHANNEL_COUNT), np.float32)
    row = np.zeros((width + 1) * CHANNEL_COUNT, np.float32)
    rows = integrals.reshape(len(planes), height + 1, len(row))
    for p in range(len(planes)):
        _normalize_plane(planes[p], _CONTRAST_FLOORS[p])
        integrals[p, 0] = 0
        for y in range(height):
            _fill_channels(planes[p, y], planes[p, y + 1], planes[p, y + 2], row)
            _accumulate_row(row, rows[p, y], rows[p, y + 1])
    return integrals


@kernel
def _extract_planes(patch: Pixels) -> Floats:
    """Return brightness and redness. As a ratio, redness is invariant to shading.

    A color cast only shifts it, and standardization removes the shift.
    """
    height, width, color_count = patch.shape
    flat = patch.reshape(-1)
    if color_count == 1:
        return flat.astype(np.float32).reshape(1, height, width)
    planes = np.empty((2, height * width), np.float32)
    for i in range(height * width):
        red, green = np.float32(flat[3 * i]), np.float32(flat[3 * i + 1])
        planes[0, i] = np.float32(0.35) * red + np.float32(0.65) * green
        planes[1, i] = (red - green) / (red + green + np.float32(16))
    return planes.reshape(2, height, width)


@kernel
def _normalize_plane(plane: Floats, floor: float) -> None:
    """Scale `plane` in place to mean 0 and variance 1 over its center, which has no background."""
    height, width = plane.shape
    count, total, sum_squares = 0, np.float64(0), np.float64(0)
    for y in range(height // 5, height - height // 5):
        central_row = plane[y][width // 5 : width - width // 5]
        count += len(central_row)
        for x in range(len(central_row)):
            total += central_row[x]
            sum_squares += central_row[x] * central_row[x]
    std = np.sqrt(abs(sum_squares / count - (total / count) ** 2))
    mean, gain = np.float32(total / count), np.float32(1 / (std + floor))
    flat = plane.reshape(-1)
    for i in range(len(flat)):
        flat[i] = (flat[i] - mean) * gain


@kernel
def _fill_channels(above: Floats, line: Floats, below: Floats, row: Floats) -> None:
    """Write the channels of `line` to `row`, pixel-major, after one pixel of zero padding."""
    for left in range(len(line) - 2):
        x = left + 1
        dx, dy = line[x + 1] - line[left], below[x] - above[x]
        # Square-root compression of the magnitude keeps strong edges from dominating.
        gain = np.float32(1) / np.sqrt(np.sqrt(dx * dx + dy * dy) + _GRADIENT_FLOOR)
        dx, dy = dx * gain * _COS_30, dy * gain
        _store_rectified(dy, row, CHANNEL_COUNT * x)
        _store_rectified(dx + dy * _SIN_30, row, CHANNEL_COUNT * x + 2)
        _store_rectified(dx - dy * _SIN_30, row, CHANNEL_COUNT * x + 4)
        _store_rectified(
            min(max(line[x], -_MAX_INTENSITY), _MAX_INTENSITY),
            row,
            CHANNEL_COUNT * x + DIRECTION_COUNT,
        )


@kernel
def _store_rectified(value: np.float32, row: Floats, index: int) -> None:
    row[np.uint64(index)] = max(value, np.float32(0))
    row[np.uint64(index + 1)] = max(-value, np.float32(0))


@kernel
def _accumulate_row(row: Floats, previous: Floats, integrals: Floats) -> None:
    for i in range(len(row) - CHANNEL_COUNT):
        row[i + CHANNEL_COUNT] += row[i]
    for i in range(len(row)):
        integrals[i] = previous[i] + row[i]


@kernel
def compute_descriptors(integrals: Floats, points: Points, cell_size: complex) -> Floats:
    """Return the flattened (points, planes, GRID_SIZE**2, CHANNEL_COUNT) descriptors.

    `cell_size` is width + i height, in pixels.
    """
    result = np.empty(
        (len(points), len(integrals), GRID_SIZE * GRID_SIZE, CHANNEL_COUNT), np.float32
    )
    corners = np.empty((GRID_SIZE + 1, GRID_SIZE + 1, CHANNEL_COUNT), np.float32)
    inverse_area = np.float32(1 / (cell_size.real * cell_size.imag))
    for k in range(len(points)):
        for p in range(len(integrals)):
            _read_corners(integrals[p], points[k] - cell_size * (GRID_SIZE / 2), cell_size, corners)
            cells = result[k, p]
            for i in range(GRID_SIZE):
                for j in range(GRID_SIZE):
                    for c in range(CHANNEL_COUNT):
                        lower = corners[i + 1, j + 1, c] - corners[i + 1, j, c]
                        upper = corners[i, j + 1, c] - corners[i, j, c]
                        cells[i * GRID_SIZE + j, c] = (lower - upper) * inverse_area
            _normalize_gradients(cells)
    return result.reshape(-1)


@kernel
def _read_corners(integrals: Floats, origin: complex, cell_size: complex, corners: Floats) -> None:
    for i in range(GRID_SIZE + 1):
        y, y_weight = _split_coordinate(origin.imag + i * cell_size.imag, integrals.shape[0])
        for j in range(GRID_SIZE + 1):
            x, x_weight = _split_coordinate(origin.real + j * cell_size.real, integrals.shape[1])
            right, lower = x + np.uint64(1), y + np.uint64(1)
            for c in range(CHANNEL_COUNT):
                top = integrals[y, x, c] + x_weight * (integrals[y, right, c] - integrals[y, x, c])
                bottom = integrals[lower, x, c] + x_weight * (
                    integrals[lower, right, c] - integrals[lower, x, c]
                )
                corners[i, j, c] = top + y_weight * (bottom - top)


@kernel
def _split_coordinate(coordinate: float, count: int) -> tuple[np.uint64, np.float32]:
    """Return the integral image index below a patch `coordinate`, and the fractional part."""
    position = min(max(coordinate - 0.5, 0.0), count - 1.001)
    return np.uint64(position), np.float32(position - int(position))


@kernel
def _normalize_gradients(cells: Floats) -> None:
    """L2-normalize the gradient channels of one descriptor in place, for contrast invariance."""
    energy = np.float32(_NORM_FLOOR)
    for i in range(GRID_SIZE * GRID_SIZE):
        for c in range(DIRECTION_COUNT):
            energy += cells[i, c] * cells[i, c]
    gain = np.float32(3) / np.sqrt(energy)
    for i in range(GRID_SIZE * GRID_SIZE):
        for c in range(DIRECTION_COUNT):
            cells[i, c] *= gain
