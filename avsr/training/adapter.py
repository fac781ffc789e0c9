"""Supervised and unsupervised adaptation of a recognizer to one speaker.

The audio streams produce an alignment, over several passes. Every stream is then adapted to that
alignment, so the audio supervises the visual streams.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from avsr.base import Ints, UserError, check_ranges
from avsr.corpus.text import Words
from avsr.decoding import Engine
from avsr.features import AudioVisualInput
from avsr.graph.fsa import SILENCE
from avsr.media import NoiseCondition, WhiteNoise
from avsr.models import GaussianModel
from avsr.recognition import Hypothesis, Recognizer
from avsr.recognition.normalization import apply_vtln
from avsr.recognition.rejection import (
    Rejection,
    get_min_transcript_score,
    score_transcript,
    verify_utterance,
)
from avsr.recognition.stream import Stream, StreamScores
from avsr.recognition.weights import UtteranceScores
from avsr.training.adaptation_methods import (
    AdaptableStream,
    AdaptationData,
    AdaptationMethod,
    Fmllr,
    Map,
    Mllr,
    SmoothedMap,
    VarianceInflation,
    VarianceScaling,
    Vtln,
)

Methods = tuple[AdaptationMethod, ...]
AlignedInput = tuple[AudioVisualInput, Ints]  # with its (frames,) pdf ids

MAX_ADAPTATION_SECONDS = 600.0  # all frames are held in memory, and more data gains little
MIN_MAP_FRAMES_PER_GAUSSIAN = 10  # speech frames from which the default methods include MAP
DEFAULT_AUDIO_METHODS: Methods = (
    Vtln(),
    Mllr(),  # fMLLR reinforces first-pass errors more
    SmoothedMap(),
    VarianceScaling(),
    VarianceInflation(factor=1.4, pooling=0.4),
)
DEFAULT_VIDEO_METHODS: Methods = (
    VarianceScaling(),
    Fmllr(),
    Mllr(),
    SmoothedMap(),
    VarianceScaling(),
    VarianceInflation(),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class AdaptationUtterance:
    av_input: AudioVisualInput
    words: Words | None = None  # None for unsupervised adaptation
    name: str = ""
    is_segment: bool = False  # of a long recording, so it may contain any number of sentences


@dataclass(frozen=True)
class SpeakerAdapter:
    """The schema of `adapt.yaml`.

    `audio` lists, in order, the methods for streams that use audio, and `video` for the others.
    """

    audio: Methods | None = None
    video: Methods | None = None
    passes: int = 3
    lip_odds: float = 0.3  # scales the weight of visual streams relative to audio streams
    snrs: tuple[float, ...] = (10.0, 0.0)  # of noisy copies, for a multi-condition model

    def __post_init__(self) -> None:
        check_ranges(self, passes="[1, 20]", lip_odds="[0, 100]")

    def adapt(
        self, recognizer: Recognizer, utterances: Iterable[AdaptationUtterance], engine: Engine
    ) -> Recognizer:
        if not (utterances := list(_limit_duration(recognizer, utterances))):
            raise UserError("No file has speech to adapt on: give recordings of the speaker.")
        # The speaker's warp factor is estimated on verified utterances, if there are any.
        av_inputs = [
            utterance.av_input
            for utterance in utterances
            if isinstance(_find_verified_path(recognizer, utterance, engine, warp=True), Hypothesis)
        ] or [utterance.av_input for utterance in utterances]
        # Every pass starts from these streams, so that the prior is always the trained model.
        initial_streams = tuple(self._prepare_stream(s, av_inputs) for s in recognizer.streams)
        recognizer = recognizer.replace_acoustic_model(streams=initial_streams)
        has_audio = recognizer.uses_audio and any(x.audio_mask.any() for x in av_inputs)
        silence_pdf_ids = recognizer.graph_compiler.lexicon.unit_pdf_ids[SILENCE]
        for pass_number in range(1, self.passes + 1):
            is_final = pass_number == self.passes
            aligned = augmented = _align_utterances(recognizer, utterances, engine, warn=is_final)
            if is_final and recognizer.info.training == "multi":
                augmented = [*aligned, *_iter_noisy_copies(aligned, self.snrs)]
            streams = tuple(
                self._adapt_stream(
                    s, augmented if s.uses_audio else aligned, silence_pdf_ids, is_final
                )
                if is_final or s.uses_audio or not has_audio
                else s
                for s in initial_streams
            )
            recognizer = recognizer.replace_acoustic_model(streams=streams)
        return self._scale_stream_weights(recognizer)

    def _select_methods(self, stream: Stream, include_map: bool = False) -> Methods:
        if (configured := self.audio if stream.uses_audio else self.video) is not None:
            return configured
        defaults = DEFAULT_AUDIO_METHODS if stream.uses_audio else DEFAULT_VIDEO_METHODS
        *mean_methods, scaling, inflation = defaults
        return (*mean_methods, Map(), scaling, inflation) if include_map else defaults

    def _prepare_stream(self, stream: Stream, av_inputs: Sequence[AudioVisualInput]) -> Stream:
        usable = [x for x in av_inputs if stream.pipeline.extractor.get_frame_mask(x).any()]
        if not (usable and isinstance(stream.model, GaussianModel)):
            reason = "only GMMs can be adapted" if usable else "no file has its modality"
            log.warning("Stream `%s` is not adapted: %s.", stream.name, reason)
            return stream
        adaptable = AdaptableStream(stream.pipeline, stream.model.mixtures)
        for method in self._select_methods(stream):
            adaptable = method.prepare(adaptable, usable)
        return replace(stream, pipeline=adaptable.pipeline)

    def _adapt_stream(
        self,
        stream: Stream,
        aligned: Sequence[AlignedInput],
        silence_pdf_ids: tuple[int, ...],
        is_final: bool,
    ) -> Stream:
        data = _collect_data(stream, aligned, silence_pdf_ids)
        if data is None or not isinstance(stream.model, GaussianModel):
            return stream
        adaptable = AdaptableStream(stream.pipeline, stream.model.mixtures)
        frame_count = data.speech_frame_count
        include_map = frame_count >= MIN_MAP_FRAMES_PER_GAUSSIAN * len(adaptable.gmms.counts)
        methods = self._select_methods(stream, include_map)
        for method in methods:
            if is_final or not method.is_final_pass_only:
                adaptable = method.adapt(adaptable, data)
        names = [method.registry_name for method in methods]
        log.debug("Adapted `%s` on %d speech frames with %s.", stream.name, frame_count, names)
        return Stream(
            stream.name, adaptable.pipeline, replace(stream.model, mixtures=adaptable.gmms)
        )

    def _scale_stream_weights(self, recognizer: Recognizer) -> Recognizer:
        """Apply `lip_odds`, and drop `params_by_condition`: both were tuned on seen speakers."""
        factors = np.array([1.0 if s.uses_audio else self.lip_odds for s in recognizer.streams])
        params = recognizer.params
        if factors.any():
            params = replace(params, weighting=params.weighting.scale(factors))
        return replace(recognizer, params=params, params_by_condition={})


def _limit_duration(
    recognizer: Recognizer, utterances: Iterable[AdaptationUtterance]
) -> Iterator[AdaptationUtterance]:
    """Segment long recordings, and stop after `MAX_ADAPTATION_SECONDS`."""
    seconds = 0.0
    for segment in (s for utterance in utterances for s in _segment(recognizer, utterance)):
        if seconds >= MAX_ADAPTATION_SECONDS:
            log.info("Adapting on the first %.0f minutes only.", MAX_ADAPTATION_SECONDS / 60)
            return
        seconds += segment.av_input.duration
        yield segment


def _segment(recognizer: Recognizer, utterance: AdaptationUtterance) -> list[AdaptationUtterance]:
    av_input, segmenter = utterance.av_input, recognizer.segmenter
    if utterance.words is not None or not segmenter.needs_segmentation(av_input.duration):
        return [utterance]
    return [
        replace(utterance, av_input=av_input.slice(start, end), is_segment=True)
        for start, end in segmenter.find_segments(av_input)
    ]


def _align_utterances(
    recognizer: Recognizer, utterances: Sequence[AdaptationUtterance], engine: Engine, warn: bool
) -> list[AlignedInput]:
    """Align the utterances that pass verification; with `warn`, name the others."""
    aligned = []
    for utterance in utterances:
        path = _find_verified_path(recognizer, utterance, engine)
        if isinstance(path, Hypothesis):
            aligned.append((utterance.av_input, path.pdf_ids[:, path.weights.sum(axis=0).argmax()]))
        elif warn:
            log.warning("Skipped %s: it %s.", utterance.name, path)
    if aligned:
        return aligned
    if not warn:
        return _align_utterances(recognizer, utterances, engine, warn=True)
    raise UserError("No file could be recognized: give complete sentences of the model's grammar.")


def _find_verified_path(
    recognizer: Recognizer, utterance: AdaptationUtterance, engine: Engine, warp: bool = False
) -> Hypothesis | str:
    """Force-align the utterance's `words` or else decode it. Return the reason if that fails.

    With `warp`, the audio gets a VTLN warp factor of its own.
    """
    model, params = recognizer.acoustic_model, recognizer.params
    scores = _score_audio_streams(recognizer, utterance.av_input)
    if not scores.frame_mask.any():
        return "is empty"
    scores = apply_vtln(model, scores) if warp else scores
    if utterance.words is None:
        verified = verify_utterance(model, scores, params.max_mismatch, utterance.is_segment)
        if isinstance(verified, Rejection):
            return verified
        return verified.decode(scores, [params], engine)[0] or "is too short"
    if not (path := model.align(scores, utterance.words, params, engine)):
        return "is too short for its words"
    # An unadapted visual stream cannot check a transcript of a new face.
    min_score = get_min_transcript_score(utterance.av_input.duration)
    has_audio = recognizer.uses_audio and utterance.av_input.audio_mask.any()
    if has_audio and score_transcript(model, scores, utterance.words) < min_score:
        return "does not match its transcript"
    return path


def _iter_noisy_copies(
    aligned: Sequence[AlignedInput], snrs: Sequence[float]
) -> Iterator[AlignedInput]:
    """Add white noise at `snrs` in turn. Adapting on clean data alone loses noise robustness."""
    for index, ((av_input, pdf_ids), snr) in enumerate(zip(aligned, cycle(snrs))):
        unlabeled = replace(av_input, speech_range=None)  # word times come from the reference
        yield unlabeled.add_noise(NoiseCondition(WhiteNoise(), snr), "train", str(index)), pdf_ids


def _score_audio_streams(recognizer: Recognizer, av_input: AudioVisualInput) -> UtteranceScores:
    """Score the audio streams and mask the others. Without audio, score all streams."""
    streams, lexicon = recognizer.streams, recognizer.graph_compiler.lexicon
    if not any(
        s.uses_audio and s.pipeline.extractor.get_frame_mask(av_input).any() for s in streams
    ):
        return recognizer.compute_scores(av_input)
    zeros = np.zeros((av_input.frame_count, lexicon.pdf_count), np.float32)
    scores = [
        s.compute_scores(av_input, lexicon)
        if s.uses_audio
        else StreamScores(s, lexicon, zeros, zeros[:, 0])
        for s in streams
    ]
    return UtteranceScores(av_input, scores)


def _collect_data(
    stream: Stream, aligned: Sequence[AlignedInput], silence_pdf_ids: tuple[int, ...]
) -> AdaptationData | None:
    """Return None if `stream` has no unmasked speech frame."""
    rows = [
        (x, pdf_ids, mask)
        for x, pdf_ids in aligned
        if (mask := stream.pipeline.extractor.get_frame_mask(x)).any()
    ]
    if not rows:
        return None
    av_inputs, alignments, masks = zip(*rows, strict=True)
    data = AdaptationData(
        av_inputs, np.concatenate(alignments), np.concatenate(masks), silence_pdf_ids
    )
    return data if data.speech_frame_count >= 1 else None
