import logging
from pathlib import Path

import click

from avsr.base import UserError
from avsr.cli import options
from avsr.cli.outputs import check_outputs, get_recording_ids, write_outputs
from avsr.corpus.text import read_keyed_lines
from avsr.corpus.transcript_files import read_sibling_transcript
from avsr.decoding import BeamOptions, create_engine
from avsr.recognition import Recognizer
from avsr.recognition.alignment import align_file
from avsr.recognition.input_loading import StreamSelection
from avsr.recognition.output_formats import FORMATS, format_json, format_textgrid

log = logging.getLogger(__name__)


@click.command()
@options.model
@options.files
@click.option(
    "--text", "text_path", type=options.INPUT_FILE, help="Lines of `ID words`, as in Kaldi."
)
@click.option(
    "--format", "output_format", type=click.Choice(sorted(FORMATS.keys() - {"text"})), default="ctm"
)
@options.out_dir
@options.streams
@options.tracker
@options.face
@options.engine
@options.add_beam_options
def command(
    model: Path,
    files: tuple[Path, ...],
    text_path: Path | None,
    output_format: str,
    out_dir: Path | None,
    streams: StreamSelection,
    tracker: str | None,
    face: int | None,
    engine: str,
    beam_options: BeamOptions,
) -> None:
    """Print the word times of FILES. The words of clip.mp4 are in clip.txt or --text.

    Each alignment has a score from 0 to 1. A file that does not match its words is skipped.
    """
    check_outputs(files, output_format, out_dir)
    recording_ids = get_recording_ids(files)
    lines = read_keyed_lines(text_path) if text_path else {}
    recognizer = Recognizer.load(model).with_tracker(tracker, face)
    decoder = create_engine(engine, beam_options=beam_options)
    transcriber = recognizer.create_transcriber(streams, decoder)

    def format_alignment(file: Path) -> str:
        name = recording_ids[file]
        if text_path and name not in lines:
            raise UserError(f"{text_path} has no line for {file}: add one that starts `{name}`.")
        alignment = align_file(transcriber, file, lines[name] if text_path else _read_text(file))
        if output_format == "json":
            return format_json(name, alignment.words, score=round(alignment.score, 3))
        log.info("%s: score %.2f", name, alignment.score)
        if output_format == "textgrid":
            return format_textgrid(name, alignment.words, alignment.duration)
        return FORMATS[output_format](name, alignment.words)

    write_outputs(files, output_format, out_dir, "Aligning", format_alignment)


def _read_text(file: Path) -> str:
    if (transcript := read_sibling_transcript(file)) is None:
        raise UserError(
            f"{file} has no transcript: write {file.stem}.txt beside it, or give --text."
        )
    return " ".join(transcript.words)
