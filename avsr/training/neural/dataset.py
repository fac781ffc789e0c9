"""Network training data, loaded in buffers of up to about an hour with resampled noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from avsr.base import Floats, Ints
from avsr.corpus import Utterance
from avsr.features import AudioVisualInput, Concat, FeaturePipeline
from avsr.graph.fsa import SILENCE
from avsr.models.tdnn import InputSpec
from avsr.training.model_trainer import TrainingContext
from avsr.training.neural.noise_augmentation import sample_noise_conditions
from avsr.training.shards import Shard

MAX_SHARDS_PER_BUFFER = 18


@dataclass(frozen=True, eq=False)
class FrameBuffer:
    """The concatenated frames of `cuts`, in memory."""

    cuts: Sequence[Utterance]
    offsets: Ints  # (cuts + 1,)
    features: Sequence[Floats]  # (frames, dims) for each network input
    pdf_ids: Ints  # (frames,)
    frame_mask: Floats  # (frames,)
    silence_pdf_ids: Sequence[int]
    clean_features: Floats | None = None  # (frames, dims) the targets of enhancement

    @cached_property
    def speech_ranges(self) -> Ints:
        """(cuts, 2) the start and end frame of each cut's speech, or of the cut if it has none."""
        speech = np.flatnonzero(~np.isin(self.pdf_ids, self.silence_pdf_ids))
        starts, ends = np.searchsorted(speech, [self.offsets[:-1], self.offsets[1:]])
        ranges = np.column_stack([self.offsets[:-1], self.offsets[1:]])
        has_speech = starts < ends
        ranges[has_speech] = np.column_stack(
            [speech[starts[has_speech]], speech[ends[has_speech] - 1] + 1]
        )
        return ranges

    def sample_same_state_frame(self, frame: int, rng: np.random.Generator) -> int:
        """Return a random frame that is aligned to the same pdf as `frame`."""
        sorted_frames, pdf_offsets = self._frames_by_pdf
        pdf_id = self.pdf_ids[frame]
        return int(sorted_frames[rng.integers(pdf_offsets[pdf_id], pdf_offsets[pdf_id + 1])])

    @cached_property
    def _frames_by_pdf(self) -> tuple[Ints, Ints]:
        return np.argsort(self.pdf_ids, kind="stable"), np.cumsum([0, *np.bincount(self.pdf_ids)])


@dataclass(frozen=True)
class TrainingDataset:
    """The shards of `context`, split into network inputs."""

    context: TrainingContext
    clean_pipeline: FeaturePipeline | None = None  # computes `FrameBuffer.clean_features`

    @cached_property
    def pipelines(self) -> tuple[FeaturePipeline, ...]:
        """One per network input. A `concat` with no further steps is split into its pipelines."""
        pipeline, extractor = self.context.pipeline, self.context.pipeline.extractor
        return (
            extractor.pipelines
            if isinstance(extractor, Concat) and not pipeline.steps
            else (pipeline,)
        )

    @cached_property
    def inputs(self) -> tuple[InputSpec, ...]:
        av_input = AudioVisualInput.from_utterance(self.context.shards[0].cuts[0])
        return tuple(
            InputSpec(p(av_input).shape[1], p.extractor.uses_audio) for p in self.pipelines
        )

    @property
    def buffer_count(self) -> int:
        return math.ceil(len(self.context.shards) / MAX_SHARDS_PER_BUFFER)

    def iter_buffers(self, rng: np.random.Generator) -> Iterator[FrameBuffer]:
        """Yield one epoch of data, with the shards in random order."""
        shards = self.context.shards
        for indices in np.array_split(rng.permutation(len(shards)), self.buffer_count):
            yield self._load_buffer([shards[index] for index in indices], rng)

    def _load_buffer(self, shards: Sequence[Shard], rng: np.random.Generator) -> FrameBuffer:
        cuts = [cut for shard in shards for cut in shard.cuts]
        lengths = np.concatenate([np.diff(shard.offsets) for shard in shards])
        is_noisy = any(condition.noise for condition in self.context.conditions)
        load_input = AudioVisualInput.from_utterance
        features, column = [], 0
        for pipeline, spec in zip(self.pipelines, self.inputs, strict=True):
            if spec.uses_audio and is_noisy:
                conditions = sample_noise_conditions(self.context.conditions, rng)
                blocks = [
                    pipeline(load_input(cut).add_noise(condition, "train", str(rng.random())))
                    for cut, condition in zip(cuts, conditions, strict=False)
                ]
            else:
                blocks = [shard.load_features()[:, column : column + spec.dims] for shard in shards]
            features.append(np.concatenate(blocks))
            column += spec.dims
        return FrameBuffer(
            cuts,
            np.cumsum([0, *lengths]),
            features,
            np.concatenate([shard.load_alignment() for shard in shards]),
            np.concatenate([shard.load_frame_mask()[:, 0] for shard in shards]),
            self.context.graph_compiler.lexicon.unit_pdf_ids[SILENCE],
            np.concatenate([self.clean_pipeline(load_input(cut)) for cut in cuts])
            if self.clean_pipeline
            else None,
        )
