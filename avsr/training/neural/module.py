"""The torch counterpart of `Tdnn`, with batch normalization and dropout."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from avsr.base import Floats
from avsr.models.tdnn import Conv1dLayer, InputSpec, Tdnn
from avsr.training.neural.batches import FeatureNormalizer
from avsr.training.neural.config import NetworkConfig

KERNEL_SIZE = 3


class ConvBatchNorm(nn.Sequential):
    """A temporal convolution and batch norm. A channels-last Conv2d of height 1 is fastest."""

    def __init__(
        self, input_dim: int, output_dim: int, kernel_size: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            input_dim,
            output_dim,
            (1, kernel_size),
            padding=(0, kernel_size // 2 * dilation),
            dilation=(1, dilation),
            bias=False,
        )
        self.norm = nn.BatchNorm2d(output_dim, momentum=0.05)

    def fold(self) -> Conv1dLayer:
        """Fold the batch norm into the convolution."""
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        gain = self.norm.weight / torch.sqrt(self.norm.running_var + self.norm.eps)
        bias = _to_array(self.norm.bias - gain * self.norm.running_mean)
        return Conv1dLayer(_export_kernel(self.conv) * _to_array(gain), bias, self.conv.dilation[1])


class TrainableTdnn(nn.Module):
    def __init__(self, inputs: Sequence[InputSpec], output_dim: int, config: NetworkConfig) -> None:
        super().__init__()
        self.inputs, self.dropout = tuple(inputs), config.dropout
        input_dim = sum(spec.dims * spec.stacked_frame_count for spec in inputs)
        self.input_layer = ConvBatchNorm(input_dim, config.width)
        self.blocks = nn.ModuleList(
            ConvBatchNorm(config.width, config.width, KERNEL_SIZE, d) for d in config.dilations
        )
        self.output_layer = nn.Conv2d(config.width, output_dim, 1)

    def forward(self, inputs: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Map normalized (batch, time, stacked dims) `inputs` to (batch, time, output_dim)."""
        hidden = self.input_layer(_as_images(inputs))
        for block in self.blocks:
            hidden = hidden + torch.relu(block(self._apply_dropout(hidden, rng)))
        return self.output_layer(self._apply_dropout(hidden, rng))[:, :, 0].transpose(1, 2)

    def export(self, normalizers: Sequence[FeatureNormalizer]) -> Tdnn:
        """Return the equivalent NumPy network, with `normalizers` folded into its input layer."""
        pairs = list(zip(normalizers, self.inputs, strict=True))
        mean = np.concatenate([np.tile(n.mean, spec.stacked_frame_count) for n, spec in pairs])
        std = np.concatenate([np.tile(n.std, spec.stacked_frame_count) for n, spec in pairs])
        input_layer = self.input_layer.fold()
        weights = input_layer.weights / std[:, None]
        assert self.output_layer.bias is not None
        return Tdnn(
            self.inputs,
            Conv1dLayer(weights, input_layer.bias - mean @ weights[0]),
            tuple(block.fold() for block in self.blocks if isinstance(block, ConvBatchNorm)),
            Conv1dLayer(_export_kernel(self.output_layer), _to_array(self.output_layer.bias)),
        )

    def _apply_dropout(self, hidden: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Mask by random bytes: torch's CPU dropout is as slow as the convolution after it."""
        if not (self.training and self.dropout):
            return hidden
        batch_size, width, _, length = hidden.shape
        random_bytes = rng.bit_generator.random_raw(hidden.numel() // 8 + 1).view(np.uint8)
        threshold = int(self.dropout * 256)
        mask = (random_bytes[: hidden.numel()] >= threshold) * np.float32(256 / (256 - threshold))
        return hidden * _as_images(torch.from_numpy(mask).view(batch_size, length, width)).to(
            hidden
        )


def _as_images(sequences: torch.Tensor) -> torch.Tensor:
    """View (batch, time, dims) as channels-last (batch, dims, 1, time)."""
    return sequences[:, None].permute(0, 3, 1, 2)


def _export_kernel(conv: nn.Conv2d) -> Floats:
    """Return the weights as (kernel size, input dims, output dims)."""
    return _to_array(conv.weight[:, :, 0].permute(2, 1, 0))


def _to_array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()
