"""Data augmentation for training the shape model on a few dozen labeled faces."""

import cv2
import numpy as np
from numpy.random import Generator

from avsr.base import Floats, Pixels
from avsr.lips.geometry import Points, SimilarityTransform, sample_image
from avsr.lips.mouths import BOTTOM, CONTOUR_POINT_COUNT, RIGHT, TOP


def perturb_pose(pose: SimilarityTransform, std: float, rng: Generator) -> SimilarityTransform:
    """Add noise of about `std` to the position (in interocular distances), angle and log scale."""
    x, y, scale, angle = rng.normal(0, std, 4)
    return pose.compose(SimilarityTransform(complex(x, y), np.exp(complex(scale, 1.3 * angle))))


def apply_elastic_warp(patch: Pixels, points: Points, rng: Generator) -> tuple[Pixels, Points]:
    """Warp `patch` and `points` by random scaling, shear and sinusoidal displacements.

    This simulates other face proportions and out-of-plane rotation.
    """
    height, width = patch.shape[:2]
    center = complex(width - 1, height - 1) / 2
    scale_x, scale_y, shear = rng.normal(0, (0.04, 0.07, 0.04))
    frequencies = (rng.normal(0, 3, 4) + 1j * rng.normal(0, 8, 4)) / height
    phases = rng.uniform(0, 2 * np.pi, 4)
    amplitudes = (rng.normal(0, 0.005, 4) + 1j * rng.normal(0, 0.008, 4)) * height

    def compute_displacement(z: Points) -> Points:
        x, y = (z - center).real, (z - center).imag
        sinusoids = sum(
            amplitude * np.sin((x * frequency.real + y * frequency.imag + phase).astype(np.float32))
            for amplitude, frequency, phase in zip(amplitudes, frequencies, phases, strict=True)
        )
        return scale_x * x + shear * y + 1j * scale_y * y + sinusoids

    grid = np.arange(width) + 1j * np.arange(height)[:, None]
    warped_points = points
    for _ in range(6):
        warped_points = points - compute_displacement(warped_points)
    return sample_image(patch, grid + compute_displacement(grid), cv2.INTER_CUBIC), warped_points


def synthesize_open_mouth(
    patch: Pixels, lips: Points, jaw_drop: float, rng: Generator
) -> tuple[Pixels, Points]:
    """Lower the jaw of an upright mouth by `jaw_drop` pixels, and render teeth and a cavity.

    `lips` is the outer contour followed by the inner one. Few labeled faces have a wide-open mouth,
    and a model trained without any confuses the lower teeth with the lower lip.
    """
    inner = lips[CONTOUR_POINT_COUNT:]
    lip_line = (inner[: RIGHT + 1] + inner[-np.arange(RIGHT + 1)]) / 2
    left, right = lip_line[0].real, lip_line[-1].real
    gap_exponent = rng.uniform(0.25, 0.7)

    def compute_jaw_offsets(z: Points) -> tuple[Floats, Floats, Floats]:
        """Return the distance below the lip line, and the upper and lower sides' displacements."""
        relative_x = (2 * z.real - left - right) / (right - left)
        below = z.imag - np.interp(z.real, lip_line.real, lip_line.imag)
        lower = jaw_drop * np.exp(-0.7 * abs(relative_x) ** 3)
        gap = lower * np.maximum(1 - relative_x**2, 0) ** gap_exponent
        return below, (lower - gap) * np.exp(np.minimum(below, 0) / (right - left) * 3), lower

    grid = np.arange(patch.shape[1]) + 1j * np.arange(len(patch))[:, None]
    below, upper, lower = compute_jaw_offsets(grid)
    from_top, from_bottom = below - upper, lower - below
    sources = grid - 1j * np.where(from_top < from_bottom, upper, lower)
    image = sample_image(patch, sources, cv2.INTER_CUBIC)
    alpha = np.clip(np.minimum(from_top, from_bottom) + 0.5, 0, np.minimum(lower - upper, 1))
    # Render teeth only if the original lips are closed, so that the patch has none.
    needs_teeth = abs(inner[BOTTOM] - inner[TOP]) < 0.06 * (right - left)
    cavity = _render_cavity(patch, from_top, from_bottom, needs_teeth * (right - left), rng)
    image = image + alpha[..., None] * (cavity - image)
    _, upper, lower = compute_jaw_offsets(lips)
    on_jaw = np.arange(len(lips)) % CONTOUR_POINT_COUNT > RIGHT
    return np.clip(image, 0, 255).astype(np.uint8), lips + 1j * np.where(on_jaw, lower, upper)


def _render_cavity(
    patch: Pixels, from_top: Floats, from_bottom: Floats, width: float, rng: Generator
) -> Floats:
    """Render the oral cavity, with teeth in proportion to the mouth `width`."""
    skin = patch.mean(axis=(0, 1))
    tongue = np.clip(from_top / (from_top + from_bottom + 1e-3), 0, 1) * rng.uniform(0, 0.5)
    cavity = (rng.uniform(0.1, 0.45) + tongue)[..., None] * skin * (1.1, 0.8, 0.85)
    columns = np.arange(patch.shape[1])
    for depth in (from_top, from_bottom):
        enamel = (skin + skin.mean()) / 2 * rng.uniform(0.8, 1.4)
        gaps = 1 - rng.uniform(0, 0.25) * np.sin(columns * rng.uniform(0.6, 1.1)) ** 8
        tooth = np.clip(rng.uniform(-0.05, 0.15) * width - depth - 0.5, 0, 1)[..., None]
        cavity += tooth * (enamel * gaps[:, None] - cavity)
    return cavity


def apply_color_jitter(patch: Pixels, rng: Generator) -> Pixels:
    """Randomize the gamma, illumination, white balance, saturation, blur and noise."""
    height, width = patch.shape[:2]
    image = (patch.astype(np.float32) / 255) ** np.float32(np.exp(rng.normal(0, 0.25)))
    slope_x, slope_y = rng.normal(0, (0.4, 0.25))
    x, y = np.linspace(-0.5, 0.5, width), np.linspace(-0.5, 0.5, height)[:, None]
    illumination = np.exp(slope_x * x + slope_y * y + rng.normal(-0.15, 0.25))
    image *= (illumination[..., None] * np.exp(rng.normal(0, 0.08, 3))).astype(np.float32)
    gray: Floats = np.atleast_3d(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    saturation = 0.0 if rng.random() < 0.15 else rng.uniform(0.6, 1.3)
    blur_sigma = rng.uniform(0, 1.3) * (rng.random() < 0.5)
    chroma = _apply_blur(image - gray, 2 * blur_sigma) * saturation
    noise = rng.standard_normal(gray.shape, np.float32) * rng.exponential(0.006)
    image = _apply_blur(gray, blur_sigma) + noise + chroma
    return np.clip(image * 255 + 0.5, 0, 255).astype(np.uint8)


def _apply_blur(image: Floats, sigma: float) -> Floats:
    return np.atleast_3d(cv2.GaussianBlur(image, (0, 0), sigma)) if sigma > 0.3 else image


def simulate_frame_edge(patch: Pixels, rng: Generator) -> Pixels:
    """Replicate the border on one random side, as if the frame ended inside `patch`."""
    last_row = round(len(patch) * rng.uniform(0.7, 0.95))
    quarter_turns = rng.integers(4)
    rotated = np.rot90(patch, quarter_turns)
    rows = np.minimum(np.arange(len(rotated)), last_row)
    return np.ascontiguousarray(np.rot90(rotated[rows], -quarter_turns))


def apply_occlusion(
    patch: Pixels, center: complex, size: complex, occluder: Pixels, rng: Generator
) -> Pixels:
    """Fill a box of `size` at `center` with a constant, the mean color, noise or `occluder`."""
    fills = (
        np.broadcast_to(rng.integers(0, 256, 3), patch.shape),
        np.broadcast_to(rng.choice([0, 128, 255]), patch.shape),
        np.broadcast_to(patch.mean((0, 1)), patch.shape),
        rng.integers(0, 256, patch.shape),
        occluder,
        occluder,
    )
    first, last = center - size / 2, center + size / 2
    rows = slice(max(0, round(first.imag)), max(0, round(last.imag)))
    columns = slice(max(0, round(first.real)), max(0, round(last.real)))
    occluded = patch.copy()
    occluded[rows, columns] = fills[rng.integers(len(fills))][rows, columns]
    return occluded
