from functools import partial
from pathlib import Path

import click

from avsr.cli import options
from avsr.cli.outputs import get_recording_ids, process_files
from avsr.recognition.input_loading import StreamSelection
from avsr.tasks.speakers.model import Speakers


@click.command()
@options.model
@options.files
@options.streams
@options.tracker
@options.face
@click.option("--top", type=click.IntRange(1), default=1, help="Speakers to print per file.")
def command(
    model: Path,
    files: tuple[Path, ...],
    streams: StreamSelection,
    tracker: str | None,
    face: int | None,
    top: int,
) -> None:
    """Print the best-matching enrolled speaker for each of FILES, a score, and accept or reject.

    `reject` means that the score is below the verification threshold, so the speaker may not be
    enrolled.
    """
    identify = partial(Speakers.load(model).with_tracker(tracker, face).identify, streams=streams)
    ids = get_recording_ids(files)
    for file, matches in process_files(identify, files, "Identifying"):
        for match in matches[:top]:
            click.echo(f"{ids[file]} {match}")
