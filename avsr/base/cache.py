"""Caching of steps: a step is skipped only if its output was built from the same inputs."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from avsr import __version__
from avsr.base.config import Attachment, serialize
from avsr.base.files import write_text
from avsr.base.output_guard import check_output
from avsr.base.unrecorded_outputs import get_stamp_path

log = logging.getLogger(__name__)


def compute_fingerprint(*values: Any) -> str:
    """Return the SHA-256 of plain data, dataclasses and arrays. Paths are hashed as strings."""
    attachments: dict[str, Attachment] = {}
    digest = hashlib.sha256(json.dumps(serialize(values, attachments)).encode())
    for item in attachments.values():
        digest.update(bytes(item) if isinstance(item, Path) else item.tobytes())
    return digest.hexdigest()


def get_file_signatures(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Return (path, size, mtime in ns) of each existing file: a cheap proxy for its content."""
    stats = ((path, path.stat()) for path in paths if path.exists())
    return [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats]


class CacheMarker:
    """A hidden file beside `output` with the fingerprint of the `inputs` that produced it.

    `run_cached` shows the protocol, and is sufficient for most steps.
    """

    def __init__(self, output: Path, *inputs: Any) -> None:
        self._output = output
        self._path = get_stamp_path(output)
        self._digest = compute_fingerprint(__version__, *inputs)

    def is_up_to_date(self, quiet: bool = False) -> bool:
        """Return whether the step can be skipped. If not, check `output` and delete the marker."""
        if self._output.exists() and self._path.exists() and self._path.read_text() == self._digest:
            log.log(logging.DEBUG if quiet else logging.INFO, "%s is up to date.", self._output)
            return True
        check_output(self._output)
        self._path.unlink(missing_ok=True)
        return False

    def write(self) -> None:
        write_text(self._path, self._digest)


def run_cached(output: Path, inputs: Any, write: Callable[[], object], quiet: bool = False) -> None:
    """Call `write` to create `output`, unless it is up to date with respect to `inputs`."""
    marker = CacheMarker(output, inputs)
    if not marker.is_up_to_date(quiet):
        write()
        marker.write()
