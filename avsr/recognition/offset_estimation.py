"""Deciding whether an estimated audio-video offset is reliable enough to correct."""

from dataclasses import dataclass

import numpy as np

from avsr.decoding import Engine, NumbaEngine
from avsr.features import AudioVisualInput
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.fusion import find_best_hypotheses
from avsr.recognition.normalization import correct_mirroring
from avsr.recognition.weights import GATE_RANGE, DecodingParams
from avsr.signals import Segmenter, SyncModel

MIN_CORRECTED_OFFSET = 0.08  # seconds; clips of one corpus differ by almost as much
# A clip's correction must remove this much of the asynchrony cost: per frame, and as a fraction.
MIN_GAIN, MIN_RELATIVE_GAIN = 0.2, 0.5


@dataclass(frozen=True)
class OffsetEstimator:
    """A clip's offset is confirmed by decoding it both ways: an unclear one only with `engine`."""

    sync_model: SyncModel | None
    acoustic_model: AcousticModel
    params: DecodingParams
    segmenter: Segmenter
    engine: Engine | None

    def estimate_video_delay(self, av_input: AudioVisualInput) -> float:
        """Return the seconds to delay the video by: 0 unless an offset is large and reliable."""
        if self.sync_model is None:
            return 0.0
        estimate = self.sync_model.estimate_offset(av_input)
        if abs(estimate.offset) < MIN_CORRECTED_OFFSET:
            return 0.0
        if self.segmenter.needs_segmentation(av_input.duration):
            return estimate.offset if estimate.is_clear else 0.0
        if not (self.engine or estimate.is_clear):
            return 0.0
        cost = self._compute_asynchrony_cost(av_input)
        gain = cost - self._compute_asynchrony_cost(av_input.delay_video(estimate.offset))
        is_confirmed = gain > max(MIN_RELATIVE_GAIN * cost, MIN_GAIN * av_input.frame_count)
        return estimate.offset if is_confirmed else 0.0

    def _compute_asynchrony_cost(self, av_input: AudioVisualInput) -> float:
        """Return what the best joint path costs beyond the streams' separate best paths.

        It is 0 if there is no path, or if the model does not know the face. For dubbed video, it is
        high at every offset.
        """
        model, engine = self.acoustic_model, self.engine or NumbaEngine()
        scores = correct_mirroring(model, model.compute_scores(av_input))
        graph = model.graph_compiler.decoding_graph
        [path] = find_best_hypotheses(model.lexicon, graph, scores, [self.params], engine)
        if path is None or (scores.visual_reversal_ratio or 0.0) > GATE_RANGE[1]:
            return 0.0
        frames, cost = np.arange(av_input.frame_count), 0.0
        for stream, weights, pdf_ids in zip(
            scores.stream_scores, path.weights.T, path.pdf_ids.T, strict=True
        ):
            cost -= weights @ stream.log_likelihoods[frames, pdf_ids]
            if len(scores.stream_scores) > 1:
                cost -= weights.mean() * stream.compute_cost(stream.unit_loop)
        return float(cost)
