import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from avsr.base import UserError, read_config, track_progress
from avsr.base.output_guard import MODEL_FILES
from avsr.cli import options
from avsr.cli.outputs import get_recording_ids
from avsr.cli.path_types import OutputPath
from avsr.corpus.text import Words, read_keyed_lines
from avsr.decoding import create_engine
from avsr.graph import Lexicon
from avsr.recognition import Recognizer, Transcriber
from avsr.recognition.alignment import tokenize_transcript
from avsr.training import AdaptationUtterance, SpeakerAdapter

log = logging.getLogger(__name__)


@click.command()
@options.model
@options.files
@click.option(
    "--out",
    type=OutputPath(*MODEL_FILES, sources="files"),
    required=True,
    help="The adapted model's directory.",
)
@click.option("--text", type=options.INPUT_FILE, help="Transcripts, as lines of `ID words`.")
@click.option("--config", type=options.INPUT_FILE, help="Adaptation methods, in YAML.")
@options.tracker
@options.face
@options.engine
def command(
    model: Path,
    files: tuple[Path, ...],
    out: Path,
    text: Path | None,
    config: Path | None,
    tracker: str | None,
    face: int | None,
    engine: str,
) -> None:
    """Adapt MODEL to the single speaker in FILES. Transcripts are optional."""
    adapter = read_config(SpeakerAdapter, config) if config else SpeakerAdapter()
    recognizer, decoder = Recognizer.load(model), create_engine(engine)
    transcripts = _read_transcripts(text, files, recognizer.acoustic_model.lexicon) if text else {}
    threadpool_limits(1)
    transcriber = recognizer.with_tracker(tracker, face).create_transcriber(engine=decoder)
    adapter.adapt(recognizer, _iter_utterances(transcriber, files, transcripts), decoder).save(out)
    log.info("Wrote %s.", out)


def _iter_utterances(
    transcriber: Transcriber, files: Sequence[Path], transcripts: dict[Path, Words]
) -> Iterator[AdaptationUtterance]:
    for file in track_progress(files, "Reading", len(files)):
        try:
            yield AdaptationUtterance(
                transcriber.load_input(file), transcripts.get(file), str(file)
            )
        except UserError as error:
            log.warning("avsr: %s", error)


def _read_transcripts(text: Path, files: Sequence[Path], lexicon: Lexicon) -> dict[Path, Words]:
    lines, ids = read_keyed_lines(text), get_recording_ids(files)
    if not lines.keys() & ids.values():
        raise UserError(
            f"{text} names none of the files: start a line with an id, as `{min(ids.values())}`."
        )
    if missing := sorted(ids.values() - lines.keys()):
        log.warning("Not in %s, so recognized instead: %s", text, " ".join(missing))
    return {
        file: tokenize_transcript(lines[name], lexicon, file)
        for file, name in ids.items()
        if name in lines
    }
