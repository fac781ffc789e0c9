import logging
from collections.abc import Sequence
from pathlib import Path

import click

from avsr.base import UserError, read_numbered_lines
from avsr.corpus import Utterance
from avsr.corpus.manifests import SUFFIX, find_manifests, read_cuts
from avsr.corpus.validation import detect_modalities, validate_corpus

log = logging.getLogger(__name__)

COLUMNS = ("split", "cuts", "speakers", "words", "minutes", "audio", "video", "unreadable")


@click.command()
@click.argument("data_dir", type=Path)
@click.option(
    "--speaker-independent", is_flag=True, help="Reject a test speaker who is in train or dev."
)
@click.option("--words", type=Path, help="A word list or lexicon: each line starts with a word.")
@click.option(
    "--streams", is_flag=True, help="Only print train's modalities: audio, video or both."
)
def command(data_dir: Path, speaker_independent: bool, words: Path | None, streams: bool) -> None:
    """Check the manifests in DATA_DIR, and print the size of each split."""
    corpus = {split: read_cuts(path) for split, path in find_manifests(data_dir).items()}
    if not corpus:
        raise UserError(f"{data_dir} has no {SUFFIX} manifests; prepare the corpus first.")
    if streams:
        click.echo(detect_modalities(corpus.get("train", [])))
        return
    vocabulary = {line.split()[0] for _, line in read_numbered_lines(words)} if words else None
    rows = [(split, *_compute_sizes(cuts)) for split, cuts in corpus.items()]
    for name, *cells in [COLUMNS, *rows]:
        click.echo(f"{name:<8}" + "".join(f"{cell:>11}" for cell in cells))
    report = validate_corpus(corpus, speaker_independent, vocabulary)
    for warning in report.warnings:
        log.warning("%s", warning)
    if report.errors:
        raise UserError("\n".join(f"{data_dir}: {error}" for error in report.errors))


def _compute_sizes(cuts: Sequence[Utterance]) -> tuple[float, ...]:
    return (
        len(cuts),
        len({cut.speaker for cut in cuts}),
        sum(len(cut.words) for cut in cuts),
        round(sum(cut.duration for cut in cuts) / 60, 1),
        sum(cut.audio is not None for cut in cuts),
        sum(cut.video is not None for cut in cuts),
        sum(cut.load_error is not None for cut in cuts),
    )
