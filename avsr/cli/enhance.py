from pathlib import Path

import click
import soundfile

from avsr.base import atomic_write
from avsr.cli import options
from avsr.cli.fit_command import create_fit_command
from avsr.cli.outputs import claim_output_paths, process_files
from avsr.media import SAMPLE_RATE
from avsr.recognition.input_loading import StreamSelection
from avsr.tasks.enhancement.enhancer import Enhancer


@click.group()
def command() -> None:
    """Suppress noise and interfering speech, using the speaker's lip motion."""


command.add_command(create_fit_command(Enhancer))


@command.command()
@click.argument("enhancer", type=options.INPUT_DIRECTORY)
@options.files
@click.option(
    "--out-dir", type=options.OUTPUT_DIRECTORY, required=True, help="The directory for STEM.wav."
)
@click.option(
    "--streams", type=click.Choice(["audio", "both"]), default="both", help="The modalities to use."
)
@options.tracker
@options.face
def apply(
    enhancer: Path,
    files: tuple[Path, ...],
    out_dir: Path,
    streams: StreamSelection,
    tracker: str | None,
    face: int | None,
) -> None:
    """Write the enhanced audio of each of FILES, and print the output paths."""
    output_paths = claim_output_paths(files, out_dir, ".wav")
    model = Enhancer.load(enhancer).with_tracker(tracker, face)

    def write_enhanced_audio(file: Path) -> Path:
        output_path = output_paths[file]
        samples = model.enhance_file(file, streams)
        with atomic_write(output_path) as temporary_path:
            soundfile.write(temporary_path, samples.clip(-1, 1, out=samples), SAMPLE_RATE)
        return output_path

    for _, output_path in process_files(write_enhanced_audio, files, "Enhancing"):
        click.echo(output_path)
