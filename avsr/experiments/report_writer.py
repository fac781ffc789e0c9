"""The writer of every report: `avsr report`, `avsr compare`, and the speaker and emotion tasks."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from avsr.base import write_bytes, write_text
from avsr.experiments.table_formats import Table, format_csv_rows, format_markdown

if TYPE_CHECKING:  # a report without plots does not import matplotlib
    from avsr.experiments.plots import Plot

GENERATED_DATA_WARNING = (
    "GENERATED DATA: these results show that the recipe runs, and are no measure of accuracy."
)


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    write_text(path, format_csv_rows([header, *rows]))


def write_markdown(path: Path, blocks: Iterable[Table | str], warning: str = "") -> str:
    """Write tables and newline-terminated Markdown strings as one document, and return it."""
    text = "\n".join(b if isinstance(b, str) else format_markdown(b, warning) for b in blocks)
    write_text(path, text)
    return text


def export_block(
    block: "Table | Plot", directory: Path, suffixes: Collection[str] = (), warning: str = ""
) -> dict[str, bytes]:
    """Write `block` to `directory` as NAME.SUFFIX, and return the file contents by suffix.

    With no `suffixes`, every format is written: .md, .csv and .tex, or .png and .pdf.
    """
    contents = block.render(warning)
    for suffix in suffixes or contents:
        write_bytes(directory / f"{sanitize_file_name(block.name)}{suffix}", contents[suffix])
    return contents


def sanitize_file_name(name: object) -> str:
    """Replace the characters that are unsafe in a shell, a URL or a file system."""
    return re.sub(r"[^\w.-]+", "_", str(name)).strip("._")
