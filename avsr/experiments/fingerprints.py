"""Fingerprints of the content of cuts and files, which depend on no path or modification time."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from avsr.base import compute_fingerprint
from avsr.corpus import Utterance

FINGERPRINT_LENGTH = 16
# A larger video is sampled: an edit shifts or changes the compressed data that follows it.
VIDEO_BLOCK_SIZE, VIDEO_BLOCK_COUNT = 2**16, 64


def compute_short_fingerprint(*values: object) -> str:
    return compute_fingerprint(*values)[:FINGERPRINT_LENGTH]


def compute_cut_fingerprints(cuts: Iterable[Utterance]) -> dict[str, str]:
    """Return the fingerprints of the `references`, `audio` and `video` of `cuts`.

    A modality is omitted if one of its files cannot be read, as when the corpus is not mounted.
    Feature arrays are excluded, because they belong to a system and not to the test set.
    """
    cuts = sorted(cuts, key=lambda cut: cut.id)
    references = [(c.id, c.words, float(c.start), float(c.duration), c.word_times) for c in cuts]
    fingerprints = {
        "references": compute_short_fingerprint(references),
        "audio": _hash_files([cut.audio for cut in cuts], _hash_content),
        "video": _hash_files([cut.video for cut in cuts], _hash_sampled_content),
    }
    return {name: value for name, value in fingerprints.items() if value}


def compute_file_fingerprint(path: Path) -> str | None:
    """Return the fingerprint of the bytes of `path`, or None if it cannot be read."""
    return _hash_files([path], _hash_content)


def _hash_files(paths: Sequence[Path | None], hash_file: Callable[[Path], str]) -> str | None:
    hash_once = functools.cache(hash_file)  # many cuts can share one recording
    try:
        return compute_short_fingerprint([path and hash_once(path) for path in paths])
    except OSError:
        return None


def _hash_content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_sampled_content(path: Path) -> str:
    """Hash the size of `path`, and evenly spaced blocks from its first to its last byte."""
    size = path.stat().st_size
    if size <= VIDEO_BLOCK_SIZE * VIDEO_BLOCK_COUNT:
        return _hash_content(path)
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for index in range(VIDEO_BLOCK_COUNT):
            file.seek(index * (size - VIDEO_BLOCK_SIZE) // (VIDEO_BLOCK_COUNT - 1))
            digest.update(file.read(VIDEO_BLOCK_SIZE))
    return digest.hexdigest()
