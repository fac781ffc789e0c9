"""Two-pass decoding: unsupervised adaptation to each speaker's cuts, then decoding them."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from avsr.base import Executor, UserError
from avsr.corpus import Utterance
from avsr.decoding import Engine
from avsr.experiments.decode import decode_split
from avsr.experiments.results import Decoding
from avsr.features import AudioVisualInput
from avsr.media.noise import NoiseCondition, NoisePartition
from avsr.recognition import Recognizer
from avsr.recognition.batch_scoring import select_conditions
from avsr.training import AdaptationUtterance, SpeakerAdapter

log = logging.getLogger(__name__)


def decode_split_with_adaptation(
    adapter: SpeakerAdapter,
    recognizers: Sequence[Recognizer],
    split: str,
    cuts: Sequence[Utterance],
    conditions: Sequence[NoiseCondition],
    engine: Engine,
    executor: Executor,
    partition: NoisePartition = "test",
) -> Iterator[Decoding]:
    """Like `decode_split`, with `-adapted` appended to each system's name.

    Adaptation uses the same noisy audio as decoding, and no transcripts.
    """
    cuts_by_speaker = defaultdict(list)
    for cut in cuts:
        cuts_by_speaker[cut.speaker].append(cut)
    for recognizer in recognizers:
        info = replace(recognizer.info, system=f"{recognizer.info.system}-adapted")
        renamed = replace(
            recognizer, info=info, params_by_condition={}, decodes_as_transcriber=False
        )
        for condition in select_conditions(recognizer, conditions):
            task = partial(_decode_speaker, adapter, renamed, split, condition, partition, engine)
            title = f"Adapting {recognizer.info.system}, {condition.name}"
            yield _merge_decodings(list(executor.map(task, list(cuts_by_speaker.values()), title)))


def _decode_speaker(
    adapter: SpeakerAdapter,
    recognizer: Recognizer,
    split: str,
    condition: NoiseCondition,
    partition: NoisePartition,
    engine: Engine,
    cuts: Sequence[Utterance],
) -> Decoding:
    utterances = (
        AdaptationUtterance(
            AudioVisualInput.from_utterance(cut).add_noise(condition, partition), name=cut.id
        )
        for cut in cuts
        if not cut.load_error
    )
    try:
        recognizer = adapter.adapt(recognizer, utterances, engine)
    except UserError as error:
        log.warning("Decoding speaker %s without adaptation. %s", cuts[0].speaker, error)
    [decoding] = decode_split([recognizer], split, cuts, [condition], engine, Executor(), partition)
    return decoding


def _merge_decodings(decodings: Sequence[Decoding]) -> Decoding:
    """Merge decodings of disjoint cuts. The audio weight is averaged over cuts."""
    weights = [
        d.audio_weight for d in decodings if d.audio_weight is not None for _ in d.hypotheses
    ]
    return replace(
        decodings[0],
        hypotheses={key: words for d in decodings for key, words in d.hypotheses.items()},
        failures={key: reason for d in decodings for key, reason in d.failures.items()},
        audio_weight=float(np.mean(weights)) if weights else None,
    )
