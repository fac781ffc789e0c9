"""Base classes of feature extractors. A subclass is a frozen dataclass of its options."""

import dataclasses
from abc import abstractmethod
from functools import cached_property

import numpy as np

from avsr.base import Floats, Registrable, compute_fingerprint
from avsr.features.av_input import HOP_LENGTH, AudioVisualInput
from avsr.lips import Mouths


class Extractor(Registrable):
    """Overriding `uses_audio` and `get_visual_extractors` is optional."""

    @property
    def uses_audio(self) -> bool:
        return False

    @abstractmethod
    def compute_features(self, av_input: AudioVisualInput) -> Floats:
        """Return (frames, dims) float32 features at 100 frames per second."""

    @abstractmethod
    def get_frame_mask(self, av_input: AudioVisualInput) -> Floats:
        """Return (frames,) weights from 0, where this extractor's input is missing, to 1."""

    def get_visual_extractors(self) -> list["VisualExtractor"]:
        """Return the extractors whose output `compute_features` reads from `av_input.series`."""
        return []


class AudioExtractor(Extractor):
    @property
    def uses_audio(self) -> bool:
        return True

    @abstractmethod
    def extract(self, samples: Floats) -> Floats:
        """Map 16 kHz `samples` to (frames, dims) features with a 10 ms frame shift."""

    def compute_features(self, av_input: AudioVisualInput) -> Floats:
        """Extract features, and pad them with their mean if the audio ends before the cut."""
        features = self.extract(av_input.samples[: av_input.frame_count * HOP_LENGTH])
        if (padding := av_input.frame_count - len(features)) == 0:
            return features
        return np.concatenate([features, np.tile(features.mean(axis=0), (padding, 1))])

    def get_frame_mask(self, av_input: AudioVisualInput) -> Floats:
        return av_input.audio_mask


class VisualExtractor(Extractor):
    @abstractmethod
    def extract(self, mouths: Mouths) -> Floats:
        """Return (T, dims) features for the T video frames of `mouths`."""

    def mirror(self, features: Floats) -> Floats | None:
        """Return the `features` that the mirrored video would have, or None if that is unknown."""
        return None

    @cached_property
    def key(self) -> str:
        """The features' field in a cut: the registry name, plus a hash of non-default options."""
        name, fields = self.registry_name, dataclasses.fields(self)  # type: ignore[arg-type]
        is_default = all(getattr(self, field.name) == field.default for field in fields)
        return name if is_default else f"{name}_{compute_fingerprint(self)[:8]}"

    def compute_features(self, av_input: AudioVisualInput) -> Floats:
        return av_input.get_visual_features(self.key)

    def get_frame_mask(self, av_input: AudioVisualInput) -> Floats:
        return av_input.video_mask

    def get_visual_extractors(self) -> list["VisualExtractor"]:
        return [self]
