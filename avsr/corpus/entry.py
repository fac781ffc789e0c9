"""The description of one utterance in a source corpus, before its media files are opened."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    """All times are seconds from the start of the recording."""

    id: str
    speaker: str
    words: tuple[str, ...]
    recording: Path  # video, audio, or both
    audio: Path | None = None  # replaces the audio stream of `recording`; same timeline
    start: float = 0.0
    end: float | None = None  # None means the end of the recording
    word_times: tuple[tuple[float, float], ...] | None = None
    landmarks: Path | None = None  # a file of facial landmarks, used instead of the video
    channels: tuple[int, ...] | None = None  # indexes of the audio channels; None means all
    archive_offset: int | None = None  # in bytes, if the audio is a WAV file in a Kaldi archive


Splits = dict[str, list[Entry]]
UNSPLIT = ""  # the key of the entries that the corpus assigns to no split
UNKNOWN_SPEAKER = "unknown"


def resolve_path(name: str, directory: Path) -> Path:
    """Resolve the file `name` from a Kaldi or Lhotse manifest in `directory`.

    Those tools write paths relative to the recipe's directory, which is the working directory or
    an ancestor of the manifest.
    """
    candidates = [base / name for base in (Path.cwd(), directory, *directory.absolute().parents)]
    return next(filter(os.path.isfile, candidates), candidates[0])


def sanitize_id(*names: str) -> str:
    """Join `names` into one token that is valid as a Kaldi id and as a file name, in any script."""
    text = unicodedata.normalize("NFC", "_".join(names))
    characters = (c if unicodedata.category(c)[0] in "LMN" or c in "_-." else "_" for c in text)
    return re.sub(r"^[-.]|^$", "_", "".join(characters))
