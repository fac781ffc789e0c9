"""Processing a batch of files, with results on standard output or in a directory."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click
from threadpoolctl import threadpool_limits

from avsr.base import UserError, check_output, track_progress, write_text
from avsr.base.output_guard import derive_from
from avsr.recognition.output_formats import SINGLE_RECORDING_FORMATS, SUFFIXES

T = TypeVar("T")
log = logging.getLogger(__name__)


def get_recording_ids(files: Sequence[Path]) -> dict[Path, str]:
    """Return a distinct Kaldi id for each of `files`: its stem, with `_` for whitespace.

    Files with equal ids are told apart by their directories, as `ann-clip` and `bob-clip`, and in
    one directory by their suffixes, as `clip-mp4` and `clip-wav`.
    """
    groups: dict[str, list[Path]] = {}
    for file in dict.fromkeys(files):
        groups.setdefault(_sanitize_name(file.stem), []).append(file)
    ids = {group[0]: stem for stem, group in groups.items() if len(group) == 1}
    used_ids = set(ids.values())
    for stem, group in groups.items():
        for file, name in _qualify_names(stem, group).items() if len(group) > 1 else ():
            candidates = (f"{name}-{index}" for index in range(2, len(files) + 2))
            ids[file] = (
                next(c for c in candidates if c not in used_ids) if name in used_ids else name
            )
            used_ids.add(ids[file])
    return ids


def _qualify_names(stem: str, files: Sequence[Path]) -> dict[Path, str]:
    directories = {file: Path(os.path.normpath(file.absolute())).parent for file in files}
    root, counts = os.path.commonpath(list(directories.values())), Counter(directories.values())
    names = {}
    for file, directory in directories.items():
        suffix = [file.suffix[1:]] if counts[directory] > 1 and file.suffix else []
        names[file] = _sanitize_name("-".join([*directory.relative_to(root).parts, stem, *suffix]))
    return names


def _sanitize_name(name: str) -> str:
    return "".join("_" if c.isspace() or not c.isprintable() else c for c in name) or "_"


def claim_output_paths(files: Sequence[Path], out_dir: Path, suffix: str) -> dict[Path, Path]:
    """Return the path in `out_dir` of the result of each of `files`, after checking them all.

    A result is named by its file's stem, or by its id if that had to be made distinct.
    """
    paths = {}
    for file, recording_id in get_recording_ids(files).items():
        name = file.stem if recording_id == _sanitize_name(file.stem) else recording_id
        paths[file] = out_dir / f"{name}{suffix}"
        with derive_from(file):
            check_output(paths[file], ())
    return paths


def check_outputs(files: Sequence[Path], output_format: str, out_dir: Path | None) -> None:
    """Reject, before a model is loaded, what `write_outputs` cannot write."""
    if out_dir:
        claim_output_paths(files, out_dir, SUFFIXES[output_format])
    elif output_format in SINGLE_RECORDING_FORMATS and len(files) > 1:
        raise UserError(f"One {output_format} document holds one recording: add --out-dir DIR.")


def process_files(
    process_fn: Callable[[Path], T], files: Sequence[Path], title: str
) -> Iterator[tuple[Path, T]]:
    """Yield each distinct file with its result, and log failures. Exit with 1 if all fail."""
    threadpool_limits(1)
    files, failure_count = list(dict.fromkeys(files)), 0
    for file in track_progress(files, title, len(files)):
        try:
            with derive_from(file):
                result = process_fn(file)
        except UserError as error:
            log.warning("avsr: %s", error)
            failure_count += 1
        else:
            yield file, result
    if failure_count == len(files):
        raise SystemExit(1)


def write_outputs(
    files: Sequence[Path],
    output_format: str,
    out_dir: Path | None,
    title: str,
    format_fn: Callable[[Path], str],
) -> None:
    """Print `format_fn` of each of `files`, or write it to a file in `out_dir`."""
    paths = claim_output_paths(files, out_dir, SUFFIXES[output_format]) if out_dir else {}
    for file, result in process_files(format_fn, files, title):
        if paths:
            with derive_from(file):
                write_text(paths[file], result)
        else:
            click.echo(result, nl=False)
