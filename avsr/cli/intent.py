import json
from dataclasses import asdict
from pathlib import Path

import click

from avsr.cli import options
from avsr.cli.fit_command import create_fit_command
from avsr.cli.outputs import get_recording_ids, write_outputs
from avsr.tasks.intent.detector import MIN_LEVEL_DBFS, IntentDetector
from avsr.tasks.intent.head_pose import HeadPoseThresholds


@click.group(context_settings={"show_default": True})
def command() -> None:
    """Detect when a person who is near and facing the camera is speaking."""


command.add_command(create_fit_command(IntentDetector))


@command.command()
@click.argument("detector", type=options.INPUT_DIRECTORY)
@options.files
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text")
@click.option(
    "--smallest",
    "min_size",
    type=click.FloatRange(0, 1),
    default=HeadPoseThresholds.min_size,
    help="The minimum interocular distance, as a fraction of the frame's shorter side.",
)
@click.option(
    "--most-turn",
    "max_yaw",
    type=click.FloatRange(0),
    default=HeadPoseThresholds.max_yaw,
    help="The maximum yaw of the head, in degrees.",
)
@click.option(
    "--most-tilt",
    "max_roll",
    type=click.FloatRange(0),
    default=HeadPoseThresholds.max_roll,
    help="The maximum roll of the head, in degrees.",
)
@click.option(
    "--quietest",
    "min_level_dbfs",
    type=click.FloatRange(max=0),
    default=MIN_LEVEL_DBFS,
    help="The minimum audio level, in dBFS.",
)
@options.tracker
@click.option("--face", type=click.IntRange(1), help="From 1 at the left. By default, the largest.")
def find(
    detector: Path,
    files: tuple[Path, ...],
    output_format: str,
    min_level_dbfs: float,
    tracker: str | None,
    face: int | None,
    **thresholds: float,
) -> None:
    """Print the id, start, end and confidence of each speech segment in FILES."""
    model = IntentDetector.load(detector).with_tracker(tracker, face)
    ids = get_recording_ids(files)

    def format_segments(file: Path) -> str:
        segments = model.detect_in_file(file, HeadPoseThresholds(**thresholds), min_level_dbfs)
        if output_format == "json":
            return json.dumps({"file": ids[file], "segments": list(map(asdict, segments))}) + "\n"
        return "".join(
            f"{ids[file]} {s.start:.2f} {s.end:.2f} {s.confidence:.2f}\n" for s in segments
        )

    write_outputs(files, output_format, None, "Detecting", format_segments)
