"""A time-delay neural network (TDNN): dilated temporal convolutions at a reduced frame rate.

It runs on NumPy, so that decoding needs no torch. `TrainableTdnn` is its torch counterpart. In
shapes, `time` counts output frames.
"""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats

SUBSAMPLING_FACTOR = 4  # feature frames per output frame


@dataclass(frozen=True)
class InputSpec:
    """A block of `dims` feature columns."""

    dims: int
    uses_audio: bool

    @property
    def stacked_frame_count(self) -> int:
        """Feature frames read per output frame. Visual features change slowly, so one suffices."""
        return SUBSAMPLING_FACTOR if self.uses_audio else 1


@dataclass(frozen=True, eq=False)
class Conv1dLayer:
    weights: Floats  # (kernel size, input dims, output dims)
    bias: Floats  # (output dims,)
    dilation: int = 1

    def __call__(self, inputs: Floats) -> Floats:
        """Map (time, input dims) `inputs` to (time, output dims), with zero padding."""
        padding, length = len(self.weights) // 2 * self.dilation, len(inputs)
        padded = np.zeros((length + 2 * padding, inputs.shape[1]), np.float32)
        padded[padding : padding + length] = inputs
        outputs = self.bias
        for tap, weights in enumerate(self.weights):
            outputs = outputs + padded[tap * self.dilation :][:length] @ weights
        return outputs


@dataclass(frozen=True, eq=False)
class Tdnn:
    inputs: tuple[InputSpec, ...]
    input_layer: Conv1dLayer
    blocks: tuple[Conv1dLayer, ...]  # each has a ReLU and a residual connection
    output_layer: Conv1dLayer

    def __call__(self, features: Floats) -> Floats:
        """Map (frames, dims) `features` to (time, output dims)."""
        hidden = self.input_layer(self._stack_frames(features))
        for block in self.blocks:
            hidden += np.maximum(block(hidden), 0)
        return self.output_layer(hidden)

    def _stack_frames(self, features: Floats) -> Floats:
        """Return (time, stacked dims) inputs, padded by repeating the last frame."""
        starts = np.arange(0, len(features), SUBSAMPLING_FACTOR)[:, None]
        blocks = np.split(features, np.cumsum([spec.dims for spec in self.inputs])[:-1], axis=1)
        stacked = [
            block[np.minimum(starts + np.arange(spec.stacked_frame_count), len(features) - 1)]
            for spec, block in zip(self.inputs, blocks, strict=True)
        ]
        return np.hstack([block.reshape(len(starts), -1) for block in stacked])
