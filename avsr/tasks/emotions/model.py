"""Emotion classification with a multi-stream HMM that has one word for each emotion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from avsr.base import Bools, Floats, Storable, UserError
from avsr.decoding import NumbaEngine
from avsr.recognition import Recognizer
from avsr.recognition.fusion import find_best_hypotheses
from avsr.recognition.input_loading import StreamSelection
from avsr.recognition.weights import DecodingParams, FixedWeights, UtteranceScores, compute_softmax
from avsr.tasks.score_fusion import FusionSystem, load_clip, select_available_system

MIN_DURATION, MAX_DURATION = 0.5, 30.0  # seconds


@dataclass(frozen=True, eq=False)
class Emotions(Storable):
    type_tag = "emotion_model"

    recognizer: Recognizer
    systems: tuple[FusionSystem, ...]

    def with_tracker(self, name: str | None, face: int | None) -> Self:
        return replace(self, recognizer=self.recognizer.with_tracker(name, face))

    def recognise(self, path: Path | str, streams: StreamSelection = "both") -> dict[str, float]:
        """Return the posterior of each emotion in a media file, in decreasing order."""
        clip = load_clip(self.recognizer, Path(path), streams, MAX_DURATION)
        if clip.duration < MIN_DURATION:
            raise UserError(f"{path} is too short: the minimum is {MIN_DURATION} s.")
        scores = self.recognizer.compute_scores(clip)
        if (system := select_available_system(self.systems, scores.frame_mask.any(axis=0))) is None:
            raise UserError(f"{path} lacks a stream that the model needs: give audio and a face.")
        [class_scores] = compute_emotion_scores(self.recognizer, scores, [system.weights > 0])
        [posteriors] = compute_softmax((class_scores @ system.weights)[None])
        names = get_emotion_names(self.recognizer)
        return {names[index]: float(posteriors[index]) for index in np.argsort(-posteriors)}


def get_emotion_names(recognizer: Recognizer) -> tuple[str, ...]:
    return recognizer.graph_compiler.lexicon.words[1:]


def compute_emotion_scores(
    recognizer: Recognizer, scores: UtteranceScores, stream_masks: Sequence[Bools]
) -> Floats:
    """Return (systems, emotions, streams) mean log-likelihoods along each emotion's best path.

    The streams in each of `stream_masks` share one path. A cut too short for any path scores 0.
    """
    compiler, names = recognizer.graph_compiler, get_emotion_names(recognizer)
    params = [DecodingParams(FixedWeights(tuple(mask / mask.sum()))) for mask in stream_masks]
    frame_weights = scores.frame_mask / np.maximum(scores.frame_mask.sum(axis=0), 1)
    frames = np.arange(len(frame_weights))
    class_scores = np.zeros((len(stream_masks), len(names), len(scores.stream_scores)))
    for emotion, name in enumerate(names):
        graph = compiler.compile_training_graph([name])
        paths = find_best_hypotheses(compiler.lexicon, graph, scores, params, NumbaEngine())
        for system, path in enumerate(paths):
            if path is None:
                continue
            for stream in np.flatnonzero(stream_masks[system]).tolist():
                log_likelihoods = scores.stream_scores[stream].log_likelihoods
                class_scores[system, emotion, stream] = (
                    log_likelihoods[frames, path.pdf_ids[:, stream]] @ frame_weights[:, stream]
                )
    return class_scores
