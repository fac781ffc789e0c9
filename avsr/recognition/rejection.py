"""Utterance verification: deciding whether any stream supports a sentence of the grammar.

Every test compares path costs (`StreamScores.compute_cost`) within one utterance, so none depends
on the level of the scores, and a model needs no stored statistics.
"""

from collections.abc import Sequence
from enum import StrEnum
from itertools import compress

import numpy as np

from avsr.graph import DecodingGraph, GraphCompiler
from avsr.media import SAMPLE_RATE
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.stream import StreamScores
from avsr.recognition.weights import UtteranceScores

MAX_EXCESS = 0.585  # the `_compute_excess` at which a stream's mismatch is 1 by itself
MISMATCH_NORM = 4  # the order of the norm that combines the reversal ratio and the excess
# An audio stream's mismatch is divided by a tolerance, interpolated from `UtteranceScores.snr`.
# It is highest for speech in noise, which is neither noise alone nor clean speech of other words.
TOLERANCE_SNRS, TOLERANCES = (17.5, 21, 25, 32), (0.92, 1.15, 1.15, 0.9)
# Tones and hiss are below this SNR, and speech in white noise at -5 dB is above it.
MIN_SPEECH_SNR, MAX_STATIONARY_MISMATCH = 4.5, 0.4
SILENCE_RATIO = 0.85  # a sentence that costs more than this fraction of silence may be no speech
# Fragments of sentences explain an incomplete sentence better than the grammar does, by these
# fractions of the forward cost and of the time-reversed cost.
FRAGMENT_GAIN, FRAGMENT_REVERSED_GAIN = 0.3, 0.04
NOISY_FRAGMENT_GAIN, NOISY_SNR = 0.55, 28.0  # noise can mask words, so audio in it needs more
MIN_COMPLETE_FRACTION = 0.8  # of the words of several sentences, for keeping all of them
MIN_PADDING_SECONDS = 0.2
CLOSURE_MISMATCH_SCALE = 0.85  # any number of sentences fits other speech better than one does
# The threshold of `score_transcript` falls in proportion for clips below this duration, where one
# confusable word decides the score.
MIN_TRANSCRIPT_SCORE, MIN_RELIABLE_SECONDS = 0.5, 2.5
SILENT_WORD_PENALTY = 1.25  # on the fraction of words aligned to silence


class Rejection(StrEnum):
    """Each value completes a sentence about a recording. Later ones are more specific."""

    NO_SPEECH = "has no speech that could be recognized"
    OUT_OF_GRAMMAR = f"{NO_SPEECH}: it matches no sentence of the model's grammar"
    INCOMPLETE = f"{NO_SPEECH}: it is cut off, or only part of a sentence of the model's grammar"


def verify_utterance(
    model: AcousticModel, scores: UtteranceScores, max_mismatch: float, is_segment: bool = False
) -> AcousticModel | Rejection:
    """Return the model to decode `scores` with, or the reason to output no words.

    That model is `model.closure` for a segment of a long recording, and for a clip of several
    sentences. One stream with a mismatch <= `max_mismatch` and a complete sentence is enough.
    """
    if _is_padded_fragment(model, scores, max_mismatch):
        return Rejection.INCOMPLETE
    streams, reasons = _select_streams(scores), []
    has_extra_speech = False
    for stream in streams:
        if reason := _verify_stream(scores, stream, model.graph_compiler, max_mismatch):
            reasons.append(reason)
        elif _count_extra_words(scores, stream, model.graph_compiler) > 0:
            has_extra_speech = True
        else:
            return model.closure if is_segment else model
    closure_mismatch = CLOSURE_MISMATCH_SCALE * max_mismatch
    for stream in streams:
        reason = _verify_stream(scores, stream, model.closure.graph_compiler, closure_mismatch)
        if not reason or (reason is Rejection.INCOMPLETE and _is_mostly_complete(model, stream)):
            return model.closure
    return model if has_extra_speech else max(reasons, key=list(Rejection).index)


def compute_mismatch(scores: UtteranceScores, graph_compiler: GraphCompiler) -> float:
    """Return the lowest mismatch of a stream with the grammar. By default, 1 is the threshold."""
    graph, _ = graph_compiler.verification_graphs
    return min(
        _compute_stream_mismatch(scores, stream, graph) for stream in _select_streams(scores)
    )


def score_transcript(model: AcousticModel, scores: UtteranceScores, words: Sequence[str]) -> float:
    """Score from 0 to 1 how well `words` fit the stream that they fit best.

    At 1 they fit as well as any sequence of units, and at 0 no better than with time reversed.
    Words that are aligned to silence lower the score too.
    """
    graph = GraphCompiler.from_lang(model.graph_compiler.lang).compile_training_graph(words)
    return max(
        (1 - min(1.0, _compute_excess(stream, graph)))
        * max(0.0, 1 - SILENT_WORD_PENALTY * stream.compute_silent_word_fraction(graph))
        for stream in _select_streams(scores)
    )


def get_min_transcript_score(duration: float) -> float:
    return MIN_TRANSCRIPT_SCORE * min(duration / MIN_RELIABLE_SECONDS, 1.0)


def _select_streams(scores: UtteranceScores) -> list[StreamScores]:
    """Return the streams that cover enough frames, and only the unimodal ones if there are any."""
    coverages = scores.frame_mask.sum(axis=0)
    streams = list(compress(scores.stream_scores, coverages >= coverages.max() / 3))
    unimodal = [s for s in streams if s.stream.uses_audio != s.stream.uses_video]
    # Noise conditions share the scores of visual streams, and with them their costs.
    return sorted(unimodal or streams, key=lambda s: s.stream.uses_audio)


def _is_padded_fragment(model: AcousticModel, scores: UtteranceScores, max_mismatch: float) -> bool:
    """Return whether audio without video is an incomplete sentence once its padding is trimmed.

    Digital silence fits every pdf badly, so a path can put the missing words in it at no cost.
    """
    av_input = scores.av_input
    if av_input.video_mask.any() or not av_input.samples.any():
        return False
    start, end = np.flatnonzero(av_input.samples)[[0, -1]] / SAMPLE_RATE
    if min(end - start, av_input.duration - (end - start)) < MIN_PADDING_SECONDS:
        return False
    trimmed = model.compute_scores(av_input.slice(start, end))
    return verify_utterance(model, trimmed, max_mismatch) is Rejection.INCOMPLETE


def _is_mostly_complete(model: AcousticModel, stream: StreamScores) -> bool:
    """Return whether `stream` has several sentences, and few of their words are missing."""
    graphs = model.closure.graph_compiler.verification_graphs
    sentences, fragments = (stream.find_path_fit(graph).word_count for graph in graphs)
    sentence = stream.find_path_fit(model.graph_compiler.verification_graphs[0]).word_count
    return sentences > 2 * sentence and fragments >= MIN_COMPLETE_FRACTION * sentences


def _compute_excess(stream: StreamScores, graph: DecodingGraph) -> float:
    """Return what `graph` adds to the cost of the unit loop, over what it adds in reverse."""
    loop_cost = stream.compute_cost(stream.unit_loop)
    reversed_excess = stream.compute_cost(graph, reverse=True) - loop_cost
    excess = max(stream.compute_cost(graph) - loop_cost, 0.0)
    return excess / reversed_excess if 0 < reversed_excess < np.inf else 1.0


def _compute_stream_mismatch(
    scores: UtteranceScores, stream: StreamScores, graph: DecodingGraph
) -> float:
    """Combine two tests: whether the input is speech at all, and whether it follows `graph`."""
    ratio = stream.reversal_ratio / stream.stream.model.max_reversal_ratio
    norm = np.linalg.norm([ratio, _compute_excess(stream, graph) / MAX_EXCESS], MISMATCH_NORM)
    uses_audio = stream.stream.uses_audio
    return float(norm / (np.interp(scores.snr, TOLERANCE_SNRS, TOLERANCES) if uses_audio else 1))


def _count_extra_words(
    scores: UtteranceScores, stream: StreamScores, compiler: GraphCompiler
) -> int:
    """Return how many more words the best fragments have than the best sentence.

    The result is 0 unless the fragments fit much better, and negative for an incomplete sentence.
    """
    graph, fragment_graph = compiler.verification_graphs
    sentence, reversed_cost = stream.find_path_fit(graph), stream.compute_cost(graph, reverse=True)
    is_noisy = stream.stream.uses_audio and scores.snr < NOISY_SNR
    fraction = NOISY_FRAGMENT_GAIN if is_noisy else FRAGMENT_GAIN
    min_gain = max(fraction * sentence.cost, FRAGMENT_REVERSED_GAIN * reversed_cost)
    if sentence.cost <= min_gain:
        return 0
    fragments = stream.find_path_fit(fragment_graph)
    fits_better = sentence.cost - fragments.cost > min_gain
    return fragments.word_count - sentence.word_count if fits_better else 0


def _verify_stream(
    scores: UtteranceScores, stream: StreamScores, compiler: GraphCompiler, max_mismatch: float
) -> Rejection | None:
    graph, _ = compiler.verification_graphs
    is_like_silence = stream.compute_cost(graph) >= SILENCE_RATIO * stream.silence_cost
    mismatch = _compute_stream_mismatch(scores, stream, graph)
    is_stationary = not stream.stream.uses_video and scores.snr < MIN_SPEECH_SNR
    if (is_like_silence and mismatch > 1) or (is_stationary and mismatch > MAX_STATIONARY_MISMATCH):
        return Rejection.NO_SPEECH
    if mismatch > max_mismatch:
        return Rejection.OUT_OF_GRAMMAR
    return Rejection.INCOMPLETE if _count_extra_words(scores, stream, compiler) < 0 else None
