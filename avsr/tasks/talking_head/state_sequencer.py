"""Conversion of audio or text to the sequence of pdf ids that drives a talking head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import binary_closing, maximum_filter1d

from avsr.base import Bools, Ints, UserError
from avsr.decoding import NumbaEngine
from avsr.features.av_input import FRAME_SHIFT, HOP_LENGTH, AudioVisualInput
from avsr.graph.fit_graphs import build_unit_loop
from avsr.graph.fsa import SILENCE, DecodingGraph
from avsr.media import NoiseCondition, WhiteNoise
from avsr.recognition import Recognizer
from avsr.recognition.fusion import find_best_hypotheses

PAUSE = -1  # replaces every silence pdf id
DITHER_NOISE = NoiseCondition(WhiteNoise(), 20.0)  # silence models do not match digital silence
MAX_ZERO_FRACTION = 0.1  # audio with a larger fraction of all-zero frames is dithered
BAND_RADIUS = 12  # frames by which a TTS alignment may deviate from the linear alignment
BAND_PENALTY = np.float32(100)  # subtracted from each log-likelihood outside that band
MIN_PAUSE_FRAMES = 15  # a shorter silence is part of a word


@dataclass(frozen=True, eq=False)
class StateSequencer:
    """Each public method returns (frames,) pdf ids, with PAUSE for silence."""

    recognizer: Recognizer

    def __post_init__(self) -> None:
        if not any(s.uses_audio and not s.uses_video for s in self.recognizer.streams):
            raise UserError("The model has no audio-only stream: use one such as EXP/tuned/audio.")

    def decode(self, audio: AudioVisualInput) -> Ints:
        """Decode with a unit loop, so that out-of-vocabulary words map to the nearest units."""
        segmenter, pdf_ids = self.recognizer.segmenter, np.full(audio.frame_count, PAUSE)
        is_long = segmenter.needs_segmentation(audio.duration)
        for start, end in segmenter.find_segments(audio) if is_long else [(0.0, audio.duration)]:
            if (path := self._find_path(audio.slice(start, end), self._unit_loop)) is not None:
                destination = pdf_ids[round(start / FRAME_SHIFT) :][: len(path)]
                destination[:] = path[: len(destination)]
        return pdf_ids

    def align(
        self, audio: AudioVisualInput, words: Sequence[str], band: Bools | None = None
    ) -> Ints | None:
        """Force-align `words`. Return None if one is out of vocabulary, or `audio` is too short."""
        compiler = self.recognizer.graph_compiler
        if compiler.lexicon.find_unknown_words(words):
            return None
        return self._find_path(audio, compiler.compile_training_graph(words), band)

    def align_tts(self, audio: AudioVisualInput, words: Sequence[str]) -> Ints:
        """Align synthesized speech, or decode it if that fails.

        TTS is too mismatched to the training speakers for unconstrained alignment, so the path
        is constrained to a band around a linear alignment over the non-silent frames.
        """
        lexicon, segmenter = self.recognizer.graph_compiler.lexicon, self.recognizer.segmenter
        if lexicon.find_unknown_words(words) or segmenter.needs_segmentation(audio.duration):
            return self.decode(audio)
        frames = np.flatnonzero(binary_closing(_get_nonzero_mask(audio), np.ones(MIN_PAUSE_FRAMES)))
        pdf_ids = (predicted := self.predict_from_text(words))[predicted != PAUSE]
        linear = np.zeros((audio.frame_count, lexicon.pdf_count), bool)
        linear[frames, pdf_ids[np.arange(len(frames)) * len(pdf_ids) // max(len(frames), 1)]] = True
        linear[:, lexicon.unit_pdf_ids[SILENCE]] = ~linear.any(axis=1, keepdims=True)
        path = self.align(audio, words, maximum_filter1d(linear, 2 * BAND_RADIUS + 1, axis=0))
        return self.decode(audio) if path is None else path

    def predict_from_text(self, words: Sequence[str]) -> Ints:
        """Give each HMM state of `words` its expected duration, 1 / (1 - self-loop probability)."""
        compiler = self.recognizer.graph_compiler
        lexicon, topology = compiler.lexicon, compiler.topology
        lexicon.require_known_words(words, "The text", "animate it with a voice of espeak-ng")
        pdf_ids = [
            i for word_id in lexicon.get_word_ids(words) for i in lexicon.get_pdf_ids(word_id)
        ]
        is_synchronous = np.ptp(topology.pdf_ids, axis=1) == 0
        self_loop_probs = topology.self_loop_probs[is_synchronous]
        durations = np.ones(lexicon.pdf_count)
        durations[topology.pdf_ids[is_synchronous, 0]] = 1 / (1 - self_loop_probs)
        frame_counts = np.diff(durations[pdf_ids].cumsum().round(), prepend=0).astype(int)
        padding = round(self.recognizer.segmenter.margin / FRAME_SHIFT)
        return np.pad(np.repeat(pdf_ids, frame_counts), padding, constant_values=PAUSE)

    @cached_property
    def _unit_loop(self) -> DecodingGraph:
        compiler = self.recognizer.graph_compiler
        return compiler.topology.compile_graph(build_unit_loop(compiler.lexicon.unit_pdf_ids))

    def _find_path(
        self, audio: AudioVisualInput, graph: DecodingGraph, band: Bools | None = None
    ) -> Ints | None:
        """Return the best path in `graph`, penalized outside the (frames, pdfs) mask `band`."""
        if not audio.audio_mask.any():
            return None
        if 1 - _get_nonzero_mask(audio).mean() > MAX_ZERO_FRACTION:
            audio = audio.add_noise(DITHER_NOISE, "train")
        scores = self.recognizer.compute_scores(audio)
        lexicon = self.recognizer.graph_compiler.lexicon
        if band is not None:
            penalized = [
                replace(stream, log_likelihoods=stream.log_likelihoods - BAND_PENALTY * ~band)
                for stream in scores.stream_scores
            ]
            scores = replace(scores, stream_scores=penalized)
        [best] = find_best_hypotheses(
            lexicon, graph, scores, [self.recognizer.params], NumbaEngine()
        )
        if best is None:
            return None
        pdf_ids = best.pdf_ids[:, scores.frame_mask.sum(axis=0).argmax()]
        return np.where(np.isin(pdf_ids, lexicon.unit_pdf_ids[SILENCE]), PAUSE, pdf_ids)


def _get_nonzero_mask(audio: AudioVisualInput) -> Bools:
    """Return a (frames,) mask that is False in digital silence."""
    is_nonzero = np.zeros((audio.frame_count, HOP_LENGTH), bool)
    is_nonzero.ravel()[: len(audio.samples)] = audio.samples[: is_nonzero.size] != 0
    return np.asarray(is_nonzero.any(axis=1))
