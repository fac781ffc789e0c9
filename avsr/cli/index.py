import logging
from pathlib import Path

import click

from avsr.base import UserError
from avsr.cli import options
from avsr.cli.outputs import process_files
from avsr.decoding import BeamOptions, create_engine
from avsr.media import AUDIO_SUFFIXES, VIDEO_SUFFIXES, find_files
from avsr.recognition import Recognizer
from avsr.recognition.input_loading import StreamSelection
from avsr.tasks.keyword_search.index import KeywordIndex, LatticeArcs

log = logging.getLogger(__name__)


@click.command()
@options.out
@options.model
@options.files
@click.option("--one-best", is_flag=True, help="Index the one-best transcripts, not lattices.")
@options.streams
@options.tracker
@options.face
@options.engine
@options.add_beam_options
def command(
    out: Path,
    model: Path,
    files: tuple[Path, ...],
    one_best: bool,
    streams: StreamSelection,
    tracker: str | None,
    face: int | None,
    engine: str,
    beam_options: BeamOptions,
) -> None:
    """Decode FILES, which may be directories, and store the lattices in OUT for `avsr search`."""
    recognizer = Recognizer.load(model).with_tracker(tracker, face)
    decoder = create_engine(engine, beam_options=beam_options)
    transcriber = recognizer.create_transcriber(streams, decoder, lattices=not one_best)
    lexicon = recognizer.graph_compiler.lexicon
    recordings = list(dict.fromkeys(file for path in files for file in _find_recordings(path)))
    lattices = {
        str(file.absolute()): LatticeArcs.from_transcript(transcript, lexicon.word_ids)
        for file, transcript in process_files(transcriber, recordings, "Indexing")
    }
    KeywordIndex.from_lattices(lexicon.words, lattices).save(out)
    log.info("Indexed %d of %d recordings in %s.", len(lattices), len(recordings), out)


def _find_recordings(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (recordings := find_files(path, AUDIO_SUFFIXES | VIDEO_SUFFIXES)):
        raise UserError(f"{path} contains no video or audio files.")
    return recordings
