"""A synthetic head with a moving jaw and lips, shaded so that a face detector accepts it.

Lengths are in pixels from the point between the eyes, with y downwards.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from avsr.base import Floats, Pixels

WIDTH, HEIGHT = 360, 240
EYES = (180, 100)
BACKGROUND = (62, 150, 84)
SKIN_TONES = np.array([(236, 194, 170), (142, 98, 74)])
MOUTH_Y = 54
JAW_DROP = 9  # at opening = 1

_Y, _X = np.mgrid[-EYES[1] : HEIGHT - EYES[1], -EYES[0] : WIDTH - EYES[0]].astype(np.float32)
_JAW_REGION = np.s_[EYES[1] + 36 : EYES[1] + 124, EYES[0] - 64 : EYES[0] + 64]
_MOUTH_REGION = np.s_[EYES[1] + 38 : EYES[1] + 84, EYES[0] - 34 : EYES[0] + 34]
_MOUTH_X, _MOUTH_Y = _X[_MOUTH_REGION][:1], _Y[_MOUTH_REGION][:, :1] - MOUTH_Y
_JAW_MOTION_WEIGHTS = (
    np.interp(_Y[_JAW_REGION], (44, 62, 100, 123), (0, 1, 1, 0)) * np.cos(_X[_JAW_REGION] / 41) ** 2
)


@dataclass(frozen=True)
class Face:
    head: Pixels  # (HEIGHT, WIDTH, 3), without lips
    lip_color: Floats
    half_width: float  # of the lips at rest
    thickness: float  # of the upper lip

    def render(self, opening: float, teeth: float, width: float) -> Pixels:
        """Render the face (HEIGHT, WIDTH, 3) with the lip parameters of `Phone.lips`."""
        image = self.head.copy()
        rows = (_Y[_JAW_REGION] + EYES[1] - JAW_DROP * opening * _JAW_MOTION_WEIGHTS).astype(
            np.float32
        )
        image[_JAW_REGION] = cv2.remap(self.head, _X[_JAW_REGION] + EYES[0], rows, cv2.INTER_LINEAR)
        patch = image[_MOUTH_REGION].astype(np.float32)
        self._draw_lips(patch, opening, teeth, width)
        image[_MOUTH_REGION] = patch.clip(0, 255)
        return image

    def _draw_lips(self, patch: Floats, opening: float, teeth: float, width: float) -> None:
        relative_x, y = _MOUTH_X / (self.half_width * width), _MOUTH_Y
        arch = np.maximum(1 - relative_x**2, 0)
        inner_arch = np.maximum(1 - (relative_x / 0.88) ** 2, 0) ** 0.7
        middle, thickness = 3 * opening, self.thickness / width**0.7
        top = middle - (0.4 + 5 * opening) * inner_arch
        bottom = middle + (0.4 + 9 * opening) * inner_arch
        bow = 1 - 0.25 * np.exp(-((relative_x / 0.14) ** 2))
        upper = middle - (5 * opening + thickness * bow) * arch**0.8
        lower = middle + (9 * opening + 1.45 * thickness) * arch**0.65
        _apply_gain(patch, -0.22 * arch * np.exp(-(((y - lower - 3) / 3) ** 2)))
        _apply_gain(
            patch, -0.3 * np.exp(-(((abs(relative_x) - 1) / 0.14) ** 2) - ((y - middle) / 3) ** 2)
        )
        _blend(patch, _compute_coverage(y, upper, middle), 0.8 * self.lip_color)
        _blend(patch, _compute_coverage(y, middle, lower), self.lip_color)
        _apply_gain(patch, 0.2 * arch**3 * np.exp(-(((y - (bottom + lower) / 2) / 1.8) ** 2)))
        _blend(patch, _compute_coverage(y, top - 0.3 * arch, bottom + 0.3 * arch), (48, 18, 20))
        teeth_edge = np.minimum(top + 4.5 * teeth, bottom - 0.8)
        _blend(patch, _compute_coverage(y, top + 0.4, teeth_edge) * inner_arch, (222, 214, 200))


def sample_face(has_long_hair: bool, rng: np.random.Generator) -> Face:
    skin = SKIN_TONES[0] + rng.uniform() * (SKIN_TONES[1] - SKIN_TONES[0])
    hair = rng.uniform(0.35, 1.3) * np.array([70, 48, 32])
    half_width = rng.uniform(53, 58)
    image = np.full((HEIGHT, WIDTH, 3), BACKGROUND + rng.normal(0, 6, 3), np.float32)
    _blend(
        image,
        _make_ellipse(
            0, 20 if has_long_hair else -22, half_width + 12, 105 if has_long_hair else 66
        ),
        hair,
    )
    _draw_body(image, skin, shirt=rng.uniform(30, 170, 3))
    _draw_head(image, skin, half_width)
    _blend(
        image,
        _make_ellipse(0, -28, half_width + 5, 58) * (1 - _make_ellipse(0, 8, half_width - 2, 64)),
        hair,
    )
    for side in (-1, 1):
        _draw_eye(image, side * 24, hair)
    _draw_nose(image)
    _apply_gain(image, rng.uniform(-0.1, 0.1) * np.tanh(_X / 60) + rng.normal(0, 0.012, _X.shape))
    head = cv2.GaussianBlur(image, (0, 0), 0.6).clip(0, 255).astype(np.uint8)
    lip_color = skin * (0.86, rng.uniform(0.58, 0.66), 0.68)
    return Face(head, lip_color, rng.uniform(19.5, 22.5), rng.uniform(5.2, 6.6))


def _draw_body(image: Floats, skin: Floats, shirt: Floats) -> None:
    _blend(image, _make_ellipse(0, 172, 135, 66), shirt)
    neck = _make_ellipse(0, 70, 35, 62)
    _blend(image, neck, 0.8 * skin)
    _apply_gain(image, -0.35 * neck * _make_gaussian(0, 88, 40, 14))


def _draw_head(image: Floats, skin: Floats, half_width: float) -> None:
    for side in (-1, 1):
        _blend(image, _make_ellipse(side * half_width, 12, 7, 16), 0.8 * skin)
    head = _make_ellipse(0, 6, half_width, 84)
    _blend(image, head, skin)
    gain = -0.3 * (_X / half_width) ** 4 - 0.14 * ((_Y - 6) / 84) ** 4
    gain += 0.07 * _make_gaussian(0, -34, 32, 14) + 0.06 * _make_gaussian(0, 79, 13, 6)
    for side in (-1, 1):
        gain += 0.08 * _make_gaussian(side * 29, 22, 14, 10) - 0.3 * _make_gaussian(
            side * 22, -2, 17, 10
        )
        gain -= 0.09 * _make_gaussian(side * 23, 42, 4, 10)
    _apply_gain(image, head * gain)


def _draw_eye(image: Floats, x: float, hair: Floats) -> None:
    _blend(
        image,
        0.85 * _make_ellipse(x * 1.05, -12, 15, 5.5) * (1 - _make_ellipse(x * 1.05, -7.5, 17, 5.5)),
        hair,
    )
    _blend(image, _make_ellipse(x, -0.9, 11.5, 5), (52, 36, 32))
    eye = _make_ellipse(x, 0.4, 10, 3.8)
    _blend(image, eye, (196, 188, 182))
    _blend(image, eye * _make_ellipse(x, 0, 4.8, 4.8), hair)
    _blend(image, _make_ellipse(x, 0, 2, 2), (12, 10, 10))


def _draw_nose(image: Floats) -> None:
    gain = (
        0.12 * _make_gaussian(0, 10, 4.5, 20)
        + 0.08 * _make_gaussian(0, 27, 5, 4)
        - 0.24 * _make_gaussian(0, 36, 11, 3)
    )
    for side in (-1, 1):
        gain -= 0.12 * _make_gaussian(side * 9, 17, 3.5, 13) + 0.22 * _make_gaussian(
            side * 13.5, 30, 2, 4.5
        )
        gain -= 0.5 * _make_gaussian(side * 6.5, 33.5, 3.4, 1.8)
    _apply_gain(image, gain)


def _make_ellipse(x: float, y: float, half_width: float, half_height: float) -> Floats:
    """Return the antialiased mask (HEIGHT, WIDTH) of an ellipse centered at (x, y)."""
    radius = np.hypot((_X - x) / half_width, (_Y - y) / half_height)
    return np.clip((1 - radius) * min(half_width, half_height) + 0.5, 0, 1)


def _make_gaussian(x: float, y: float, half_width: float, half_height: float) -> Floats:
    return np.exp(-(((_X - x) / half_width) ** 2) - ((_Y - y) / half_height) ** 2)


def _compute_coverage(y: Floats, top: Floats | float, bottom: Floats | float) -> Floats:
    """Return the fraction of each pixel that lies between the curves `top` and `bottom`."""
    return np.maximum(np.minimum(y + 0.5, bottom) - np.maximum(y - 0.5, top), 0)


def _blend(image: Floats, alpha: Floats, color: ArrayLike) -> None:
    image += alpha[..., None] * (np.asarray(color, np.float32) - image)


def _apply_gain(image: Floats, gain: Floats) -> None:
    image *= 1 + gain[..., None]
