from functools import partial
from pathlib import Path

import click

from avsr.base import UserError
from avsr.cli import options
from avsr.cli.outputs import process_files
from avsr.recognition.input_loading import StreamSelection
from avsr.tasks.speakers.model import Speakers


@click.command()
@options.model
@click.argument("name")
@options.files
@options.streams
@options.tracker
@options.face
@click.option("--replace", is_flag=True, help="Replace an earlier enrollment of NAME.")
def command(
    model: Path,
    name: str,
    files: tuple[Path, ...],
    streams: StreamSelection,
    tracker: str | None,
    face: int | None,
    replace: bool,
) -> None:
    """Enroll the speaker NAME, from FILES, in the speaker model MODEL."""
    speakers = Speakers.load(model)
    if name.split() != [name]:
        raise UserError(f"NAME must be one word, such as ada_lovelace, got {name!r}.")
    if name in speakers.speaker_stats and not replace:
        raise UserError(f"{name} is already in {model}: choose another name, or add --replace.")
    # The tracker override applies to FILES only, and is not saved.
    enroll = partial(speakers.with_tracker(tracker, face).compute_enrollment_stats, streams=streams)
    file_stats = [stats for _, stats in process_files(enroll, files, "Enrolling")]
    speakers.with_speaker(name, file_stats).save(model)
    click.echo(f"Enrolled {name} from {len(file_stats)} of {len(files)} files.")
