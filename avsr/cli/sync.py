import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from avsr.base import UserError
from avsr.cli import options
from avsr.cli.outputs import process_files
from avsr.recognition import Recognizer
from avsr.recognition.sync_report import SyncReport


@click.command()
@options.model
@options.files
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text")
@options.tracker
@options.face
def command(
    model: Path, files: tuple[Path, ...], output_format: str, tracker: str | None, face: int | None
) -> None:
    """Print the audio-video offset and the active speaker of each of FILES.

    The offset is in [-0.5, 0.5] s, and is positive if the audio lags the video. MODEL must use
    audio and video.
    """
    recognizer = Recognizer.load(model).with_tracker(tracker, face)
    if recognizer.sync_model is None:
        raise UserError(f"{model} has no synchrony model: give an audio-visual recognizer.")
    for _, report in process_files(partial(SyncReport.from_file, recognizer), files, "Comparing"):
        click.echo(json.dumps(asdict(report)) if output_format == "json" else str(report))
