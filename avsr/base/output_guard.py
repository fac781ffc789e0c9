"""The rule for every write: a command replaces or deletes only what it wrote for that same output.

Within `guard_outputs`, `atomic_write` and the functions built on it enforce the rule and record
what they write. `check_output` applies it in advance, so that a command refuses before any work.
Hidden files are exempt, and so are the tasks of an `Executor`, which write only cache files that
are named by a fingerprint.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path

from avsr.base.errors import UserError
from avsr.base.output_ledger import LEDGER_FILE, OutputLedger, OutputRecord, compute_digest

# The files of a stored object, such as a model.
MODEL_FILES = ("description.json", "arrays.npz", "file[0-9]", "file[0-9][0-9]")
_INPUT_DIRECTORY_FILES = (*MODEL_FILES, "*.jsonl.gz")


@dataclass(frozen=True)
class OutputGuard:
    command: str
    outputs: Mapping[Path, Sequence[str]]  # by resolved path, the patterns for `check_output`
    input_ids: frozenset[tuple[int, int]]
    is_updated: bool = False
    sources: Sequence[Path] = ()
    ledgers: dict[Path, OutputLedger] = field(default_factory=dict)

    def is_guarded(self, path: Path) -> bool:
        path = _resolve_output(path)
        return any(
            not any(part.startswith(".") for part in path.relative_to(root).parts)
            for root in self.outputs
            if path.is_relative_to(root)
        )

    def get_ledger(self, directory: Path) -> OutputLedger:
        if (directory := directory.resolve()) not in self.ledgers:
            self.ledgers[directory] = OutputLedger(directory)
        return self.ledgers[directory]

    def find_conflict(self, directory: Path, name: str) -> str | None:
        """Return why the file `name` of the ledger of `directory` cannot be replaced, or None."""
        path = directory / name
        if path.is_symlink():
            return "is a symbolic link"
        if not path.exists():
            return None
        if _get_file_id(path) in self.input_ids:
            return f"is an input of `{self.command}`"
        if not path.is_file() or not (records := self.get_ledger(directory).get_records(name)):
            return f"was not written by `{self.command}`"
        if not (records := _select_current_records(records, path)):
            return "was modified after avsr wrote it"
        keys = {self.command, *self._compute_keys(path)}
        if not self.is_updated and not any(keys.intersection(record.keys) for record in records):
            if (command := records[-1].command) == self.command:
                return "is the result of other inputs, or a copy of another output"
            return f"is an output of `{command}`" if command else "is another command's output"
        return None if os.access(path, os.W_OK) else "is read-only"

    def check_file(self, directory: Path, name: str) -> None:
        if conflict := self.find_conflict(directory, name):
            raise UserError(
                f"{directory / name} {conflict}, so it is not replaced: "
                "move it, or choose another output."
            )

    def commit(self, directory: Path, staged: Mapping[str, Path]) -> None:
        """Check, record and move each temporary file of `staged` to its name in `directory`."""
        ledger = self.get_ledger(directory)
        digests = {name: compute_digest(path) for name, path in staged.items()}
        with ledger.lock():
            records = []
            for name, digest in digests.items():
                self.check_file(directory, name)
                record = OutputRecord(
                    name, digest, self.command, self._compute_keys(directory / name)
                )
                if self.is_updated and (directory / name).exists():  # the owner does not change
                    current = _select_current_records(ledger.get_records(name), directory / name)
                    record = current[-1]._replace(digest=digest)
                records.append(record)
            ledger.append(records)
            for name, path in staged.items():
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                path.replace(directory / name)

    def commit_tree(self, directory: Path, staged_directory: Path) -> None:
        """Replace this command's files under `directory` with those of `staged_directory`."""
        directory.mkdir(exist_ok=True)
        staged = {name: staged_directory / name for name in _list_tree(staged_directory)}
        self.commit(directory, staged)
        for name in _list_tree(directory):
            if name not in staged and not self.find_conflict(directory, name):
                (directory / name).unlink()
                for parent in Path(name).parents[:-1]:
                    with suppress(OSError):  # it is not empty
                        (directory / parent).rmdir()

    def check_tree(self, directory: Path) -> None:
        """Reject a `directory` that has only files of others, or a modified output."""
        if directory.exists() and not directory.is_dir():
            self.check_file(directory.parent, directory.name)
        ledger, names = self.get_ledger(directory), _list_tree(directory)
        recorded_names = [name for name in names if ledger.get_records(name)]
        if names and not recorded_names and not (directory / LEDGER_FILE).exists():
            raise UserError(
                f"{directory} has files that avsr did not write, such as {names[0]}: "
                "move them, or choose another output."
            )
        for name in recorded_names:
            self.check_file(directory, name)

    def _compute_keys(self, path: Path) -> list[str]:
        """Identify the output `path` by the command, its sources and, for a model, its name."""
        directory = path.parent.resolve()
        model_name = directory.name if any(fnmatch(path.name, p) for p in MODEL_FILES) else ""
        # The relative path still matches after the sources and the outputs are moved together.
        sources = [
            name
            for source in map(Path.resolve, self.sources)
            for name in (str(source), os.path.relpath(source, directory))
        ]
        return [
            hashlib.sha256(os.fsencode(f"{self.command}\0{model_name}\0{source}")).hexdigest()[:12]
            for source in sources or [""]
        ]


_active_guard: ContextVar[OutputGuard | None] = ContextVar("active_guard", default=None)


@contextmanager
def guard_outputs(
    command: str,
    outputs: Mapping[Path, Sequence[str]],
    inputs: Iterable[Path] = (),
    is_updated: bool = False,
) -> Iterator[None]:
    """Enforce the rule for the files and directories that are the keys of `outputs`.

    A directory's value lists the files that the command writes in it: see `check_output`. `inputs`
    are never replaced, nor are the models and manifests in those that are directories. A command
    with `is_updated` may replace any command's output.
    """
    paths = [
        file
        for path in inputs
        for file in (_match_files(path, _INPUT_DIRECTORY_FILES) if path.is_dir() else [path])
    ]
    input_ids = frozenset(_get_file_id(path) for path in paths if path.exists())
    if outer_guard := _active_guard.get():
        input_ids |= outer_guard.input_ids
    roots = {_resolve_output(path): patterns for path, patterns in outputs.items()}
    with activate_guard(OutputGuard(command, roots, input_ids, is_updated)):
        yield


@contextmanager
def activate_guard(guard: OutputGuard | None) -> Iterator[None]:
    token = _active_guard.set(guard)
    try:
        yield
    finally:
        _active_guard.reset(token)


@contextmanager
def derive_from(*sources: Path) -> Iterator[None]:
    """Let the block's outputs replace only earlier results of one of the files `sources`."""
    guard = _active_guard.get()
    with activate_guard(guard and replace(guard, sources=sources)):
        yield


def get_guard(path: Path) -> OutputGuard | None:
    """Return the active guard if it applies to `path`."""
    guard = _active_guard.get()
    return guard if guard and guard.is_guarded(path) else None


def check_output(path: Path, patterns: Sequence[str] | None = None) -> None:
    """Raise `UserError` if writing the output `path` would violate the rule, or cannot succeed.

    `patterns` are globs of the files to be written if `path` is a directory. One that ends in "/"
    is a directory that is replaced as a whole. The default is the patterns that `path` was
    declared with, or else those of a model.
    """
    if not (guard := get_guard(path)):
        return
    if patterns is None:
        patterns = guard.outputs.get(_resolve_output(path), MODEL_FILES)
    ancestor = next(p for p in (path, *path.absolute().parents) if p.is_dir())
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise UserError(f"Cannot write {path}: {ancestor} is read-only. Choose another output.")
    for pattern in patterns:
        if pattern.endswith("/"):
            guard.check_tree(path / pattern)
    file_patterns = [pattern for pattern in patterns if not pattern.endswith("/")]
    files = _match_files(path, file_patterns) if path.is_dir() else [path]
    for file in files:
        guard.check_file(file.parent, file.name)
    for file in files:  # a step deletes the stamp by which an unrecorded output is recognized
        if file.exists():
            guard.get_ledger(file.parent).append()


def remove_output(path: Path) -> None:
    """Delete the stale file `path`, unless the rule protects it."""
    guard = get_guard(path)
    if not (guard and guard.find_conflict(path.parent, path.name)):
        path.unlink(missing_ok=True)


def _resolve_output(path: Path) -> Path:
    """Follow a symbolic link to a directory, but not one to a file."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _get_file_id(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino


def _match_files(directory: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(directory.glob(pattern))]


def _list_tree(directory: Path) -> list[str]:
    """Return the relative paths of the files under `directory`, except hidden ones."""
    return sorted(
        Path(parent, name).relative_to(directory).as_posix()
        for parent, _, names in os.walk(directory)
        for name in names
        if not name.startswith(".")
    )


def _select_current_records(records: Sequence[OutputRecord], path: Path) -> list[OutputRecord]:
    digest = compute_digest(path)
    return [record for record in records if record.digest == digest]
