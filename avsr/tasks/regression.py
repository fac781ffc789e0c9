"""Linear regression from noisy audio and visual features, shared by intent and enhancement."""

import operator
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import cv2
import numpy as np

from avsr.base import Bools, Executor, Floats, Ints, UserError, split_into_chunks
from avsr.corpus import Utterance
from avsr.features import AudioVisualInput, FeaturePipeline
from avsr.features.transforms import Affine
from avsr.media import BabbleNoise, NoiseCondition
from avsr.recognition import Recognizer, Stream
from avsr.stats import ScatterStats
from avsr.training.conditions import NoiseSweep, TrainingExample
from avsr.training.noise_compensation import estimate_linear_regression
from avsr.training.shards import warn_skipped_cuts

CHUNK_SECONDS = 60.0  # long recordings are processed in chunks of this duration
NORMALIZATION_WINDOW = 301  # frames; fixed, so that features do not depend on the duration
CUTS_PER_TASK = 20
FRAME_STRIDE = 3  # adjacent frames are too correlated to improve the fit
INTERFERER_COPIES = 2  # of each training cut, mixed with a single interfering speaker


@dataclass(frozen=True)
class RegressionFeatures(ABC):
    """The inputs and targets of a `BimodalRegressor`."""

    visual_pipeline: FeaturePipeline

    @classmethod
    def from_recognizer(cls, recognizer: Recognizer) -> Self:
        """Use the feature pipeline of the first video-only stream of `recognizer`."""
        return cls(get_video_stream(recognizer).pipeline)

    @abstractmethod
    def compute_audio_features(self, av_input: AudioVisualInput) -> Floats:
        """Return (frames, dims) features of the noisy audio."""

    @abstractmethod
    def compute_visual_features(self, av_input: AudioVisualInput) -> Floats:
        """Return (frames, dims) features, derived from those of `visual_pipeline`."""

    @abstractmethod
    def compute_targets(
        self, cut: Utterance, clean: AudioVisualInput, noisy: AudioVisualInput
    ) -> Floats:
        """Return the (frames, dims) values to predict from `noisy`."""


@dataclass(frozen=True, eq=False)
class BimodalRegressor:
    """A least-squares map from both modalities, and one from each for when the other is missing."""

    bimodal_transform: Affine
    audio_transform: Affine
    visual_transform: Affine

    @classmethod
    def fit(
        cls,
        features: RegressionFeatures,
        cuts: Sequence[Utterance],
        sweep: NoiseSweep,
        executor: Executor,
    ) -> Self:
        """Fit on the frames with both modalities, in `sweep`'s noises and interfering speech."""
        usable_cuts = [
            cut
            for cut in cuts
            if not cut.load_error and _get_bimodal_mask(AudioVisualInput.from_utterance(cut)).any()
        ]
        if not usable_cuts:
            raise UserError("No cut has both audio and a face: use a manifest from EXP/cuts.")
        warn_skipped_cuts(sorted({cut.id for cut in cuts} - {cut.id for cut in usable_cuts}))
        chunks = split_into_chunks(_make_examples(usable_cuts, sweep), CUTS_PER_TASK)
        stats = reduce(
            operator.add, executor.map(partial(_accumulate_stats, features), chunks, "Fitting")
        )
        av_input = AudioVisualInput.from_utterance(usable_cuts[0])
        audio_dim = features.compute_audio_features(av_input).shape[1]
        input_dim = audio_dim + features.compute_visual_features(av_input).shape[1]
        subsets = np.arange(input_dim), np.arange(audio_dim), np.arange(audio_dim, input_dim)
        return cls(*(_fit_transform(stats, columns, input_dim) for columns in subsets))

    def predict(
        self, features: RegressionFeatures, av_input: AudioVisualInput, video_weight: float = 1.0
    ) -> Floats:
        """Return (frames, dims) predictions, which are 0 where both modalities are missing.

        `video_weight` multiplies the video's frame mask, so at 0 only the audio is used.
        """
        audio_mask = av_input.audio_mask[:, None]
        video_mask = video_weight * av_input.video_mask[:, None]
        output = np.zeros((av_input.frame_count, len(self.bimodal_transform.offset)), np.float32)
        if audio_mask.any():
            audio = features.compute_audio_features(av_input)
            output += audio_mask * (1 - video_mask) * self.audio_transform(audio)
        if video_mask.any():
            visual = features.compute_visual_features(av_input)
            output += (1 - audio_mask) * video_mask * self.visual_transform(visual)
        if audio_mask.any() and video_mask.any():
            output += audio_mask * video_mask * self.bimodal_transform(np.hstack([audio, visual]))
        return output


def get_video_stream(recognizer: Recognizer) -> Stream:
    """Return the first video-only stream of `recognizer`."""
    for stream in recognizer.streams:
        if stream.uses_video and not stream.uses_audio:
            return stream
    raise UserError("The model has no video-only stream: use one such as EXP/tuned/multistream.")


def compute_moving_average(features: Floats, window_length: int = NORMALIZATION_WINDOW) -> Floats:
    """Average (frames, dims) `features` over a centered window of `window_length` frames."""
    return np.asarray(cv2.blur(features.astype(np.float32), (1, window_length)), np.float32)


def estimate_noise_floor(log_energies: Floats, window_length: int = NORMALIZATION_WINDOW) -> Floats:
    """Return the morphological opening of (frames, bands) `log_energies` along time."""
    kernel = np.ones((window_length, 1), np.uint8)
    return np.asarray(cv2.morphologyEx(log_energies, cv2.MORPH_OPEN, kernel), np.float32)


def _get_bimodal_mask(av_input: AudioVisualInput) -> Bools:
    """Return whether each subsampled frame has both audio and a detected mouth."""
    return np.equal((av_input.audio_mask * av_input.video_mask)[::FRAME_STRIDE], 1)


def _make_examples(cuts: Sequence[Utterance], sweep: NoiseSweep) -> list[TrainingExample]:
    """Add single-speaker interference, which unlike babble has pauses, to multi-condition data."""
    interferers = [
        NoiseCondition(replace(condition.noise, talkers=1), condition.snr)
        for condition in sweep.make_conditions(cuts, "train")
        if isinstance(condition.noise, BabbleNoise)
    ]
    copy_count = min(INTERFERER_COPIES, len(interferers))
    # The text of the seed selects the conditions, so changing it changes the fitted model.
    return [
        (cut, [*conditions, *random.Random(f"rival {cut.id}").sample(interferers, copy_count)])
        for cut, conditions in sweep.make_examples("multi", cuts)
    ]


def _accumulate_stats(
    features: RegressionFeatures, examples: Sequence[TrainingExample]
) -> ScatterStats:
    """Accumulate the scatter of the vectors [audio features, visual features, targets]."""
    blocks = []
    for cut, conditions in examples:
        clean = AudioVisualInput.from_utterance(cut)
        visual, mask = features.compute_visual_features(clean), _get_bimodal_mask(clean)
        for noisy in (clean.add_noise(condition, "train") for condition in conditions):
            audio = features.compute_audio_features(noisy)
            matrices = audio, visual, features.compute_targets(cut, clean, noisy)
            blocks.append(np.hstack([matrix[::FRAME_STRIDE][mask] for matrix in matrices]))
    frames = np.concatenate(blocks, dtype=np.float64)
    return ScatterStats.from_frames(frames, np.zeros(len(frames), int), 1)


def _fit_transform(stats: ScatterStats, input_columns: Ints, target_offset: int) -> Affine:
    """Regress the columns of `stats` from `target_offset` onwards on `input_columns`."""
    columns = np.append(input_columns, np.arange(target_offset, len(stats.mean)))
    scatters = stats.scatters[:, columns][:, :, columns]
    subset = ScatterStats(stats.counts, stats.sums[:, columns], scatters)
    return estimate_linear_regression(subset, len(input_columns))
