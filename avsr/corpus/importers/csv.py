"""Import of a CSV or TSV table with one row per utterance, as spreadsheets export it."""

import csv
import io
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from avsr.base import UserError, format_list, prefix_errors, read_text
from avsr.corpus.entry import UNKNOWN_SPEAKER, UNSPLIT, Entry, Splits, sanitize_id
from avsr.corpus.importers.columns import (
    is_header,
    normalize_header,
    parse_header,
    parse_ticks_per_second,
)
from avsr.corpus.labels import parse_time
from avsr.corpus.splits import find_split_name

log = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv", ".txt")

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 20
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")
_TIME_COLUMNS = ("start", "end", "duration")
_OPTIONAL_COLUMNS = ("speaker", "split", "start", "end")

Row = dict[str, str]


@dataclass(frozen=True)
class _Header:
    line_number: int
    delimiter: str
    cells: list[str]
    columns: dict[str, int]  # the index in `cells` of each column that is used
    ticks_per_second: dict[str, int]  # for each time column


def read_table(path: Path) -> Splits:
    """Read the table `path`. File names are relative to it, and unused columns are logged."""
    splits = defaultdict(list)
    line_numbers: dict[str, int] = {}
    # A speaker with two spellings could end up in both train and test.
    spellings: dict[str, str] = {}
    lines = io.StringIO(read_text(path)).readlines()
    header = _find_header(path, lines)
    _log_unused_columns(path, header)
    for line_number, row in _iter_rows(path, lines, header):
        with prefix_errors(f"{path}:{line_number}"):
            entry = _parse_entry(row, path.parent, header)
            if (first_line := line_numbers.setdefault(entry.id, line_number)) != line_number:
                raise UserError(f"{entry.id} is already on line {first_line}; remove one.")
            speaker_key = unicodedata.normalize("NFKC", entry.speaker).casefold().strip("._")
            if (spelling := spellings.setdefault(speaker_key, entry.speaker)) != entry.speaker:
                raise UserError(
                    f"the speaker {entry.speaker} is {spelling} above; use one spelling."
                )
            if (split := find_split_name(row["split"]) if "split" in row else UNSPLIT) is None:
                raise UserError(
                    f"the split {row['split']!r} is not known; use train, dev or test, "
                    f"or rename the column {header.cells[header.columns['split']]!r}."
                )
            splits[split].append(entry)
    if not splits:
        raise UserError(f"{path} has no rows under its header; add a row for each utterance.")
    return dict(splits)


def _find_header(path: Path, lines: list[str]) -> _Header:
    for line_number, line in enumerate(lines[:_MAX_HEADER_LINE], start=1):
        for delimiter in _DELIMITERS:
            reader = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            if is_header(cells := [cell.strip() for cell in next(reader, [])]):
                with prefix_errors(f"{path}:{line_number}"):
                    columns = parse_header(cells)
                    rates = {
                        name: parse_ticks_per_second(cells[columns[name]])
                        for name in _TIME_COLUMNS
                        if name in columns
                    }
                return _Header(line_number, delimiter, cells, columns, rates)
    raise UserError(f"{path} has no header row with the columns `file` and `text`; add one.")


def _log_unused_columns(path: Path, header: _Header) -> None:
    used_indexes = header.columns.values()
    if names := [repr(c) for i, c in enumerate(header.cells) if c and i not in used_indexes]:
        missing = [name for name in _OPTIONAL_COLUMNS if name not in header.columns]
        hint = f" If one is the {' or '.join(missing)}, give it that header." if missing else ""
        log.warning("%s: these columns are not used: %s.%s", path, format_list(names), hint)


def _iter_rows(path: Path, lines: list[str], header: _Header) -> Iterator[tuple[int, Row]]:
    """Yield (first line number, cells by column) for each data row after `header`."""
    reader = csv.reader(
        lines[header.line_number :], delimiter=header.delimiter, skipinitialspace=True, strict=True
    )
    line_number, header_keys = header.line_number + 1, normalize_header(header.cells)
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells[len(header.cells) :]):
                raise csv.Error("more cells than the header has")
            if any(cells) and normalize_header(cells) != header_keys:
                cells += [""] * len(header.cells)
                yield line_number, {name: cells[index] for name, index in header.columns.items()}
            line_number = header.line_number + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}:{line_number}: cannot parse the row ({error}); put a cell that contains "
            f'{header.delimiter!r} or a quote in "quotes", and double the quotes inside it.'
        ) from None


def _parse_entry(row: Row, directory: Path, header: _Header) -> Entry:
    if not (file_name := row.get("file") or row.get("audio")):
        raise UserError("the row has no file; add one, or remove the row.")
    if row.get("speaker") == "":
        raise UserError("the row has no speaker; add one, or remove the row.")
    start, end, duration = (_parse_time_cell(row, column, header) for column in _TIME_COLUMNS)
    if duration is not None:
        end = round((start or 0.0) + duration, 8)
    if end is not None and end <= (start or 0):
        raise UserError(f"the end {end} is not after the start {start or 0}; correct the times.")
    stem = re.sub(r"\.\w+$", "", file_name).strip("./\\")
    default_id = stem if start is None else f"{stem}_{round(start * 1000):08d}"
    audio_name = row.get("file") and row.get("audio")
    return Entry(
        id=sanitize_id(row.get("id") or default_id),
        speaker=sanitize_id(row.get("speaker", UNKNOWN_SPEAKER)),
        words=tuple(row["text"].split()),
        recording=directory / file_name.replace("\\", "/"),
        audio=directory / audio_name.replace("\\", "/") if audio_name else None,
        start=start or 0.0,
        end=end,
    )


def _parse_time_cell(row: Row, column: str, header: _Header) -> float | None:
    cell = row.get(column, "")
    # In locales with a decimal comma, spreadsheets separate cells with semicolons.
    if header.delimiter != ";" and _THOUSANDS_PATTERN.fullmatch(cell):
        raise UserError(
            f"the comma in the {column} {cell} is ambiguous; use a point, or remove it."
        )
    try:
        return parse_time(cell.replace(",", "."), header.ticks_per_second[column]) if cell else None
    except ValueError:
        raise UserError(
            f"cannot parse the {column} {cell!r}; expected seconds, such as 75.5 or 1:15.5."
        ) from None
