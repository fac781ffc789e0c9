"""Forced alignment, and its storage on disk so that several models can share one alignment pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from avsr.base import (
    Executor,
    Ints,
    UserError,
    atomic_write,
    compute_fingerprint,
    split_into_chunks,
)
from avsr.corpus import Utterance
from avsr.decoding import Engine
from avsr.features import AudioVisualInput
from avsr.recognition import Recognizer, Stream

CUTS_PER_TASK = 50
# Returns a cut's (frames,) pdf ids, or None if alignment fails.
Aligner = Callable[[Utterance, AudioVisualInput], Ints | None]


def get_single_stream(recognizer: Recognizer) -> Stream:
    """Return the only stream of `recognizer`, or raise `UserError` if it has several."""
    if (count := len(recognizer.streams)) != 1:
        name = recognizer.info.system
        raise UserError(f"`{name}` has {count} streams: give a single-stream model.")
    return recognizer.streams[0]


def compute_forced_alignment(
    recognizer: Recognizer, engine: Engine, cut: Utterance, av_input: AudioVisualInput
) -> Ints | None:
    """Return the (frames,) pdf ids of `cut` under a single-stream `recognizer`, or None."""
    graph = recognizer.graph_compiler.compile_training_graph(cut.words)
    path = get_single_stream(recognizer).find_best_path(av_input, graph, engine)
    return None if path is None else path.pdf_ids


@dataclass(frozen=True)
class StoredAlignments:
    """An `Aligner` that loads the output of `write_alignments`."""

    directory: Path

    def __call__(self, cut: Utterance, av_input: AudioVisualInput) -> Ints | None:
        path = _get_path(self.directory, cut)
        return np.load(path) if path.exists() else None


def write_alignments(
    directory: Path, cuts: Sequence[Utterance], aligner: Aligner, executor: Executor
) -> None:
    chunks = split_into_chunks([cut for cut in cuts if not cut.load_error], CUTS_PER_TASK)
    with atomic_write(directory) as temporary_directory:
        temporary_directory.mkdir()
        list(executor.map(partial(_write_chunk, temporary_directory, aligner), chunks, "Aligning"))


def _write_chunk(directory: Path, aligner: Aligner, cuts: Sequence[Utterance]) -> None:
    for cut in cuts:
        if (pdf_ids := aligner(cut, AudioVisualInput.from_utterance(cut))) is not None:
            np.save(_get_path(directory, cut), pdf_ids)


def _get_path(directory: Path, cut: Utterance) -> Path:
    return directory / f"{compute_fingerprint(cut.id)[:20]}.npy"  # ids may be invalid file names
