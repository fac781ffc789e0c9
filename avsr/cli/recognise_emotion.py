from functools import partial
from pathlib import Path

import click

from avsr.cli import options
from avsr.cli.outputs import get_recording_ids, process_files
from avsr.recognition.input_loading import StreamSelection
from avsr.tasks.emotions.model import Emotions


@click.command()
@options.model
@options.files
@options.streams
@options.tracker
@options.face
@click.option("--top", type=click.IntRange(1), default=1, help="Emotions to print per file.")
def command(
    model: Path,
    files: tuple[Path, ...],
    streams: StreamSelection,
    tracker: str | None,
    face: int | None,
    top: int,
) -> None:
    """Print the most probable emotion and its posterior for each of FILES, of one sentence each."""
    classify = partial(Emotions.load(model).with_tracker(tracker, face).recognise, streams=streams)
    ids = get_recording_ids(files)
    for file, posteriors in process_files(classify, files, "Classifying"):
        for emotion in list(posteriors)[:top]:
            click.echo(f"{ids[file]} {emotion} {posteriors[emotion]:.2f}")
