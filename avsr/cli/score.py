from pathlib import Path

import click

from avsr.cli.path_types import OutputPath
from avsr.scoring.kaldi_text import read_speakers, score_files
from avsr.scoring.wer_details import format_per_speaker, format_summary, write_details

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("ref", type=FILE)
@click.argument("hyp", type=FILE)
@click.option("--utt2spk", type=FILE, help="`id speaker` lines, for each speaker's WER.")
@click.option(
    "--details",
    type=OutputPath("wer", "per_utt", "ops", "per_spk"),
    help="Write alignments, confusions and speakers' counts to this directory.",
)
@click.option(
    "--no-normalise",
    "--no-normalize",
    "no_normalize",
    is_flag=True,
    help="Keep case and punctuation, as Kaldi does.",
)
def command(
    ref: Path, hyp: Path, utt2spk: Path | None, details: Path | None, no_normalize: bool
) -> None:
    """Print the word error rate of HYP against REF, in Kaldi's text format or sclite's trn."""
    scorer = score_files(ref, hyp, normalize=not no_normalize)
    speakers = read_speakers(utt2spk, scorer.references) if utt2spk else None
    click.echo(format_summary(scorer), nl=False)
    if speakers:
        click.echo(f"\n{format_per_speaker(scorer, speakers)}", nl=False)
    if details:
        write_details(details, scorer, speakers)
