"""The weight of a regression on visual features, which is valid only for the training faces."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from avsr.features import AudioVisualInput
from avsr.graph import GraphCompiler
from avsr.recognition import AcousticModel, Recognizer
from avsr.recognition.normalization import correct_mirroring
from avsr.recognition.weights import GATE_RANGE, MAX_REFERENCE_RATIO, ReliabilityWeights
from avsr.tasks.regression import get_video_stream


@dataclass(frozen=True, eq=False)
class VideoGate:
    video_model: AcousticModel  # one video-only stream
    reference_ratio: float  # the reversal ratio of the training faces

    @classmethod
    def from_recognizer(cls, recognizer: Recognizer) -> Self:
        compiler = GraphCompiler.from_lang(recognizer.graph_compiler.lang)
        weighting = recognizer.params.weighting
        ratio = weighting.dev_reversal_ratio if isinstance(weighting, ReliabilityWeights) else 0.0
        model = AcousticModel((get_video_stream(recognizer),), compiler)
        return cls(model, min(ratio, MAX_REFERENCE_RATIO))

    def evaluate_input(self, av_input: AudioVisualInput) -> tuple[AudioVisualInput, float]:
        """Return `av_input` with mirroring corrected, and a weight that is 0 for unknown video."""
        scores = correct_mirroring(self.video_model, self.video_model.compute_scores(av_input))
        if (ratio := scores.visual_reversal_ratio) is None:
            return av_input, 1.0
        relative_ratio = (ratio - self.reference_ratio) / (1 - self.reference_ratio)
        return scores.av_input, float(np.interp(relative_ratio, GATE_RANGE, (1, 0)))
