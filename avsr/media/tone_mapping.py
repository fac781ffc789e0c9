"""Conversion of HDR images (PQ and HLG, from ITU-R BT.2100) to 8-bit BT.709.

FFmpeg's scaler can do this too, but it takes seconds to build its lookup table for each file.
"""

import functools

import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

from avsr.base.arrays import Floats, Pixels

HDR_TRANSFERS = frozenset([ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67])

_REFERENCE_WHITE, _PEAK_WHITE = 203, 1000  # nits, from ITU-R BT.2408
_KNEE = 0.7  # fraction of the reference white above which highlights are compressed
_SDR_GAMMA = 2.4
_MAX_CODE = 65535
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def convert_to_sdr(image: NDArray[np.uint16], transfer: int, primaries: int) -> Pixels:
    """Convert an (H, W, 3) RGB `image`, whose `transfer` function is in `HDR_TRANSFERS`."""
    to_linear, to_sdr = _build_lookup_tables(transfer)
    linear: cv2.typing.MatLike = to_linear.take(image)
    if primaries != ColorPrimaries.BT709:
        linear = cv2.transform(linear, _BT2020_TO_BT709)
    return to_sdr.take(np.asarray(linear, np.uint16))


@functools.cache
def _build_lookup_tables(transfer: int) -> tuple[NDArray[np.uint16], Pixels]:
    """Return the tables from the signal to 16-bit linear light, and from that to SDR."""
    ramp = np.linspace(0, 1, _MAX_CODE + 1)
    nits = _apply_pq_eotf(ramp) if transfer == ColorTrc.SMPTE2084 else _apply_hlg_eotf(ramp)
    to_linear = np.rint(np.minimum(nits / _PEAK_WHITE, 1) * _MAX_CODE)
    light = ramp * _PEAK_WHITE / _REFERENCE_WHITE
    excess = np.maximum(light - _KNEE, 0)
    compressed = np.minimum(light, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    to_sdr = np.rint(255 * compressed ** (1 / _SDR_GAMMA))
    return to_linear.astype(np.uint16), to_sdr.astype(np.uint8)


def _apply_pq_eotf(signal: Floats) -> Floats:
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return 10000 * ratio ** (1 / 0.1593017578125)


def _apply_hlg_eotf(signal: Floats) -> Floats:
    """Return nits. The system gamma of 1.2 is applied to each channel, instead of to luminance."""
    highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return _PEAK_WHITE * np.where(signal <= 0.5, signal**2 / 3, highlights) ** 1.2
