"""Decoding a split with each recognizer, in each noise condition and with each type of weights."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from avsr.base import Executor, split_into_chunks
from avsr.corpus import Utterance
from avsr.decoding import Engine, NumbaEngine
from avsr.experiments.provenance import describe_streams
from avsr.experiments.results import NO_NOISE, Decoding
from avsr.media.noise import CLEAN, NoiseCondition, NoisePartition
from avsr.recognition import Recognizer
from avsr.recognition.batch_scoring import score_conditions, select_conditions
from avsr.recognition.normalization import normalize_input
from avsr.recognition.offsets import in_step
from avsr.recognition.rejection import Rejection, verify_utterance
from avsr.recognition.weights import DecodingParams, UtteranceScores
from avsr.training.tuning import FIXED_PARAMS_KEY

CUTS_PER_TASK = 3
NO_PATH_MESSAGE = "It is too short for any sentence of the grammar."
NO_STREAM_MESSAGE = "It lacks the audio or the face that this system needs."
RowKey = tuple[int, NoiseCondition, str]  # the recognizer's index, the condition, the weights' name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UtteranceResult:
    words: tuple[str, ...] = ()
    audio_weight: float = 0.0
    failure: str | None = None


def get_default_weights_name(recognizer: Recognizer) -> str:
    """Return the tables' name for the stream weights of `recognizer.params`."""
    return recognizer.params.weighting.registry_name if len(recognizer.streams) > 1 else ""


def get_params_by_weights_name(
    recognizer: Recognizer, condition: NoiseCondition, partition: NoisePartition
) -> dict[str, DecodingParams]:
    """Return the parameters to decode with.

    The dev `partition` is only used for model selection, so it omits oracle and fixed weights.
    """
    keys = {"oracle": condition.name, "fixed": FIXED_PARAMS_KEY} if partition != "dev" else {}
    tuned = recognizer.params_by_condition
    params = {name: tuned[key] for name, key in keys.items() if key in tuned}
    return params | {get_default_weights_name(recognizer): recognizer.params}


def decode_split(
    recognizers: Sequence[Recognizer],
    split: str,
    cuts: Sequence[Utterance],
    conditions: Sequence[NoiseCondition],
    engine: Engine,
    executor: Executor,
    partition: NoisePartition = "test",
) -> Iterator[Decoding]:
    """Yield one `Decoding`, labeled `split`, per recognizer, condition and type of weights.

    Noise is drawn from `partition`. A cut that cannot be decoded is recorded as a failure.
    """
    task = partial(_decode_cuts, recognizers, conditions, partition, engine)
    chunks = split_into_chunks([cut for cut in cuts if not cut.load_error], CUTS_PER_TASK)
    unreadable = {cut.id: UtteranceResult(failure=cut.load_error) for cut in cuts if cut.load_error}
    rows: dict[RowKey, dict[str, UtteranceResult]] = defaultdict(dict)
    for chunk_results in executor.map(task, chunks, f"Decoding {split}"):
        for row_key, cut_id, result in chunk_results:
            rows[row_key][cut_id] = result
    results = (item for row in (unreadable, *rows.values()) for item in row.items())
    for cut_id, failure in sorted({(key, r.failure) for key, r in results if r.failure}):
        log.warning("%s counts as deletions: %s", cut_id, failure)
    for index, recognizer in enumerate(recognizers):
        # A video-only system is decoded once, and its result is repeated for every condition.
        uses_audio = recognizer.uses_audio or recognizer.has_precomputed_audio
        if recognizer.has_precomputed_audio and any(c.noise for c in conditions):
            log.warning(
                "%s is decoded only on clean speech, because noise cannot be added to attached "
                "arrays. If they depend only on the video, set `source: video` in the `outside` "
                "extractor.",
                recognizer.info.system,
            )
        for condition in select_conditions(recognizer, conditions) if uses_audio else conditions:
            decoded_condition = condition if uses_audio else CLEAN
            for weights in get_params_by_weights_name(recognizer, decoded_condition, partition):
                row = rows[index, decoded_condition, weights] | unreadable
                yield _build_decoding(recognizer, split, condition, weights, row)


def _decode_cuts(
    recognizers: Sequence[Recognizer],
    conditions: Sequence[NoiseCondition],
    partition: NoisePartition,
    engine: Engine,
    cuts: Sequence[Utterance],
) -> list[tuple[RowKey, str, UtteranceResult]]:
    entries = []
    for cut in cuts:
        for scored in score_conditions(recognizers, cut, conditions, partition):
            recognizer = recognizers[scored.system_index]
            params = get_params_by_weights_name(recognizer, scored.condition, partition)
            results = _decode_scores(recognizer, scored.scores, list(params.values()), engine)
            for weights, result in zip(params, results, strict=True):
                entries.append(((scored.system_index, scored.condition, weights), cut.id, result))
    return entries


def _decode_scores(
    recognizer: Recognizer, scores: UtteranceScores, params: list[DecodingParams], engine: Engine
) -> list[UtteranceResult]:
    """Return one result for each of `params`."""
    if not scores.frame_mask.any():
        return [UtteranceResult(failure=NO_STREAM_MESSAGE)] * len(params)
    model = recognizer.acoustic_model
    if recognizer.decodes_as_transcriber:
        av_input = in_step(recognizer, scores.av_input, NumbaEngine())
        scores = scores if av_input is scores.av_input else model.compute_scores(av_input)
        scores = normalize_input(model, scores)
        verified = verify_utterance(model, scores, recognizer.params.max_mismatch)
        if isinstance(verified, Rejection):
            return [UtteranceResult(failure=f"It {verified}.")] * len(params)
        model = verified
    uses_audio = [stream.uses_audio for stream in recognizer.streams]
    return [
        UtteranceResult(failure=NO_PATH_MESSAGE)
        if hypothesis is None
        else UtteranceResult(hypothesis.words, float(hypothesis.weights.mean(axis=0) @ uses_audio))
        for hypothesis in model.decode(scores, params, engine)
    ]


def _build_decoding(
    recognizer: Recognizer,
    split: str,
    condition: NoiseCondition,
    weights: str,
    results: Mapping[str, UtteranceResult],
) -> Decoding:
    audio_weights = [result.audio_weight for result in results.values() if not result.failure]
    return Decoding(
        system=recognizer.info.system,
        training=recognizer.info.training,
        weights=weights,
        streams=describe_streams(recognizer),
        split=split,
        noise=condition.noise.name if condition.noise else NO_NOISE,
        snr=condition.snr,
        hypotheses={cut_id: r.words for cut_id, r in results.items() if not r.failure},
        audio_weight=float(np.mean(audio_weights)) if weights and audio_weights else None,
        failures={cut_id: r.failure for cut_id, r in results.items() if r.failure},
    )
