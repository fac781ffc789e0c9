"""Video degradations, for measuring a recognizer's robustness to video quality."""

import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from avsr.base import ConfigError, Pixels, Registrable, check_ranges
from avsr.media.rng import make_rng
from avsr.media.video import Frame

_OCCLUSION_GRAY = 128
_NOISE_OFFSET_COUNT = 2**18


class Degradation(Registrable):
    """One type of degradation at one strength."""

    @property
    def name(self) -> str:
        """The registry name and the strength, such as "blur_2"."""
        return "_".join([self.registry_name, *(f"{value:g}" for value in vars(self).values())])

    @abstractmethod
    def apply(self, frames: Iterable[Frame], key: str) -> Iterator[Frame]:
        """Yield the degraded `frames`. Random choices are seeded by `key`, usually the cut's id."""


@dataclass(frozen=True)
class FrameRateReduction(Degradation, name="frame_rate"):
    """Subsamples to `fps` frames per second. The remaining frames keep their timestamps."""

    fps: float

    def __post_init__(self) -> None:
        check_ranges(self, fps="[0.1, 1000]")

    def apply(self, frames: Iterable[Frame], key: str) -> Iterator[Frame]:
        # Timestamps may have been rounded to 1 ms.
        periods = itertools.groupby(frames, lambda f: math.floor((f.time + 1e-3) * self.fps))
        return (next(period_frames) for _, period_frames in periods)


@dataclass(frozen=True)
class PixelNoise(Degradation, name="pixel_noise"):
    """Adds Gaussian noise with a standard deviation of `sigma` gray levels, equal in R, G and B."""

    sigma: float

    def __post_init__(self) -> None:
        check_ranges(self, sigma="[0, 255]")

    def apply(self, frames: Iterable[Frame], key: str) -> Iterator[Frame]:
        rng = make_rng(self.registry_name, key)
        for frame in frames:
            offset = int(rng.integers(_NOISE_OFFSET_COUNT))
            yield frame.map_pixels(functools.partial(self._add_noise, offset))

    def _add_noise(self, offset: int, image: Pixels) -> Pixels:
        height, width = image.shape[:2]
        noise = _generate_noise_buffer(self.sigma, height * width)[offset:][: height * width]
        noisy = image.reshape(height, width, -1) + noise.reshape(height, width, 1)
        return noisy.clip(0, 255).astype(np.uint8).reshape(image.shape)


@dataclass(frozen=True)
class Blur(Degradation, name="blur"):
    """Applies a Gaussian blur with a standard deviation of `sigma` source pixels."""

    sigma: float

    def __post_init__(self) -> None:
        check_ranges(self, sigma="[0.1, 100]")

    def apply(self, frames: Iterable[Frame], key: str) -> Iterator[Frame]:
        return (frame.map_pixels(self._apply_blur) for frame in frames)

    def _apply_blur(self, image: Pixels) -> Pixels:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), self.sigma))


@dataclass(frozen=True)
class FrameDrop(Degradation, name="dropped"):
    """Drops each frame except the first with probability `share`."""

    share: float

    def __post_init__(self) -> None:
        check_ranges(self, share="[0, 1]")

    def apply(self, frames: Iterable[Frame], key: str) -> Iterator[Frame]:
        rng = make_rng(self.registry_name, key)
        for index, frame in enumerate(frames):
            if rng.random() >= self.share or index == 0:
                yield frame


@dataclass(frozen=True)
class Occlusion(Degradation, name="covered"):
    """Fills one segment, a fraction `share` of the frames, with gray. Buffers all the frames."""

    share: float

    def __post_init__(self) -> None:
        check_ranges(self, share="[0, 1]")

    def apply(self, frames: Iterable[Frame], key: str) -> Iterator[Frame]:
        clip = list(frames)
        occluded_count = round(self.share * len(clip))
        start = make_rng(self.registry_name, key).integers(len(clip) - occluded_count + 1)
        for index, frame in enumerate(clip):
            yield frame.map_pixels(_fill_gray) if start <= index < start + occluded_count else frame


@dataclass(frozen=True)
class AudioVideoOffset(Degradation, name="offset"):
    """Delays the video by `seconds` relative to the audio. A negative value advances it."""

    seconds: float

    def __post_init__(self) -> None:
        check_ranges(self, seconds="[-5, 5]")

    def apply(self, frames: Iterable[Frame], key: str) -> Iterator[Frame]:
        return (frame.with_time(round(frame.time + self.seconds, 6)) for frame in frames)


def parse_degradation(name: str) -> Degradation:
    """Create the degradation whose `Degradation.name` is `name`."""
    registry_name, _, strength = name.rpartition("_")
    registry = Degradation.get_registry()
    try:
        return registry[registry_name](float(strength))
    except (KeyError, ValueError):
        raise ConfigError(
            f"`{name}` is not TYPE_STRENGTH; the types are {', '.join(registry)}."
        ) from None


def _fill_gray(image: Pixels) -> Pixels:
    return np.full_like(image, _OCCLUSION_GRAY)


@functools.lru_cache(maxsize=4)
def _generate_noise_buffer(sigma: float, pixel_count: int) -> NDArray[np.int16]:
    """Generate one buffer to slice, since generating noise per frame is slower than decoding."""
    sample_count = pixel_count + _NOISE_OFFSET_COUNT
    noise = make_rng("pixel noise").standard_normal(sample_count, dtype=np.float32)
    return np.rint(sigma * noise).astype(np.int16)
