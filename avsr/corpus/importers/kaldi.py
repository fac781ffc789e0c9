"""Import of Kaldi data directories, with an optional `video.scp` beside `wav.scp`."""

import logging
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from avsr.base import UserError, write_bytes
from avsr.corpus.entry import UNKNOWN_SPEAKER, Entry, Splits, resolve_path, sanitize_id
from avsr.corpus.labels import parse_time
from avsr.corpus.splits import find_split_name, parse_split_name
from avsr.corpus.text import read_keyed_lines, read_transcripts
from avsr.media.rng import hash_to_seed

log = logging.getLogger(__name__)

_SCP_FILES = ("video.scp", "wav.scp")
_ARCHIVE_PATTERN = re.compile(r"(.+):(\d+)")


class _Segment(NamedTuple):
    recording_id: str
    start: float = 0.0
    end: float | None = None
    channels: tuple[int, ...] | None = None


class _Location(NamedTuple):
    path: Path
    archive_offset: int | None = None


def is_data_directory(directory: Path) -> bool:
    return any((directory / name).is_file() for name in _SCP_FILES)


def read_data_directories(directories: Sequence[Path], pipe_directory: Path | None) -> Splits:
    """Read each of `directories` into the split that its name contains.

    Beside `test`, a directory such as `test_noisy` is a split of its own. An utterance that repeats
    an earlier one, as those of `train_1k` do, is omitted.
    """
    exact_splits = {parse_split_name(directory.name) for directory in directories}
    splits: Splits = defaultdict(list)
    entries_by_id: dict[str, Entry] = {}
    for directory in sorted(directories, key=lambda path: _rank_directory(path.name)):
        split = find_split_name(directory.name)
        is_exact = parse_split_name(directory.name) is not None
        is_extra = not is_exact and split in exact_splits
        if split is None:
            log.warning("%s is skipped, because its name has no train, dev or test.", directory)
            continue
        try:
            entries = read_data_directory(directory, pipe_directory)
        except UserError as error:
            if not is_extra:
                raise
            log.warning("%s %s is skipped.", error, directory)
            continue
        if not is_exact:
            split = sanitize_id(directory.name) if is_extra and split != "train" else split
            entries = _deduplicate_entries(entries, entries_by_id, directory.name)
            log.info("%s: %d new utterances for %s", directory, len(entries), split)
        entries_by_id |= {entry.id: entry for entry in entries}
        if entries:
            splits[split] += entries
    return dict(splits)


def _rank_directory(name: str) -> tuple[bool, bool]:
    """Order exact split names first, then held-out sets, which `train_all` may include."""
    return parse_split_name(name) is None, find_split_name(name) == "train"


def _deduplicate_entries(entries: list[Entry], known: dict[str, Entry], suffix: str) -> list[Entry]:
    """Omit the `entries` that are `known`, and append `suffix` to other ids that are in use."""
    return [
        replace(entry, id=sanitize_id(entry.id, suffix)) if entry.id in known else entry
        for entry in entries
        if known.get(entry.id) != entry
    ]


def read_data_directory(directory: Path, pipe_directory: Path | None = None) -> list[Entry]:
    """Create an entry for each line of `text`.

    A `command |` value is run only if `pipe_directory` is given, and its output is saved there.
    """
    transcripts = read_transcripts(directory / "text")
    speakers = _read_optional_table(directory / "utt2spk", transcripts)
    lines = _read_optional_table(directory / "segments", transcripts)
    segments = {key: _parse_segment(directory / "segments", key, lines[key]) for key in lines}
    videos, audios = (_read_scp(directory / name, pipe_directory) for name in _SCP_FILES)
    scp_path = directory / ("wav.scp" if audios else "video.scp")
    entries = []
    for key, words in transcripts.items():
        name, start, end, channels = segments.get(key, _Segment(key))
        video, audio = videos.get(name), audios.get(name)
        # An unlisted recording gets a nonexistent path that names it; its words become deletions.
        recording = video or audio or _Location(Path(f"{scp_path}:{name}"))
        entries.append(
            Entry(
                id=sanitize_id(key),
                speaker=sanitize_id(speakers.get(key, UNKNOWN_SPEAKER)),
                words=words,
                recording=recording.path,
                audio=audio.path if video and audio else None,
                start=start,
                end=end,
                channels=channels,
                archive_offset=audio.archive_offset if audio else None,
            )
        )
    return entries


def _read_optional_table(path: Path, keys: Iterable[str]) -> dict[str, str]:
    """Return the value of each of `keys`, or an empty mapping if the file does not exist."""
    if not path.exists():
        return {}
    values = read_keyed_lines(path)
    if missing_key := next((key for key in keys if not values.get(key)), None):
        raise UserError(f"{path} has no value for {missing_key}, which is in `text`; add its line.")
    return {key: values[key] for key in keys}


def _parse_segment(path: Path, key: str, line: str) -> _Segment:
    """Parse `recording start end [channel]`. An end of -1 means the end of the recording."""
    with suppress(ValueError):
        recording_id, start_text, end_text, *channel_fields = line.split()
        start, end = parse_time(start_text), None if float(end_text) == -1 else parse_time(end_text)
        channels = tuple(map(int, channel_fields))
        if (end is None or start < end) and len(channels) <= 1 and min(channels, default=0) >= 0:
            return _Segment(recording_id, start, end, channels or None)
    raise UserError(
        f"{path}: cannot parse {key}'s {line!r}; expected `id recording start end`, "
        "and optionally a channel index from 0."
    )


def _read_scp(scp_path: Path, pipe_directory: Path | None) -> dict[str, _Location]:
    locations = {}
    for key, value in (read_keyed_lines(scp_path) if scp_path.exists() else {}).items():
        if not value.endswith("|"):
            locations[key] = _resolve_location(value, scp_path.parent)
        elif pipe_directory is None:
            raise UserError(
                f"{scp_path} gives {key} as a command; to run the commands in it, "
                "add --allow-pipes true."
            )
        else:
            path = pipe_directory / f"{sanitize_id(key)}-{hash_to_seed(value):016x}"
            _save_command_output(value[:-1], path)
            locations[key] = _Location(path)
    return locations


def _resolve_location(value: str, directory: Path) -> _Location:
    """Resolve `file`, or `archive:offset`."""
    path = resolve_path(value, directory)
    if (match := _ARCHIVE_PATTERN.fullmatch(value)) and not path.is_file():
        return _Location(resolve_path(match[1], directory), int(match[2]))
    return _Location(path)


def _save_command_output(command: str, path: Path) -> None:
    """Write the stdout of a shell `command` to `path`, or delete `path` if the command fails."""
    result = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        log.warning("`%s` failed with status %d. %s", command.strip(), result.returncode, reason)
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_bytes() != result.stdout:  # a new mtime invalidates caches
        write_bytes(path, result.stdout)
