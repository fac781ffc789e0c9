"""Augmented minibatches. Utterances are concatenated, so no computation is spent on padding.

An output frame covers `SUBSAMPLING_FACTOR` feature frames. In shapes, `time` counts output frames.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from avsr.base import Floats, Ints
from avsr.features import FRAME_SHIFT
from avsr.models.tdnn import SUBSAMPLING_FACTOR, InputSpec
from avsr.training.neural.config import AugmentationConfig
from avsr.training.neural.dataset import FrameBuffer

BATCH_SIZE, CHUNK_LENGTH = 6, 128  # chunks per batch, and output frames per chunk
BATCH_LENGTH = BATCH_SIZE * CHUNK_LENGTH
MEAN_MARGIN_FRAMES = 25  # of silence retained on each side of a cut's speech
MAX_MASK_LENGTH = 3  # output frames
NOISE_BUFFER_SIZE = 2**20
MAX_NORMALIZER_FRAMES = 30_000


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: Floats  # (batch, time, stacked dims), normalized
    frame_indices: Ints  # (batch, time, n) the buffer frames that each output frame covers
    frame_weights: Floats  # (batch, time, n) their weights in the loss
    utterances: Sequence[tuple[tuple[str, ...], slice]] = ()  # transcripts and their time slices


@dataclass(frozen=True, eq=False)
class FeatureNormalizer:
    mean: Floats  # (dims,)
    std: Floats  # (dims,)

    @classmethod
    def from_features(cls, features: Floats) -> "FeatureNormalizer":
        """Scale by sqrt(std * mean std), because low-variance image features are mostly noise."""
        sample = features[:: len(features) // MAX_NORMALIZER_FRAMES + 1].astype(np.float64)
        std = sample.std(axis=0) + 1e-6
        scale = np.sqrt(std * std.mean())
        return cls(sample.mean(axis=0).astype(np.float32), scale.astype(np.float32))


@dataclass(frozen=True, eq=False)
class BatchSampler:
    inputs: Sequence[InputSpec]
    normalizers: Sequence[FeatureNormalizer]  # by input
    image_transforms: Sequence[Sequence[Floats]]  # by input
    augment: AugmentationConfig

    def iter_chunk_batches(self, buffer: FrameBuffer, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield fixed-length chunks with crossovers and mixup, about one epoch of `buffer`."""
        sequences: list[Ints] = []
        for cut_index in rng.permutation(len(buffer.cuts)):
            sequences.append(
                self._sample_frame_indices(buffer, cut_index, self.augment.crossovers, rng)
            )
            while sum(map(len, sequences)) >= BATCH_LENGTH:
                yield self._make_chunk_batch(buffer, sequences, rng)
                sequences = [np.concatenate(sequences)[BATCH_LENGTH:]]
        if any(map(len, sequences)):
            yield self._make_chunk_batch(buffer, sequences, rng)

    def iter_utterance_batches(
        self, buffer: FrameBuffer, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """Yield each cut once and unsplit, for sequence-level criteria."""
        order = rng.permutation(len(buffer.cuts))
        batch_count = math.ceil(
            np.diff(buffer.speech_ranges).sum() / SUBSAMPLING_FACTOR / BATCH_LENGTH
        )
        for cut_indices in np.array_split(order, min(batch_count, len(order))):
            sequences = [self._sample_frame_indices(buffer, i, 0.0, rng) for i in cut_indices]
            offsets = list(accumulate(map(len, sequences), initial=0))
            # Round up, because torch compiles a kernel for each new shape.
            length = math.ceil(offsets[-1] / CHUNK_LENGTH) * CHUNK_LENGTH
            utterances = [
                (buffer.cuts[index].words, slice(start, end))
                for index, (start, end) in zip(cut_indices, pairwise(offsets), strict=True)
            ]
            yield replace(self._concatenate(buffer, sequences, length, rng), utterances=utterances)

    def _sample_frame_indices(
        self, buffer: FrameBuffer, cut_index: int, crossover_rate: float, rng: np.random.Generator
    ) -> Ints:
        """Sample a (time, SUBSAMPLING_FACTOR) sequence of frame indices with speed perturbation.

        It starts shortly before the speech of cut `cut_index`, crosses into other cuts
        `crossover_rate` times per second, and ends shortly after the speech of the last one.
        """
        left_margin, right_margin = rng.exponential(MEAN_MARGIN_FRAMES, 2).astype(int)
        start = max(buffer.offsets[cut_index], buffer.speech_ranges[cut_index, 0] - left_margin)
        segments = []
        while True:
            end = start + 1 + int(rng.exponential(1 / FRAME_SHIFT / max(crossover_rate, 1e-9)))
            speech_end = buffer.speech_ranges[cut_index, 1]
            if is_last := end >= speech_end:
                end = min(buffer.offsets[cut_index + 1], speech_end + right_margin + 1)
            speed = np.exp(rng.uniform(-1, 1) * self.augment.speed)
            segments.append(np.arange(start, end - 0.5, speed).astype(int))
            if is_last:
                frames = np.concatenate(segments)
                padded_count = math.ceil(len(frames) / SUBSAMPLING_FACTOR) * SUBSAMPLING_FACTOR
                return frames.take(np.arange(padded_count), mode="clip").reshape(
                    -1, SUBSAMPLING_FACTOR
                )
            is_silence = buffer.pdf_ids[end] in buffer.silence_pdf_ids
            start = end if is_silence else buffer.sample_same_state_frame(end, rng)
            cut_index = int(buffer.offsets.searchsorted(start, "right")) - 1

    def _make_chunk_batch(
        self, buffer: FrameBuffer, sequences: Sequence[Ints], rng: np.random.Generator
    ) -> Batch:
        """Split into chunks, and apply mixup (Zhang et al., 2018) between neighboring chunks."""
        batch = self._concatenate(buffer, sequences, BATCH_LENGTH, rng)
        shape = BATCH_SIZE, CHUNK_LENGTH, -1
        inputs, weights = batch.inputs.reshape(shape), batch.frame_weights.reshape(shape)
        indices = batch.frame_indices.reshape(shape)
        if not self.augment.mixup:
            return Batch(inputs, indices, weights)
        mixup_weights = rng.uniform(0, self.augment.mixup, (BATCH_SIZE, 1, 1)).astype(np.float32)
        return Batch(
            (1 - mixup_weights) * inputs + mixup_weights * np.roll(inputs, 1, axis=0),
            np.dstack([indices, np.roll(indices, 1, axis=0)]),
            np.dstack([(1 - mixup_weights) * weights, mixup_weights * np.roll(weights, 1, axis=0)]),
        )

    def _concatenate(
        self, buffer: FrameBuffer, sequences: Sequence[Ints], length: int, rng: np.random.Generator
    ) -> Batch:
        """Return a batch of one row of `length` output frames, repeating `sequences` to fill it."""
        sequences = list(sequences) * math.ceil(length / sum(map(len, sequences)))
        inputs = np.concatenate([self._gather_inputs(buffer, s, rng) for s in sequences if len(s)])
        inputs, indices = inputs[:length], np.concatenate(sequences)[:length]
        start = rng.integers(NOISE_BUFFER_SIZE)
        inputs += np.resize(self._noise_buffer[start : start + inputs.size], inputs.shape)
        return Batch(
            inputs[None], indices[None], buffer.frame_mask[indices][None].astype(np.float32)
        )

    def _gather_inputs(
        self, buffer: FrameBuffer, sequence: Ints, rng: np.random.Generator
    ) -> Floats:
        """Return the augmented (time, stacked dims) features of all inputs along `sequence`."""
        is_multi_input = len(self.inputs) > 1
        lag = round(rng.triangular(-1, 0, 1) * self.augment.offset / FRAME_SHIFT) * is_multi_input
        blocks = []
        for index, spec in enumerate(self.inputs):
            frames = sequence[:, : spec.stacked_frame_count] + (0 if spec.uses_audio else lag)
            features = buffer.features[index].take(frames.ravel(), axis=0, mode="clip")
            blocks.append(self._augment_features(index, features, rng).reshape(len(sequence), -1))
            blocks[-1][self._sample_time_mask(len(sequence), rng)] = 0
        if is_multi_input and rng.random() < self.augment.stream_dropout:
            blocks[rng.integers(len(blocks))][:] = 0
        return np.hstack(blocks)

    def _augment_features(self, index: int, features: Floats, rng: np.random.Generator) -> Floats:
        """Apply an image transform, normalization and a frequency mask to input `index`."""
        if transforms := self.image_transforms[index]:
            features = features @ transforms[int(rng.integers(len(transforms)))]
        features = (features - self.normalizers[index].mean) / self.normalizers[index].std
        if self.inputs[index].uses_audio:
            width = round(rng.random() * self.augment.band_masks * features.shape[1])
            start = rng.integers(features.shape[1] - width + 1)
            features[:, start : start + width] = 0
        return features

    def _sample_time_mask(self, length: int, rng: np.random.Generator) -> Ints:
        """Return the indices of the masked output frames of a sequence of `length`."""
        mask_length = rng.integers(1, MAX_MASK_LENGTH + 1)
        starts = np.flatnonzero(rng.random(length) < self.augment.time_masks / mask_length)
        return np.minimum(starts[:, None] + np.arange(mask_length), length - 1).ravel()

    @cached_property
    def _noise_buffer(self) -> Floats:
        """Slicing precomputed noise is much faster than generating it for each batch."""
        noise = np.random.default_rng(0).standard_normal(2 * NOISE_BUFFER_SIZE, dtype=np.float32)
        return noise * np.float32(self.augment.noise)
