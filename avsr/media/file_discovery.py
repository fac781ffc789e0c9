"""Recursive search for media files."""

import functools
import logging
import os
from collections.abc import Collection
from pathlib import Path

from avsr.base import UserError

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset(
    [".3gp", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg",
     ".mts", ".ogv", ".ts", ".vob", ".webm", ".wmv"]
)  # fmt: skip
AUDIO_SUFFIXES = frozenset(
    [".aac", ".aif", ".aiff", ".amr", ".au", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".sph",
     ".wav", ".wma"]
)  # fmt: skip


def find_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the sorted files under `directory` whose lowercased suffix is in `suffixes`.

    Hidden files and macOS metadata are skipped. Symbolic links are followed, but not into cycles.
    An unreadable subdirectory, or a broken link to one, is named in a warning.
    """
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory; check the path.")

    def handle_error(error: OSError) -> None:
        if Path(error.filename) == directory:
            raise UserError(f"Cannot read the directory {directory}: {error.strerror}.")
        _warn_skipped(Path(error.filename), error.strerror)

    paths: list[Path] = []
    visited: set[Path] = set()
    for parent, subdirectories, file_names in os.walk(
        directory, onerror=handle_error, followlinks=True
    ):
        if (resolved := Path(parent).resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories[:] = sorted(filter(_is_visible, subdirectories))
        paths += (Path(parent, name) for name in filter(_is_visible, file_names))
    for path in paths:
        # os.walk lists a link to an unmounted or inaccessible directory as a file.
        if not path.suffix and not os.access(path, os.F_OK):
            _warn_skipped(path, "the link's target is missing or inaccessible")
    return sorted(path for path in paths if path.suffix.lower() in suffixes)


@functools.cache  # warn once, although a corpus is searched once for each file type
def _warn_skipped(path: Path, reason: str | None) -> None:
    log.warning("Cannot read the directory %s, so its files are skipped: %s.", path, reason)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
