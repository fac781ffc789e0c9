import glob
from pathlib import Path

import click

from avsr.base import check_output
from avsr.base.output_guard import derive_from, remove_output
from avsr.cli import options
from avsr.cli.outputs import check_outputs, get_recording_ids, write_outputs
from avsr.decoding import BeamOptions, create_engine
from avsr.recognition import Recognizer
from avsr.recognition.input_loading import StreamSelection
from avsr.recognition.output_formats import FORMATS
from avsr.recognition.transcript_formatter import TranscriptFormatter, write_lattices


@click.command()
@options.model
@options.files
@options.streams
@click.option("--format", "output_format", type=click.Choice(list(FORMATS)), default="text")
@options.out_dir
@options.tracker
@options.face
@click.option("--sync/--no-sync", default=True, help="Correct a clear audio-video offset.")
@click.option("--confidence", is_flag=True, help="Add word confidences, in ctm and json.")
@click.option("--nbest", type=click.IntRange(1, 1000), help="Print an n-best list of this size.")
@click.option("--lattice-dir", type=options.OUTPUT_DIRECTORY, help="Write HTK lattices.")
@options.engine
@options.add_beam_options
def command(
    model: Path,
    files: tuple[Path, ...],
    streams: StreamSelection,
    output_format: str,
    out_dir: Path | None,
    tracker: str | None,
    face: int | None,
    sync: bool,
    confidence: bool,
    nbest: int | None,
    lattice_dir: Path | None,
    engine: str,
    beam_options: BeamOptions,
) -> None:
    """Print the words in FILES, as recognized by MODEL (a recipe's EXP/final)."""
    check_outputs(files, output_format, out_dir)
    ids = get_recording_ids(files)
    if lattice_dir:
        _check_lattice_outputs(ids, lattice_dir)
    formatter = TranscriptFormatter(output_format, confidence, nbest)
    recognizer = Recognizer.load(model).with_tracker(tracker, face)
    lattices = bool(confidence or nbest or lattice_dir)
    decoder = create_engine(engine, beam_options=beam_options)
    transcriber = recognizer.create_transcriber(streams, decoder, sync, lattices)

    def transcribe_file(file: Path) -> str:
        transcript = transcriber(file)
        if lattice_dir:
            for pattern in _get_lattice_patterns(ids[file]):
                for stale in lattice_dir.glob(pattern):
                    remove_output(stale)
            write_lattices(lattice_dir, ids[file], transcript)
        result = formatter.format(ids[file], transcript)
        if out_dir and output_format == "text" and not nbest:
            return result.removeprefix(ids[file]).lstrip(" ")  # a transcript, as `align` reads it
        return result

    write_outputs(files, output_format, out_dir, "Transcribing", transcribe_file)


def _check_lattice_outputs(ids: dict[Path, str], directory: Path) -> None:
    for file, recording_id in ids.items():
        with derive_from(file):
            check_output(directory, _get_lattice_patterns(recording_id))


def _get_lattice_patterns(recording_id: str) -> list[str]:
    name = glob.escape(recording_id)  # a segment's lattice has its start time as a suffix
    return [f"{name}.slf", f"{name}_{'[0-9]' * 7}.slf"]
