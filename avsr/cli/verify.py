from functools import partial
from pathlib import Path

import click

from avsr.cli import options
from avsr.cli.outputs import get_recording_ids, process_files
from avsr.recognition.input_loading import StreamSelection
from avsr.tasks.speakers.model import Speakers


@click.command()
@options.model
@click.argument("name")
@options.files
@options.streams
@options.tracker
@options.face
def command(
    model: Path,
    name: str,
    files: tuple[Path, ...],
    streams: StreamSelection,
    tracker: str | None,
    face: int | None,
) -> None:
    """Print a score for each of FILES, and whether the claim that NAME is speaking is accepted.

    The exit status is 0 only if every file is accepted.
    """
    speakers = Speakers.load(model).with_tracker(tracker, face)
    speakers.require_enrolled(name)
    verify, accepted_count = partial(speakers.verify, name, streams=streams), 0
    ids = get_recording_ids(files)
    for file, match in process_files(verify, files, "Verifying"):
        click.echo(f"{ids[file]} {match}")
        accepted_count += match.accepted
    if accepted_count < len(ids):
        raise SystemExit(1)
