from pathlib import Path

import click

from avsr.base import Executor
from avsr.cli import options
from avsr.cli.outputs import claim_output_paths, process_files
from avsr.corpus import read_cuts
from avsr.recognition import Recognizer
from avsr.tasks.talking_head.animation import animate_speech, animate_text
from avsr.tasks.talking_head.model import (
    MAX_CUTS,
    TalkingHead,
    fit_talking_head,
    sample_speaker_cuts,
)


@click.group()
def command() -> None:
    """Animate a talking head from a recording or from text."""


@command.command()
@options.out
@options.model
@options.cuts
@click.option("--speaker", help="The speaker to model. [default: the one with the most cuts]")
@click.option(
    "--most-cuts",
    "max_cuts",
    type=click.IntRange(1),
    default=MAX_CUTS,
    show_default=True,
    help="The maximum number of cuts to train on.",
)
@options.add_executor_options
def fit(
    out: Path, model: Path, cuts: Path, speaker: str | None, max_cuts: int, executor: Executor
) -> None:
    """Estimate a speaker's mouth shape for each HMM state of MODEL, and save the head in OUT."""
    speaker_cuts = sample_speaker_cuts(read_cuts(cuts), speaker, max_cuts)
    fit_talking_head(Recognizer.load(model), speaker_cuts, executor).save(out)


@command.command()
@click.argument("head", type=options.INPUT_DIRECTORY)
@options.files
@click.option(
    "--out-dir", type=options.OUTPUT_DIRECTORY, required=True, help="The directory for STEM.mp4."
)
def speech(head: Path, files: tuple[Path, ...], out_dir: Path) -> None:
    """Animate HEAD from the audio of each of FILES, and print the paths of the videos."""
    output_paths = claim_output_paths(files, out_dir, ".mp4")
    talking_head = TalkingHead.load(head)

    def animate_file(file: Path) -> Path:
        output_path = output_paths[file]
        animate_speech(talking_head, file, output_path)
        return output_path

    for _, output_path in process_files(animate_file, files, "Animating"):
        click.echo(output_path)


@command.command()
@click.argument("head", type=options.INPUT_DIRECTORY)
@click.argument("words", nargs=-1, required=True)
@click.option("--out", type=options.OUTPUT_FILE, required=True, help="The MP4 file to write.")
@click.option("--voice", default="en", show_default=True, help="A voice of espeak-ng.")
@click.option("--silent", is_flag=True, help="Write no audio, and use the model's state durations.")
def text(head: Path, words: tuple[str, ...], out: Path, voice: str, silent: bool) -> None:
    """Write a video of HEAD speaking WORDS."""
    animate_text(TalkingHead.load(head), " ".join(words), out, None if silent else voice)
