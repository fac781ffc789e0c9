"""Downmixing to mono, without the cancellation that an inverted channel causes in a mean."""

import numpy as np

from avsr.base.arrays import Floats

_INVERSION_CORRELATION = -0.25  # unrelated channels are nearer to 0
_SILENT_POWER_RATIO = 1e-4  # 40 dB below the loudest channel


class Downmixer:
    """Averages (channels, samples) blocks, and accumulates the covariance of their channels.

    Both attributes are keyed by the channel count, which can change within a broadcast.
    """

    def __init__(self) -> None:
        self._covariances: dict[int, Floats] = {}
        self._weights: dict[int, Floats] = {}

    def mix_block(self, block: Floats) -> Floats:
        """Return (samples,): the mean of the channels, or their weighted sum after `fit`."""
        if (channel_count := len(block)) == 1:
            return block[0]
        if channel_count in self._weights:
            return self._weights[channel_count] @ block
        with np.errstate(invalid="ignore", over="ignore"):
            centered = block - block.mean(axis=1, keepdims=True)
            covariance = (centered @ centered.T).astype(np.float64)
        if np.isfinite(covariance).all():
            self._covariances[channel_count] = self._covariances.get(channel_count, 0) + covariance
        return block.mean(axis=0)

    def fit(self) -> bool:
        """Estimate channel weights from the blocks so far. Return whether the mean was wrong."""
        for channel_count, covariance in self._covariances.items():
            signs = _estimate_signs(covariance)
            if (signs != 1).any():
                self._weights[channel_count] = signs / np.float32(np.count_nonzero(signs))
        return bool(self._weights)


def _estimate_signs(covariance: Floats) -> Floats:
    """Return (channels,): 0 if silent, -1 if inverted relative to an earlier channel, else 1."""
    powers = covariance.diagonal()
    signs = (powers >= _SILENT_POWER_RATIO * powers.max()).astype(np.float32)
    indices = np.flatnonzero(signs * powers)
    for count, index in enumerate(indices[1:], start=1):
        earlier = indices[:count]
        aligned_covariances = signs[earlier] * covariance[index, earlier]
        correlations = aligned_covariances / np.sqrt(powers[index] * powers[earlier])
        if max(correlations, key=abs) < _INVERSION_CORRELATION:
            signs[index] = -1
    return signs
