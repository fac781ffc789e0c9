"""An extractor followed by transforms, and the concatenation of several such pipelines."""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats
from avsr.features.av_input import AudioVisualInput
from avsr.features.extractor import Extractor, VisualExtractor
from avsr.features.transforms import FeatureTransform

PARTIAL_INPUT_WEIGHT = 1e-3  # frame mask where only some of the concatenated inputs are present


@dataclass(frozen=True)
class FeaturePipeline:
    extractor: Extractor
    steps: tuple[FeatureTransform, ...] = ()

    def __call__(self, av_input: AudioVisualInput) -> Floats:
        return self.apply_transforms(self.extractor.compute_features(av_input))

    def apply_transforms(self, features: Floats) -> Floats:
        for transform in self.steps:
            features = transform(features)
        return features


@dataclass(frozen=True)
class Concat(Extractor, name="concat"):
    """Feature fusion. Followed by `lda` and `mllt`, it is hierarchical LDA (HiLDA)."""

    pipelines: tuple[FeaturePipeline, ...]

    @property
    def uses_audio(self) -> bool:
        return any(pipeline.extractor.uses_audio for pipeline in self.pipelines)

    def compute_features(self, av_input: AudioVisualInput) -> Floats:
        return np.concatenate([pipeline(av_input) for pipeline in self.pipelines], axis=1)

    def get_frame_mask(self, av_input: AudioVisualInput) -> Floats:
        """Return the minimum of the pipelines' masks.

        Frames that lack only some inputs get `PARTIAL_INPUT_WEIGHT`, so that this stream is used
        there if no other stream is present. An input that is missing throughout masks all frames.
        """
        masks = np.array([p.extractor.get_frame_mask(av_input) for p in self.pipelines])
        is_usable = masks.any(axis=1).all()
        return np.maximum(masks.min(axis=0), is_usable * PARTIAL_INPUT_WEIGHT * masks.any(axis=0))

    def get_visual_extractors(self) -> list[VisualExtractor]:
        return [e for p in self.pipelines for e in p.extractor.get_visual_extractors()]
