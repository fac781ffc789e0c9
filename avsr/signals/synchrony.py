"""Audio-visual offset estimation by canonical correlation analysis (CCA).

CCA finds projections of the band energies and of the visual features that are correlated during
speech. The offset is the lag that maximizes the cross-correlation of the projections.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from avsr.base import Bools, Floats
from avsr.features import AudioVisualInput
from avsr.features.transforms import Splice
from avsr.signals.bands import (
    BAND_FRAME_SHIFT,
    SUBSAMPLING_FACTOR,
    compute_log_band_energies,
    split_into_chunks,
)
from avsr.stats import estimate_cca, mutual_information

LAGS = np.arange(-25, 26)  # band frames: ±0.5 s
DETREND_WINDOW = 25  # band frames; slower variation would only broaden the correlation peak
SPLICE = Splice(context=1, stride=2)
MAX_VISUAL_DIMS = 128
MIN_DURATION = 1.0  # seconds with both audio and a face
# (shrinkage, components) of each projection. The first is accurate for the training speakers. The
# second keeps only the highest-variance mouth movements, and so generalizes to unseen speakers.
CCA_CONFIGS = ((0.03, 10), (0.9, 6))
MI_COMPONENTS = 3  # with more, the mutual information of one sentence is biased upwards
PEAK_RADIUS = 5  # lags on each side of the best that are excluded from the second best
MIN_CLARITY = 0.7


@dataclass(frozen=True)
class OffsetEstimate:
    offset: float = 0.0  # seconds by which the audio lags the video
    match: float = 0.0  # correlation at `offset`, relative to that of the training data
    clarity: float = 0.0  # (best score - second-best peak) * sqrt(seconds with both streams)

    @property
    def is_clear(self) -> bool:
        return self.clarity >= MIN_CLARITY


class SyncFeatures(NamedTuple):
    """Detrended, normalized and spliced features. Frames that lack either stream are zeroed."""

    audio: Floats  # (band frames, audio dims)
    visual: Floats  # (band frames, visual dims)
    duration: float  # seconds with both streams

    @classmethod
    def from_input(cls, av_input: AudioVisualInput, feature_key: str) -> "SyncFeatures | None":
        """Return None if both streams are present for less than `MIN_DURATION`."""
        is_valid = (av_input.audio_mask * av_input.video_mask)[::SUBSAMPLING_FACTOR] > 0
        if (duration := BAND_FRAME_SHIFT * np.count_nonzero(is_valid)) < MIN_DURATION:
            return None
        audio = compute_log_band_energies(av_input)
        visual = av_input.get_visual_features(feature_key)[::SUBSAMPLING_FACTOR]
        visual = visual[:, :: -(-visual.shape[1] // MAX_VISUAL_DIMS)]
        return cls(_prepare_stream(audio, is_valid), _prepare_stream(visual, is_valid), duration)


@dataclass(frozen=True, eq=False)
class CcaProjection:
    audio_matrix: Floats  # (audio dims, components)
    visual_matrix: Floats  # (visual dims, components)
    correlations: Floats  # (components,) on the training data

    @classmethod
    def fit(
        cls, covariance: Floats, audio_dims: int, shrinkage: float, component_count: int
    ) -> "CcaProjection":
        """Estimate from the joint `covariance`, whose first `audio_dims` dimensions are audio."""
        audio, visual, _ = (
            array[:component_count].T for array in estimate_cca(covariance, audio_dims, shrinkage)
        )
        # Shrinkage overestimates the correlations, so recompute them without it.
        cross_covariance = (audio * (covariance[:audio_dims, audio_dims:] @ visual)).sum(axis=0)
        variances = (audio * (covariance[:audio_dims, :audio_dims] @ audio)).sum(axis=0)
        variances *= (visual * (covariance[audio_dims:, audio_dims:] @ visual)).sum(axis=0)
        correlations = np.minimum(cross_covariance / np.sqrt(variances + 1e-12), 0.99)
        return cls(*(array.astype(np.float32) for array in (audio, visual, correlations)))

    @property
    def weights(self) -> Floats:
        """(components,) coefficients of a Gaussian log-likelihood ratio, with unit L2 norm."""
        weights = self.correlations / (1 - self.correlations**2)
        return weights / (np.linalg.norm(weights) + 1e-12)

    def project(self, features: SyncFeatures) -> tuple[Floats, Floats]:
        """Return the audio and visual (band frames, components) variates, with unit norms."""
        return (
            _normalize_columns(features.audio @ self.audio_matrix),
            _normalize_columns(features.visual @ self.visual_matrix),
        )

    def score_lags(self, features: SyncFeatures) -> Floats:
        """Return the weighted sum of the variates' cross-correlations at each of `LAGS`."""
        audio, visual = self.project(features)
        padding = np.zeros((LAGS[-1], audio.shape[1]), np.float32)
        padded = np.concatenate([padding, audio, padding], dtype=np.float32)
        template = (visual * self.weights).astype(np.float32, copy=False)
        windows = np.lib.stride_tricks.sliding_window_view(padded.ravel(), template.size)
        return np.einsum("lx,x->l", windows[:: audio.shape[1]], template.ravel())


@dataclass(frozen=True, eq=False)
class SyncModel:
    feature_key: str  # the `VisualExtractor.key` of its visual features
    projections: tuple[CcaProjection, ...]

    @classmethod
    def fit(cls, av_inputs: Iterable[AudioVisualInput], feature_key: str) -> "SyncModel | None":
        """Train on synchronized `av_inputs`. Return None if none of them has both streams."""
        scatter, frame_count, audio_dims = np.zeros(()), 0.0, 0
        for features in _iter_features(av_inputs, feature_key):
            joint = np.hstack([features.audio, features.visual])
            scatter, audio_dims = scatter + (joint.T @ joint).astype(float), features.audio.shape[1]
            frame_count += features.duration / BAND_FRAME_SHIFT
        if not frame_count:
            return None
        projections = (
            CcaProjection.fit(scatter / frame_count, audio_dims, *config) for config in CCA_CONFIGS
        )
        return cls(feature_key, tuple(projections))

    def estimate_offset(self, av_input: AudioVisualInput) -> OffsetEstimate:
        """Return all zeros if both streams are present for less than `MIN_DURATION`."""
        totals, duration = np.zeros((len(self.projections), len(LAGS))), 0.0
        for chunk in _iter_features(split_into_chunks(av_input), self.feature_key):
            totals += chunk.duration * np.array([p.score_lags(chunk) for p in self.projections])
            duration += chunk.duration
        if not totals.any():
            return OffsetEstimate()
        scores = totals.max(axis=0) / duration
        best = scores.argmax()
        second_best_score = scores[np.abs(LAGS - LAGS[best]) > PEAK_RADIUS].max()
        train_score = max(p.weights @ p.correlations for p in self.projections)
        return OffsetEstimate(
            offset=round(float(LAGS[best] * BAND_FRAME_SHIFT), 3),
            match=float(scores[best] / train_score),
            clarity=float((scores[best] - second_best_score) * np.sqrt(duration)),
        )

    def compute_mutual_information(self, av_input: AudioVisualInput) -> float:
        """Return the bits per frame between the first `MI_COMPONENTS` variates at lag 0."""
        scatters = np.zeros((len(self.projections), 2 * MI_COMPONENTS, 2 * MI_COMPONENTS))
        for chunk in _iter_features(split_into_chunks(av_input), self.feature_key):
            for scatter, projection in zip(scatters, self.projections, strict=True):
                joint = np.hstack([x[:, :MI_COMPONENTS] for x in projection.project(chunk)])
                scatter += chunk.duration * joint.T @ joint
        return max(mutual_information(scatter, MI_COMPONENTS) for scatter in scatters)


def _iter_features(av_inputs: Iterable[AudioVisualInput], key: str) -> Iterable[SyncFeatures]:
    """Yield the features of those `av_inputs` that have both streams."""
    return filter(None, (SyncFeatures.from_input(av_input, key) for av_input in av_inputs))


def _prepare_stream(features: Floats, is_valid: Bools) -> Floats:
    detrended = features - cv2.blur(features, (1, DETREND_WINDOW), borderType=cv2.BORDER_REPLICATE)
    detrended[~is_valid] = 0
    return SPLICE(_normalize_columns(detrended) * np.float32(np.sqrt(len(detrended))))


def _normalize_columns(matrix: Floats) -> Floats:
    return matrix / (np.sqrt(np.einsum("rc,rc->c", matrix, matrix)) + np.float32(1e-3))
