"""Training criteria. Each defines its batches, its loss and the resulting emission model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch

from avsr.base import Floats, Ints
from avsr.features import AudioVisualInput
from avsr.models.network import NetworkEnhancedModel, NetworkModel, NeuralModel, ValidationRecord
from avsr.models.tdnn import SUBSAMPLING_FACTOR, Tdnn
from avsr.recognition import Stream
from avsr.training.mmi import compute_lfmmi_objective
from avsr.training.model_trainer import TrainingContext
from avsr.training.neural.batches import Batch, BatchSampler
from avsr.training.neural.dataset import FrameBuffer

LABEL_SMOOTHING = 0.05
PRIOR_SCALE = 0.5
MMI_ACOUSTIC_SCALE = 0.1  # flattens the posteriors, so that competing hypotheses get a gradient
MMI_CROSS_ENTROPY_WEIGHT = 0.1  # regularizes the outputs toward posteriors, which MMI does not


@dataclass(frozen=True)
class Criterion(ABC):
    name: ClassVar[str]
    context: TrainingContext

    @property
    @abstractmethod
    def output_dim(self) -> int:
        """The number of network outputs per output frame."""

    def iter_batches(
        self, sampler: BatchSampler, buffer: FrameBuffer, rng: np.random.Generator
    ) -> Iterator[Batch]:
        return sampler.iter_chunk_batches(buffer, rng)

    @abstractmethod
    def compute_loss(
        self, outputs: torch.Tensor, batch: Batch, buffer: FrameBuffer
    ) -> torch.Tensor:
        """Return the mean loss per frame of (batch, time, output_dim) `outputs`."""

    @abstractmethod
    def build_model(self, network: Tdnn, curve: tuple[ValidationRecord, ...] = ()) -> NeuralModel:
        """Wrap `network` in the emission model that this criterion trains."""


@dataclass(frozen=True)
class CrossEntropy(Criterion):
    """Cross-entropy against the pdfs of the frames that an output frame covers.

    An auxiliary loss over units is added, with weight `unit_weight`. It ignores the state within a
    word or phone, whose timing differs between video and audio.
    """

    name = "cross-entropy"
    unit_weight: float = 0.0

    @property
    def output_dim(self) -> int:
        return self.context.pdf_count

    def compute_loss(
        self, outputs: torch.Tensor, batch: Batch, buffer: FrameBuffer
    ) -> torch.Tensor:
        log_posteriors, pdf_ids = outputs.log_softmax(dim=2), buffer.pdf_ids[batch.frame_indices]
        loss = _compute_smoothed_nll(log_posteriors, pdf_ids, batch.frame_weights)
        if not self.unit_weight:
            return loss
        unit_posteriors = log_posteriors.exp() @ _to_tensor(self._unit_one_hot, outputs)
        return loss + self.unit_weight * _compute_smoothed_nll(
            (unit_posteriors + 1e-8).log(), self._unit_ids[pdf_ids], batch.frame_weights
        )

    def build_model(self, network: Tdnn, curve: tuple[ValidationRecord, ...] = ()) -> NeuralModel:
        return NetworkModel(network, curve, self.log_priors)

    @cached_property
    def log_priors(self) -> Floats:
        counts = 1 + sum(
            np.bincount(s.load_alignment(), minlength=self.output_dim) for s in self.context.shards
        )
        return (PRIOR_SCALE * np.log(counts / np.sum(counts))).astype(np.float32)

    @cached_property
    def _unit_ids(self) -> Ints:
        """(pdfs,) consecutive unit ids. A tied pdf is assigned to only one of its units."""
        unit_ids = np.zeros(self.output_dim, int)
        for unit_id, pdf_ids in enumerate(self.context.graph_compiler.lexicon.unit_pdf_ids):
            unit_ids[list(pdf_ids)] = unit_id
        return np.unique(unit_ids, return_inverse=True)[1]

    @cached_property
    def _unit_one_hot(self) -> Floats:
        """(pdfs, units)."""
        return np.eye(self._unit_ids.max() + 1, dtype=np.float32)[self._unit_ids]


class Mmi(CrossEntropy):
    """Lattice-free MMI with cross-entropy regularization."""

    name = "MMI"

    def iter_batches(
        self, sampler: BatchSampler, buffer: FrameBuffer, rng: np.random.Generator
    ) -> Iterator[Batch]:
        return sampler.iter_utterance_batches(buffer, rng)

    def compute_loss(
        self, outputs: torch.Tensor, batch: Batch, buffer: FrameBuffer
    ) -> torch.Tensor:
        scores = outputs[0].detach().cpu().numpy() - self.log_priors
        compiler, engine = self.context.graph_compiler, self.context.engine
        total, gradient = 0.0, np.zeros_like(scores)
        for words, time_slice in batch.utterances:
            frame_scores = MMI_ACOUSTIC_SCALE * scores[time_slice].repeat(
                SUBSAMPLING_FACTOR, axis=0
            )
            if result := compute_lfmmi_objective(compiler, words, frame_scores, engine):
                total += result[0]
                frame_gradients = result[1].reshape(-1, SUBSAMPLING_FACTOR, self.output_dim)
                gradient[time_slice] = MMI_ACOUSTIC_SCALE * frame_gradients.sum(axis=1)
        # A surrogate whose value is `total`, with d(objective)/d(outputs) = `gradient`.
        objective = total + ((outputs - outputs.detach()) * _to_tensor(gradient, outputs)).sum()
        regularizer = MMI_CROSS_ENTROPY_WEIGHT * super().compute_loss(outputs, batch, buffer)
        return regularizer - objective / (MMI_ACOUSTIC_SCALE * SUBSAMPLING_FACTOR * len(scores))


@dataclass(frozen=True)
class SquaredError(Criterion):
    """Mean squared error against the features of `clean_stream` for the clean audio."""

    name = "squared error"
    clean_stream: Stream

    @property
    def output_dim(self) -> int:
        av_input = AudioVisualInput.from_utterance(self.context.shards[0].cuts[0])
        return SUBSAMPLING_FACTOR * self.clean_stream.pipeline(av_input).shape[1]

    def compute_loss(
        self, outputs: torch.Tensor, batch: Batch, buffer: FrameBuffer
    ) -> torch.Tensor:
        assert buffer.clean_features is not None
        targets = buffer.clean_features[batch.frame_indices]
        estimates = outputs.reshape(*outputs.shape[:2], SUBSAMPLING_FACTOR, -1)
        estimates = estimates.repeat(1, 1, targets.shape[2] // SUBSAMPLING_FACTOR, 1)  # 2 in mixup
        errors = (estimates - _to_tensor(targets, outputs)).square().mean(dim=3)
        return _average_over_frames(errors, batch.frame_weights)

    def build_model(self, network: Tdnn, curve: tuple[ValidationRecord, ...] = ()) -> NeuralModel:
        return NetworkEnhancedModel(network, curve, self.clean_stream.model)


def _compute_smoothed_nll(
    log_posteriors: torch.Tensor, targets: Ints, weights: Floats
) -> torch.Tensor:
    """Return the label-smoothed loss of (batch, time, classes) `log_posteriors`.

    `targets` and `weights` are (batch, time, n), for the n frames that an output frame covers.
    """
    scores = log_posteriors.gather(
        2, torch.from_numpy(targets).to(log_posteriors.device, torch.long)
    )
    scores = (1 - LABEL_SMOOTHING) * scores + LABEL_SMOOTHING * log_posteriors.mean(
        dim=2, keepdim=True
    )
    return -_average_over_frames(scores, weights)


def _average_over_frames(values: torch.Tensor, weights: Floats) -> torch.Tensor:
    return (values * _to_tensor(weights, values)).sum(dim=2).mean() / SUBSAMPLING_FACTOR


def _to_tensor(array: Floats, reference: torch.Tensor) -> torch.Tensor:
    """Convert `array` to the dtype and device of `reference`."""
    return torch.from_numpy(array).to(reference)
