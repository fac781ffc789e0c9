"""Validated reading of text files, and atomic writes."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from avsr.base.errors import UserError
from avsr.base.output_guard import get_guard

MAX_FILE_BYTES = 500_000_000
MAX_LINE_LENGTH = 1_000_000


def read_text(path: Path) -> str:
    """Read a UTF-8 file with any line endings and an optional byte order mark."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB: check it, or split it.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if text is None or "\0" in text:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8.")
    for line_number, line in enumerate(text.split("\n") if len(text) > MAX_LINE_LENGTH else (), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise UserError(
                f"{path}:{line_number} has over {MAX_LINE_LENGTH:,} characters: split it."
            )
    return text


def read_numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Return (line number from 1, stripped line) for each non-blank line."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    return [(line_number, line) for line_number, line in enumerate(lines, start=1) if line]


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which replaces `path` if the block succeeds.

    The temporary path keeps the suffixes of `path`, for writers that infer the format from them.
    Within `guard_outputs`, only the command's own earlier output is replaced.
    """
    guard, target = get_guard(path), path.resolve() if path.is_dir() else path
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".partial-{os.getpid()}-{target.name}")
    try:
        _remove_path(temporary_path)  # from a killed process that had the same id
        yield temporary_path
        if guard and temporary_path.is_dir():
            guard.commit_tree(target, temporary_path)
        elif guard:
            guard.commit(path.parent, {path.name: temporary_path})
        else:
            if temporary_path.is_dir():
                _remove_path(path)
            temporary_path.replace(path)
    except OSError as error:
        if error.strerror and temporary_path.name in str(error.filename):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            _remove_path(temporary_path)


@contextmanager
def create_temporary_directory(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """Yield a directory that is deleted after the block, even if the process group gets SIGKILL."""
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as directory,
        # `read` returns when this process and its forks have exited, which closes the pipe.
        subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line; rm -rf -- "$0"', directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as cleanup_process,
    ):
        try:
            yield Path(directory)
        finally:
            cleanup_process.kill()


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Write `content` atomically."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
