"""Forced alignment of a transcript with a media file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from avsr.base import UserError
from avsr.corpus.text import Words
from avsr.features import FRAME_SHIFT, AudioVisualInput
from avsr.graph.fsa import SILENCE
from avsr.graph.lexicon import SILENCE_NAME, Lexicon
from avsr.media import probe_media
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.normalization import normalize_input
from avsr.recognition.output_formats import TimedWord
from avsr.recognition.rejection import get_min_transcript_score, score_transcript
from avsr.recognition.stream import StreamScores
from avsr.recognition.transcription import Transcriber
from avsr.recognition.weights import UtteranceScores
from avsr.recognition.word_boundaries import trim_pauses
from avsr.signals import Segmenter

MAX_DURATION = 15 * 60  # seconds; a recording is aligned in one search
SPEECH_SCORE_IN_PAUSE = -5.0  # finite, because the voice activity detector can miss a word


@dataclass(frozen=True)
class ForcedAlignment:
    words: list[TimedWord]
    duration: float
    score: float  # from 0 to 1: see `score_transcript`


def align_file(transcriber: Transcriber, path: Path, text: str) -> ForcedAlignment:
    """Find the start and end of each word of `text` in the recording at `path`."""
    model = transcriber.acoustic_model
    words = tokenize_transcript(text, model.lexicon, path)
    if probe_media(path).duration > MAX_DURATION:
        raise UserError(f"{path} is over {MAX_DURATION // 60} minutes long: align it in parts.")
    av_input = transcriber.load_input(path)
    scores = score_speech_segments(model, transcriber.segmenter, av_input)
    hypothesis = model.align(scores, words, transcriber.params, transcriber.engine)
    if hypothesis is None:
        raise UserError(f"{path} is too short for its {len(words)} words: check its transcript.")
    score = score_transcript(model, scores, words)
    if score < (min_score := get_min_transcript_score(av_input.duration)):
        raise UserError(
            f"{path} does not match its transcript (score {score:.2f} < {min_score:.2f}): "
            "correct the words, or adapt the model to this speaker."
        )
    timed_words = trim_pauses(hypothesis.get_timed_words(), av_input.samples)
    return ForcedAlignment(timed_words, av_input.duration, score)


def score_speech_segments(
    model: AcousticModel, segmenter: Segmenter, av_input: AudioVisualInput
) -> UtteranceScores:
    """Score each speech segment of a long recording separately, and favor silence between them.

    Features are normalized per cut, so long silences would shift the features of the speech.
    """
    lexicon = model.lexicon
    is_long = segmenter.needs_segmentation(av_input.duration) and lexicon.unit_pdf_ids[SILENCE]
    if not (is_long and (segments := segmenter.find_segments(av_input))):
        return normalize_input(model, model.compute_scores(av_input))
    shape = len(model.streams), av_input.frame_count, lexicon.pdf_count
    log_likelihoods = np.full(shape, SPEECH_SCORE_IN_PAUSE, np.float32)
    log_likelihoods[..., list(lexicon.unit_pdf_ids[SILENCE])] = 0
    for start, end in segments:
        scores = normalize_input(model, model.compute_scores(av_input.slice(start, end)))
        for output, stream in zip(log_likelihoods, scores.stream_scores, strict=True):
            rows = output[round(start / FRAME_SHIFT) :][: len(stream.log_likelihoods)]
            rows[:] = stream.log_likelihoods[: len(rows)]
    stream_scores = [
        StreamScores(stream, lexicon, rows, stream.pipeline.extractor.get_frame_mask(av_input))
        for stream, rows in zip(model.streams, log_likelihoods, strict=True)
    ]
    return UtteranceScores(av_input, stream_scores)


def tokenize_transcript(text: str, lexicon: Lexicon, path: Path) -> Words:
    """Convert `text`, the transcript of `path`, to words of `lexicon`."""
    words = tuple(word for word in lexicon.tokenize(text.split()) if word != SILENCE_NAME)
    if not words:
        raise UserError(f"The transcript of {path} has no words to align.")
    fix_hint = "correct them, train on them, or add them with `avsr vocabulary`"
    lexicon.require_known_words(words, f"The transcript of {path}", fix_hint)
    return words
