"""From a media file to its words: loading, segmentation and decoding."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from avsr.base import UserError
from avsr.decoding import Engine
from avsr.features import AudioVisualInput
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.alternatives import Alternatives
from avsr.recognition.input_loading import InputLoader
from avsr.recognition.normalization import normalize_input
from avsr.recognition.output_formats import TimedWord
from avsr.recognition.rejection import Rejection, verify_utterance
from avsr.recognition.weights import DecodingParams
from avsr.signals import Segmenter

log = logging.getLogger(__name__)


class RejectedSegment(NamedTuple):
    start: float
    end: float
    reason: Rejection


@dataclass(frozen=True)
class Transcript:
    words: tuple[TimedWord, ...]
    alternatives: tuple[Alternatives, ...] = ()  # one for each segment, if lattices were requested
    rejected_segments: tuple[RejectedSegment, ...] = ()
    duration: float = 0.0  # of the recording, in seconds

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Transcriber:
    acoustic_model: AcousticModel
    params: DecodingParams
    segmenter: Segmenter
    loader: InputLoader
    engine: Engine
    lattices: bool  # whether transcripts have alternatives, and their words confidences

    def __call__(self, path: Path) -> Transcript:
        av_input = self.load_input(path)
        transcript = self.transcribe_input(av_input)
        if transcript is None:
            raise UserError(f"{path} is too short for any sentence of the grammar.")
        rejected = [r for r in transcript.rejected_segments if r.reason != Rejection.NO_SPEECH]
        if not transcript.words:
            log.warning("%s %s.", path, rejected[0].reason if rejected else Rejection.NO_SPEECH)
        else:
            for start, end, reason in rejected:
                log.warning("%s from %.1f to %.1f s %s.", path, start, end, reason)
        return replace(transcript, duration=av_input.duration)

    def load_input(self, path: Path) -> AudioVisualInput:
        return self.loader.load(path)

    def transcribe_input(self, av_input: AudioVisualInput) -> Transcript | None:
        """Decode a clip, or each segment of a long recording. None if a clip has no path."""
        if not self.segmenter.needs_segmentation(av_input.duration):
            return self._decode(av_input)
        segments = self.segmenter.find_segments(av_input)
        decoded = (self._decode(av_input.slice(*s), s[0], is_segment=True) for s in segments)
        parts = [part for part in decoded if part]
        return Transcript(
            tuple(word for part in parts for word in part.words),
            tuple(alternatives for part in parts for alternatives in part.alternatives),
            tuple(segment for part in parts for segment in part.rejected_segments),
        )

    def _decode(
        self, av_input: AudioVisualInput, start_time: float = 0.0, is_segment: bool = False
    ) -> Transcript | None:
        model, params = self.acoustic_model, self.params
        scores = normalize_input(model, model.compute_scores(av_input))
        verified = verify_utterance(model, scores, params.max_mismatch, is_segment)
        if isinstance(verified, Rejection):
            if not (is_segment or model.decode(scores, [params], self.engine)[0]):
                return None
            segment = RejectedSegment(start_time, start_time + av_input.duration, verified)
            return Transcript((), rejected_segments=(segment,))
        if (hypothesis := verified.decode(scores, [params], self.engine)[0]) is None:
            return None
        words = hypothesis.get_timed_words(start_time)
        if self.lattices and (
            alternatives := Alternatives.from_scores(
                verified, params, scores, start_time, self.engine
            )
        ):
            return Transcript(alternatives.add_confidences(words), (alternatives,))
        return Transcript(tuple(words))
