"""Emission models based on a neural network."""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Ints
from avsr.models.emission import EmissionModel
from avsr.models.tdnn import SUBSAMPLING_FACTOR, Tdnn


@dataclass(frozen=True)
class ValidationRecord:
    """One point of a learning curve."""

    epoch: int
    criterion: str
    loss: float  # per frame, on the augmented training data
    dev_errors: int
    dev_words: int

    @property
    def dev_wer(self) -> float:
        return 100 * self.dev_errors / self.dev_words

    def __str__(self) -> str:
        dev = (
            f", dev WER {self.dev_wer:.1f}% ({self.dev_errors}/{self.dev_words})"
            if self.dev_words
            else ""
        )
        return f"Epoch {self.epoch}: {self.criterion} loss {self.loss:.3f}{dev}"


@dataclass(frozen=True, eq=False)
class NeuralModel(EmissionModel):
    network: Tdnn
    curve: tuple[ValidationRecord, ...]


@dataclass(frozen=True, eq=False)
class NetworkModel(NeuralModel, name="network"):
    """A hybrid model (Bourlard and Morgan, 1994): log posteriors of pdfs minus `log_priors`."""

    log_priors: Floats  # (pdfs,)

    @property
    def max_reversal_ratio(self) -> float:
        """Lower for an accurate network, whose wide context orders the states even in noise."""
        dev_wer = min((record.dev_wer for record in self.curve if record.dev_words), default=100.0)
        return float(np.interp(dev_wer, (15, 45), (0.35, super().max_reversal_ratio)))

    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        logits = self.network(features)
        logits -= logits.max(axis=1, keepdims=True)
        scores = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)) - self.log_priors
        selected = scores if states is None else scores[:, states]
        return selected.repeat(SUBSAMPLING_FACTOR, axis=0)[: len(features)]


@dataclass(frozen=True, eq=False)
class NetworkEnhancedModel(NeuralModel, name="network_enhanced"):
    """A clean-speech model applied to features that `network` has enhanced."""

    clean_model: EmissionModel

    def enhance_features(self, features: Floats) -> Floats:
        """Each output frame stacks the estimates of `SUBSAMPLING_FACTOR` clean frames."""
        outputs = self.network(features)
        return outputs.reshape(SUBSAMPLING_FACTOR * len(outputs), -1)[: len(features)]

    def scores(self, features: Floats, states: Ints | None = None) -> Floats:
        return self.clean_model.scores(self.enhance_features(features), states)
