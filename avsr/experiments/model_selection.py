"""Selecting the final system: the condition-independent one with the lowest mean WER on dev."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from avsr.base import UserError, write_text
from avsr.corpus import Utterance
from avsr.experiments.decode import get_default_weights_name
from avsr.experiments.results import SELECTION_FILE, Decoding
from avsr.recognition import Recognizer
from avsr.scoring import compute_error_rate, count_token_errors
from avsr.scoring.bootstrap import SIGNIFICANCE_LEVEL, compute_paired_p_value

MAX_CLEAN_LOSS = 1.0  # WER points


class DevErrors(NamedTuple):
    by_cut: list[int]  # summed over conditions
    mean_wer: float
    clean_wer: float


def count_dev_errors(
    recognizer: Recognizer, decodings: Sequence[Decoding], cuts: Sequence[Utterance]
) -> DevErrors:
    """Count the word errors of `recognizer`, with its default weights, in its `decodings`."""
    key = recognizer.info.system, recognizer.info.training, get_default_weights_name(recognizer)
    if not (decodings := [d for d in decodings if (d.system, d.training, d.weights) == key]):
        raise UserError(f"`{key[0]}` has not been decoded on dev: run `avsr decode` for it first.")
    errors = np.array(
        [[count_token_errors(c.words, d.hypotheses.get(c.id, ())) for c in cuts] for d in decodings]
    )
    clean_errors = errors[[decoding.snr is None for decoding in decodings]].sum()
    word_count = sum(len(cut.words) for cut in cuts)
    return DevErrors(
        errors.sum(axis=0).tolist(),
        compute_error_rate(errors.sum(), word_count * len(decodings)),
        compute_error_rate(clean_errors, word_count),
    )


def select_best(errors: Mapping[Recognizer, DevErrors]) -> Recognizer:
    """Return the recognizer with the lowest mean WER, among those that dev supports.

    An audio-visual recognizer must beat the best unimodal one significantly over all conditions,
    and be at most `MAX_CLEAN_LOSS` points worse on clean audio. A tie goes to more streams.
    """
    ranking = sorted(errors, key=lambda r: (round(errors[r].mean_wer, 6), -len(r.streams)))
    unimodal = [r for r in ranking if not (r.uses_audio and r.visual_extractors)]
    if not unimodal:
        return ranking[0]
    baseline = errors[unimodal[0]]
    for recognizer in ranking[: ranking.index(unimodal[0])]:
        p_value = compute_paired_p_value(errors[recognizer].by_cut, baseline.by_cut)
        clean_loss = errors[recognizer].clean_wer - baseline.clean_wer
        if p_value < SIGNIFICANCE_LEVEL and clean_loss <= MAX_CLEAN_LOSS:
            return recognizer
    return unimodal[0]


def save_best_recognizer(
    recognizers: Sequence[Recognizer],
    decodings: Sequence[Decoding],
    cuts: Sequence[Utterance],
    output_directory: Path,
    system_name: str,
) -> str:
    """Save the best of `recognizers` under `system_name`, and return a line that describes it.

    Ties are broken in favor of more streams. The saved model corrects audio-video offsets in
    `avsr decode`, so that it is evaluated as `avsr transcribe` runs it.
    """
    candidates = [recognizer for recognizer in recognizers if recognizer.info.training != "matched"]
    if not candidates:
        raise UserError("Every model has matched training: give one with clean or multi training.")
    if any(recognizer.has_precomputed_audio for recognizer in candidates):
        decodings = [d for d in decodings if d.snr is None]  # the condition that all have
    errors = {r: count_dev_errors(r, decodings, cuts) for r in candidates}
    best = select_best(errors)
    wer = errors[best].mean_wer
    info = replace(best.info, system=system_name)
    replace(best, info=info, params_by_condition={}, decodes_as_transcriber=True).save(
        output_directory
    )
    selection = {
        "system": best.info.system,
        "training": best.info.training,
        "weights": get_default_weights_name(best),
        "dev_wer": round(wer, 2),
    }
    write_text(output_directory / SELECTION_FILE, json.dumps(selection) + "\n")
    return f"{best.info.system}, {best.info.training} training: {wer:.2f}% mean WER on dev"
