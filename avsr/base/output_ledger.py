"""The ledger of a directory: which of its files avsr wrote, with what content, for which output."""

import fcntl
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from avsr.base.unrecorded_outputs import find_unrecorded_outputs, is_modified

LEDGER_FILE = ".avsr-outputs"


class OutputRecord(NamedTuple):
    name: str  # relative to the ledger's directory
    digest: str  # of the content, so that the record stays valid in a moved or copied directory
    command: str
    keys: list[str]  # two writes are for the same output if they share a key


class OutputLedger:
    """An append-only file of JSON lines, one for each version of each file.

    A record is appended before its file is renamed into place, so that a killed process leaves
    no unrecorded file. A directory without a ledger is searched for the outputs of avsr 0.2.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._path = directory / LEDGER_FILE
        self._records: dict[str, list[OutputRecord]] = defaultdict(list)
        self._offset = 0
        self._unsaved: list[OutputRecord] = []
        self._read_new_records()
        if not self._offset:
            for path, commands in find_unrecorded_outputs(directory):
                name = path.relative_to(directory).as_posix()
                digest = "" if is_modified(path, commands) else compute_digest(path)
                self._unsaved.append(OutputRecord(name, digest, "", commands))
                self._records[name].append(self._unsaved[-1])

    def get_records(self, name: str) -> list[OutputRecord]:
        """Return the records of the file `name`, including those of concurrent processes."""
        self._read_new_records()
        return self._records[name]

    def append(self, records: Iterable[OutputRecord] = ()) -> None:
        """Store `records`, and those of the outputs that were found without a ledger."""
        pending = [*self._unsaved, *(r for r in records if r not in self._records[r.name])]
        if pending:
            # The leading newline ends a line that a full disk truncated.
            with self._path.open("ab", buffering=0) as file:
                file.write("".join(f"\n{json.dumps(r)}" for r in pending).encode() + b"\n")
            self._unsaved = []

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other processes, so that a check and a rename are one operation."""
        descriptor = os.open(self.directory, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network file systems cannot lock a directory
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _read_new_records(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb") as file:
            file.seek(self._offset)
            lines, newline, _ = file.read().rpartition(b"\n")
            self._offset += len(lines) + len(newline)
            for line in lines.split(b"\n"):
                with suppress(ValueError, TypeError):
                    record = OutputRecord(*json.loads(line))
                    self._records[record.name].append(record)


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
