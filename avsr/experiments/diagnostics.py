"""Per-stream alignments and weights of one cut, which the report plots."""

from collections.abc import Sequence

import numpy as np

from avsr.base import UserError
from avsr.corpus import Utterance
from avsr.decoding import Engine
from avsr.experiments.results import UtteranceDiagnostics
from avsr.features import AudioVisualInput
from avsr.media.noise import NoiseCondition, NoisePartition
from avsr.recognition import DecodingParams, FixedWeights, Recognizer


def compute_diagnostics(
    recognizer: Recognizer,
    cut: Utterance,
    condition: NoiseCondition,
    partition: NoisePartition,
    engine: Engine,
) -> UtteranceDiagnostics:
    """Force-align `cut` with each stream alone, and compute the per-frame stream weights."""
    model, names = recognizer.acoustic_model, [stream.name for stream in recognizer.streams]
    scores = model.compute_scores(
        AudioVisualInput.from_utterance(cut).add_noise(condition, partition)
    )
    unknown_words, alignments = model.lexicon.find_unknown_words(cut.words), {}
    for name, one_hot in zip(names, np.eye(len(names)).tolist(), strict=True):
        params = DecodingParams(FixedWeights(tuple(one_hot)))
        path = None if unknown_words else model.align(scores, cut.words, params, engine)
        timed_words = path.get_timed_words() if path else []
        alignments[name] = tuple((word.word, word.start, word.end) for word in timed_words)
    weights = recognizer.params.weighting.compute_weights(scores).T.round(3).tolist()
    weights_by_stream = dict(zip(names, map(tuple, weights), strict=True))
    label = f"{condition.noise.name} {condition.snr:g} dB" if condition.noise else condition.name
    return UtteranceDiagnostics(cut.id, label, cut.words, alignments, weights_by_stream)


def select_cut(cuts: Sequence[Utterance], cut_id: str | None) -> Utterance:
    """Return the readable cut with `cut_id`, or the first readable cut if `cut_id` is None."""
    for cut in cuts:
        if not cut.load_error and cut_id in (None, cut.id):
            return cut
    suffix = f" with the id `{cut_id}`: check --cut" if cut_id else ""
    raise UserError(f"The manifest has no readable cut{suffix}.")
