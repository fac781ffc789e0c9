"""Feature transforms that need no training: the `steps` of a stream's YAML file."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Registrable, check_ranges


class FeatureTransform(Registrable):
    @abstractmethod
    def __call__(self, features: Floats) -> Floats:
        """Map (frames, input dims) `features` to (frames, output dims)."""


@dataclass(frozen=True)
class Cmvn(FeatureTransform, name="normalise"):
    """Per-cut mean normalization and, if `variance`, variance normalization."""

    variance: bool = False

    def __call__(self, features: Floats) -> Floats:
        centered = features - features.mean(axis=0)
        return centered / (centered.std(axis=0) + 1e-6) if self.variance else centered


@dataclass(frozen=True)
class Splice(FeatureTransform, name="splice"):
    """Concatenates each frame with `context` frames on each side, `stride` frames apart."""

    context: int = 3
    stride: int = 1

    def __post_init__(self) -> None:
        check_ranges(self, context="[0, 50]", stride="[1, inf]")

    def __call__(self, features: Floats) -> Floats:
        return stack_context(features, self.context, self.stride).reshape(len(features), -1)


@dataclass(frozen=True)
class Deltas(FeatureTransform, name="deltas"):
    """Appends `order` time derivatives, each a regression over `context` frames on each side."""

    order: int = 2
    context: int = 2
    keep_static: bool = True

    def __post_init__(self) -> None:
        check_ranges(self, order="[1, 4]", context="[1, 50]")

    def __call__(self, features: Floats) -> Floats:
        offsets = np.arange(-self.context, self.context + 1, dtype=np.float32)
        blocks = [features]
        for _ in range(self.order):
            blocks.append(offsets / (offsets @ offsets) @ stack_context(blocks[-1], self.context))
        return np.concatenate(blocks if self.keep_static else blocks[1:], axis=1)


@dataclass(frozen=True)
class FrameDifference(FeatureTransform, name="difference"):
    """The central difference over an interval of `frames` 10 ms frames.

    Consecutive video frames are 4 frames apart at 25 fps, and about 3 at 29.97 fps.
    """

    frames: int = 4

    def __post_init__(self) -> None:
        check_ranges(self, frames="[1, 100]")

    def __call__(self, features: Floats) -> Floats:
        starts = np.arange(len(features)) - self.frames // 2
        end_features = features.take(starts + self.frames, axis=0, mode="clip")
        return end_features - features.take(starts, axis=0, mode="clip")


@dataclass(frozen=True, eq=False)
class Affine(FeatureTransform, name="affine"):
    """`features @ matrix + offset`: the result of fitting a `Projection`."""

    matrix: Floats  # (input dims, output dims)
    offset: Floats  # (output dims,)

    def __call__(self, features: Floats) -> Floats:
        return features @ self.matrix + self.offset


def stack_context(features: Floats, context: int, stride: int = 1) -> Floats:
    """Return (frames, 2 * context + 1, dims) windows, padded by repeating the edge frames."""
    indices = np.arange(len(features))[:, None] + stride * np.arange(-context, context + 1)
    return features.take(indices, axis=0, mode="clip")
