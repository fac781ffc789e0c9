"""Scoring of Kaldi `text` files and sclite `trn` files."""

import logging
from collections.abc import Iterable
from pathlib import Path

from avsr.base import UserError, format_list, read_numbered_lines
from avsr.corpus.text import Words, parse_keyed_lines, read_keyed_lines
from avsr.scoring import trn
from avsr.scoring.normalization import score_transcripts
from avsr.scoring.wer import WerScorer

log = logging.getLogger(__name__)


def score_files(reference: Path, hypothesis: Path, normalize: bool = True) -> WerScorer:
    """Score two transcript files, and log the ids that are in only one of them."""
    references, is_trn = _read_file(reference)
    hypotheses = read_transcript_file(hypothesis)
    if is_trn:
        references = {
            key: trn.select_alternatives(words, hypotheses.get(key, ()), normalize)
            for key, words in references.items()
        }
    scorer = (score_transcripts if normalize else WerScorer)(references, hypotheses)
    missing_ids, unexpected_ids = scorer.missing_ids, scorer.unexpected_ids
    if not scorer.references:
        raise UserError(f"{reference} is empty: give one `id words...` line for each utterance.")
    if unexpected_ids and len(unexpected_ids) == len(scorer.hypotheses):
        raise UserError(
            f"{hypothesis} and {reference} share no id ({unexpected_ids[0]} versus "
            f"{missing_ids[0]}): start each line with the utterance's id and a space, or end "
            "it with `(id)`."
        )
    if missing_ids:
        log.warning("Not in %s, so counted as deletions: %s", hypothesis, format_list(missing_ids))
    if unexpected_ids:
        log.warning("Not in %s, so not scored: %s", reference, format_list(unexpected_ids))
    if not any(scorer.reference_lengths):
        log.warning("%s has no words, so each insertion counts as 100%%.", reference)
    return scorer


def read_speakers(path: Path, ids: Iterable[str]) -> dict[str, str]:
    """Read an `utt2spk` file, which must have a speaker for each of `ids`."""
    speakers = read_keyed_lines(path)
    if missing_ids := sorted(key for key in ids if not speakers.get(key)):
        raise UserError(
            f"{path} has no speaker for {format_list(missing_ids)}: add `id speaker` lines."
        )
    return speakers


def read_transcript_file(path: Path) -> dict[str, Words]:
    """Map each id in a Kaldi `text` file or a `trn` file to its words as written."""
    return _read_file(path)[0]


def _read_file(path: Path) -> tuple[dict[str, Words], bool]:
    """Return the transcripts in `path`, and whether it is a `trn` file."""
    lines = read_numbered_lines(path)
    is_trn = trn.is_trn(path, lines)
    texts = parse_keyed_lines(path, trn.convert_to_kaldi(path, lines) if is_trn else lines)
    return {key: tuple(text.split()) for key, text in texts.items()}, is_trn
