"""Stream weights: the exponent of each stream's likelihood at each frame."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from avsr.base import Floats, Registrable
from avsr.features import AudioVisualInput
from avsr.features.av_input import CONFIDENCE_KEY
from avsr.recognition.stream import StreamScores
from avsr.signals import estimate_frame_snr
from avsr.signals.shots import has_shot_change

CONFIDENCE_WINDOW = 101  # frames
MIN_WEIGHT = 1e-6  # so that a stream of weight 0 takes over where the others are masked
GATE_RANGE = (0.25, 0.55)  # the visual reversal ratios between which the gate closes
SHOT_CHANGE_FACTOR = 3.0  # on the ratio: a shot change orders the frames even if no word fits
MAX_REFERENCE_RATIO = 0.5  # video that fit worse than this on dev is not a standard to hold to


@dataclass(frozen=True, eq=False)
class UtteranceScores:
    """An utterance, and the scores of each stream of an acoustic model."""

    av_input: AudioVisualInput
    stream_scores: Sequence[StreamScores]

    @cached_property
    def frame_mask(self) -> Floats:
        """(frames, streams)."""
        return np.column_stack([stream.frame_mask for stream in self.stream_scores])

    @cached_property
    def reliability_features(self) -> Floats:
        """(frames, features): the estimated SNR, and each stream's smoothed confidence."""
        confidences = np.column_stack([stream.confidence for stream in self.stream_scores])
        smoothed = cv2.blur(confidences, (1, CONFIDENCE_WINDOW))
        return np.column_stack([estimate_frame_snr(self.av_input), smoothed])

    @cached_property
    def snr(self) -> float:
        """The audio's mean peak-to-floor ratio in dB: about 45 for clean speech."""
        return float(estimate_frame_snr(self.av_input)[:, -1].mean())

    @cached_property
    def visual_reversal_ratio(self) -> float | None:
        """The lowest reversal ratio of a video-only stream, if one has input."""
        streams = [s for s in self.stream_scores if not s.stream.uses_audio and s.frame_mask.any()]
        return min((s.reversal_ratio for s in streams), default=None)

    @cached_property
    def has_shot_change(self) -> bool:
        extractors = (s.stream.pipeline.extractor for s in self.stream_scores)
        keys = {visual.key for e in extractors for visual in e.get_visual_extractors()}
        series = self.av_input.series
        return any(has_shot_change(series[k], series[CONFIDENCE_KEY]) for k in keys & series.keys())


class StreamWeighting(Registrable):
    @abstractmethod
    def compute_unmasked_weights(self, scores: UtteranceScores) -> Floats:
        """Return (frames, streams) weights, or (streams,) if they are constant."""

    @abstractmethod
    def scale(self, factors: Floats) -> "StreamWeighting":
        """Multiply each stream's weight by its entry of `factors`, before normalization."""

    def compute_weights(self, scores: UtteranceScores) -> Floats:
        """Return (frames, streams) weights that sum to 1 over the unmasked streams."""
        return normalize_stream_weights(self.compute_unmasked_weights(scores), scores.frame_mask)


@dataclass(frozen=True)
class FixedWeights(StreamWeighting, name="fixed"):
    values: tuple[float, ...]

    def compute_unmasked_weights(self, scores: UtteranceScores) -> Floats:
        return np.array(self.values)

    def scale(self, factors: Floats) -> "FixedWeights":
        [values] = normalize_stream_weights(np.array([self.values]) * factors, np.ones(1))
        return FixedWeights(tuple(values.tolist()))


@dataclass(frozen=True, eq=False)
class ReliabilityWeights(StreamWeighting, name="blind"):
    """Blind weights: a softmax of an affine function of the reliability features.

    Those features miss a face or an image that the model does not know, because its posteriors stay
    sharp. So every stream that uses video is also gated by the visual reversal ratio.
    """

    coefficients: Floats  # (1 + features, streams); the first row is the bias
    limits: Floats  # (2, features): the range on dev, to which features are clipped
    dev_reversal_ratio: float = 0.0  # the median visual reversal ratio on dev

    def compute_unmasked_weights(self, scores: UtteranceScores) -> Floats:
        features = np.clip(scores.reliability_features, *self.limits)
        weights = compute_softmax(self.coefficients[0] + features @ self.coefficients[1:])
        if (ratio := scores.visual_reversal_ratio) is None:
            return weights
        if scores.has_shot_change:
            ratio *= SHOT_CHANGE_FACTOR
        uses_video = [s.stream.uses_video for s in scores.stream_scores]
        return weights * np.where(uses_video, self._compute_video_gate(ratio), 1.0)

    def scale(self, factors: Floats) -> "ReliabilityWeights":
        bias = self.coefficients[0] + np.log(factors + MIN_WEIGHT)
        return replace(self, coefficients=np.vstack([bias, self.coefficients[1:]]))

    def _compute_video_gate(self, ratio: float) -> float:
        """Return 1 for video that fits as it did on dev, falling to 0 for video that does not."""
        reference = min(self.dev_reversal_ratio, MAX_REFERENCE_RATIO)
        return float(np.interp((ratio - reference) / (1 - reference), GATE_RANGE, (1, 0))) ** 2


@dataclass(frozen=True)
class DecodingParams:
    """The parameters that are tuned on dev."""

    weighting: StreamWeighting = FixedWeights((1.0,))
    lm_scale: float = 1.0  # multiplies the graph's scores: grammar and transitions
    word_insertion_penalty: float = 0.0  # subtracted for each word
    max_mismatch: float = 1.0  # an utterance with a higher mismatch in every stream is rejected


def normalize_stream_weights(stream_weights: Floats, frame_mask: Floats) -> Floats:
    """Apply `frame_mask` (frames, streams) to `stream_weights`, and scale rows to sum to 1."""
    weights = (stream_weights + MIN_WEIGHT) * frame_mask
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)


def compute_softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)
