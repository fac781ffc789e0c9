"""Speaker adaptation methods for one GMM stream."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, takewhile
from typing import ClassVar

import numpy as np

from avsr.base import ConfigError, Floats, Ints, Registrable, check_ranges
from avsr.features import AudioVisualInput, FeaturePipeline
from avsr.features.transforms import Affine, Deltas, FeatureTransform, Splice
from avsr.features.warping import warp_pipeline
from avsr.stats import DiagGmmSet, adaptation
from avsr.stats.fmllr import RIDGE, AlignedFrames, estimate_fmllr

VTLN_SECONDS = 30.0  # of adaptation data; enough to estimate a single warp factor


@dataclass(frozen=True, eq=False)
class AdaptableStream:
    pipeline: FeaturePipeline
    gmms: DiagGmmSet


@dataclass(frozen=True, eq=False)
class AdaptationData:
    """One speaker's utterances, with their concatenated alignment and frame mask."""

    av_inputs: Sequence[AudioVisualInput]
    pdf_ids: Ints  # (frames,)
    frame_mask: Floats  # (frames,)
    silence_pdf_ids: tuple[int, ...]

    @property
    def speech_frame_count(self) -> float:
        return float(self.compute_frame_weights(silence_weight=0.0).sum())

    def compute_frame_weights(self, silence_weight: float) -> Floats:
        """Return `frame_mask`, with silence frames scaled by `silence_weight`."""
        is_silence = np.isin(self.pdf_ids, self.silence_pdf_ids)
        return self.frame_mask * np.where(is_silence, silence_weight, 1.0)

    def compute_frames(self, pipeline: FeaturePipeline, silence_weight: float) -> AlignedFrames:
        features = np.concatenate([pipeline(av_input) for av_input in self.av_inputs])
        return AlignedFrames(features, self.pdf_ids, self.compute_frame_weights(silence_weight))

    def accumulate_stats(self, stream: AdaptableStream, silence_weight: float = 1.0) -> Floats:
        frames = self.compute_frames(stream.pipeline, silence_weight)
        return stream.gmms.accumulate_stats(frames.inputs, self.pdf_ids, frames.weights)


class AdaptationMethod(Registrable):
    """A method overrides `prepare`, `adapt` or both."""

    # True for methods that can fit individual words, and so would reinforce first-pass errors.
    is_final_pass_only: ClassVar[bool] = False

    def prepare(
        self, stream: AdaptableStream, av_inputs: Sequence[AudioVisualInput]
    ) -> AdaptableStream:
        """Adapt without an alignment, before the first decoding pass."""
        return stream

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        """Adapt to the alignment in `data`."""
        return stream


@dataclass(frozen=True)
class Vtln(AdaptationMethod, name="vtln"):
    """Select the filter bank warp that maximizes the likelihood of each frame's best pdf.

    This needs no hypothesis, which a mismatched model would get wrong.
    """

    warps: tuple[float, ...] = tuple(round(0.72 + 0.04 * step, 2) for step in range(15))

    def __post_init__(self) -> None:
        if not self.warps:
            raise ConfigError("`warps` must have at least one value.")

    def prepare(
        self, stream: AdaptableStream, av_inputs: Sequence[AudioVisualInput]
    ) -> AdaptableStream:
        if not stream.pipeline.extractor.uses_audio:
            return stream
        starts = accumulate((av_input.duration for av_input in av_inputs), initial=0.0)
        subset = [x for x, start in zip(av_inputs, starts, strict=False) if start < VTLN_SECONDS]

        def compute_log_likelihood(pipeline: FeaturePipeline) -> float:
            features = np.concatenate([pipeline(av_input) for av_input in subset])
            covariance = np.cov(features.T) + RIDGE * np.eye(features.shape[1])
            log_jacobian = np.linalg.slogdet(covariance)[1] / 2
            best_scores = stream.gmms.compute_log_likelihoods(features).max(axis=1)
            return float(best_scores.mean() + log_jacobian)

        pipelines = [warp_pipeline(stream.pipeline, warp) for warp in self.warps]
        return replace(stream, pipeline=max(pipelines, key=compute_log_likelihood))


@dataclass(frozen=True)
class RegularizedAdaptation(AdaptationMethod):
    """A method whose estimate is smoothed toward the unadapted model by `prior` frames."""

    prior: float

    def __post_init__(self) -> None:
        check_ranges(self, prior="(0, inf)")


@dataclass(frozen=True)
class Fmllr(RegularizedAdaptation, name="fmllr"):
    """An affine transform of the final features."""

    prior: float = 1000.0
    diagonal: bool = False
    silence: float = 0.1  # the weight of silence frames

    def __post_init__(self) -> None:
        check_ranges(self, prior="(0, inf)", silence="[0, 1]")

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        frames = data.compute_frames(stream.pipeline, self.silence)
        steps = (*stream.pipeline.steps, self.estimate_transform(stream.gmms, frames))
        return replace(stream, pipeline=replace(stream.pipeline, steps=steps))

    def estimate_transform(self, gmms: DiagGmmSet, frames: AlignedFrames) -> Affine:
        identity = _make_identity(frames.inputs.shape[1])
        initial = identity.matrix[None], identity.offset
        return Affine(*estimate_fmllr(gmms, frames, *initial, self.prior, self.diagonal))


@dataclass(frozen=True)
class RawFmllr(Fmllr, name="raw-fmllr"):
    """fMLLR of the static features, before splicing or deltas and the projections after them.

    For 13 cepstra it has a ninth of the parameters of a transform of 40 LDA features.
    """

    prior: float = 100.0

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        spliced, projections = _split_trailing_steps(stream.pipeline, Affine)
        static, _ = _split_trailing_steps(spliced, Splice, Deltas)
        frames = data.compute_frames(spliced, self.silence)
        static_dim = static(data.av_inputs[0]).shape[1]
        projection = reduce(_compose, projections, _make_identity(frames.inputs.shape[1]))
        blocks = projection.matrix.reshape(-1, static_dim, len(projection.offset))
        transform = Affine(
            *estimate_fmllr(
                stream.gmms, frames, blocks, projection.offset, self.prior, self.diagonal
            )
        )
        return replace(stream, pipeline=replace(spliced, steps=(*spliced.steps, transform)))


@dataclass(frozen=True)
class Mllr(RegularizedAdaptation, name="mllr"):
    """Affine transforms of the means, with two regression classes: speech and silence."""

    prior: float = 300.0

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        stats = data.accumulate_stats(stream)
        is_silence = np.isin(stream.gmms.pdf_ids, data.silence_pdf_ids)
        speech, silence = (
            adaptation.adapt_means_mllr(stream.gmms, stats, regression_class, self.prior)
            for regression_class in (~is_silence, is_silence)
        )
        means = np.where(is_silence[:, None], silence.means, speech.means)
        return replace(stream, gmms=replace(stream.gmms, means=means))


@dataclass(frozen=True)
class Map(RegularizedAdaptation, name="map"):
    """MAP estimation of each mean. It needs correctly labeled examples of every word."""

    is_final_pass_only = True
    prior: float = 10.0

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        stats = data.accumulate_stats(stream)
        return replace(stream, gmms=adaptation.adapt_means_map(stream.gmms, stats, self.prior))


@dataclass(frozen=True)
class SmoothedMap(RegularizedAdaptation, name="smoothed-map"):
    """MAP estimation of one shift per pdf, interpolated from similar pdfs for unobserved ones."""

    is_final_pass_only = True
    prior: float = 30.0
    length_scale: float = 0.5  # of the kernel, relative to the typical distance between pdfs

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        gmms = adaptation.adapt_means_smoothed(
            stream.gmms, data.accumulate_stats(stream), self.prior, self.length_scale
        )
        return replace(stream, gmms=gmms)


@dataclass(frozen=True)
class VarianceScaling(RegularizedAdaptation, name="variances"):
    """One variance factor per dimension, which de-weights dimensions that fit the speaker badly."""

    prior: float = 20.0

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        stats = data.accumulate_stats(stream, silence_weight=0.0)
        return replace(stream, gmms=adaptation.scale_variances(stream.gmms, stats, self.prior))


@dataclass(frozen=True)
class VarianceInflation(RegularizedAdaptation, name="broaden"):
    """Inflate and pool the variances, because means adapted on little data are uncertain.

    `factor` and `pooling` apply fully with no data, and at half strength at `prior` speech frames.
    """

    prior: float = 3000.0
    factor: float = 1.7
    pooling: float = 0.7

    def __post_init__(self) -> None:
        check_ranges(self, prior="(0, inf)", factor="[1, inf)", pooling="[0, 1]")

    def adapt(self, stream: AdaptableStream, data: AdaptationData) -> AdaptableStream:
        strength = self.prior / (self.prior + data.speech_frame_count)
        gmms = adaptation.inflate_variances(
            stream.gmms, self.factor**strength, self.pooling * strength
        )
        return replace(stream, gmms=gmms)


def _split_trailing_steps(
    pipeline: FeaturePipeline, *types: type[FeatureTransform]
) -> tuple[FeaturePipeline, tuple[FeatureTransform, ...]]:
    """Return `pipeline` without its trailing steps of the given `types`, and those steps."""
    trailing = list(takewhile(lambda step: isinstance(step, types), reversed(pipeline.steps)))
    index = len(pipeline.steps) - len(trailing)
    return replace(pipeline, steps=pipeline.steps[:index]), pipeline.steps[index:]


def _make_identity(dims: int) -> Affine:
    return Affine(np.eye(dims, dtype=np.float32), np.zeros(dims, np.float32))


def _compose(first: Affine, second: FeatureTransform) -> Affine:
    offset = second(first.offset)
    return Affine(second(first.matrix + first.offset) - offset, offset)
