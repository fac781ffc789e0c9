"""A table, and its Markdown, CSV and LaTeX forms. Each format escapes user-supplied text."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

_NUMBER_PATTERN = re.compile(r"[-+]?\d+(\.\d+)?")
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # `[` and `*` would be parsed as arguments of a preceding line break
    "*": "{*}",
}


@dataclass(frozen=True)
class Cell:
    text: str = ""
    bold: bool = False
    css_class: str = ""  # HTML only: "heat", "better" or "worse"
    intensity: float = 1.0  # HTML only: of the "heat" background, in [0, 1]
    tooltip: str = ""  # HTML only


@dataclass(frozen=True)
class Column:
    label: str
    group: str = ""  # a heading that spans adjacent columns
    numeric: bool = True

    def __str__(self) -> str:
        return f"{self.group} {self.label}".strip()


@dataclass(frozen=True)
class Table:
    name: str  # the stem of its exported files
    title: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]

    @classmethod
    def from_rows(
        cls,
        name: str,
        title: str,
        caption: str,
        header: Iterable[str | Column],
        rows: Iterable[Iterable[str | Cell]],
        text_column_count: int = 1,
    ) -> "Table":
        """Wrap plain strings. The first `text_column_count` labels become left-aligned columns."""
        columns = [
            Column(label, numeric=index >= text_column_count) if isinstance(label, str) else label
            for index, label in enumerate(header)
        ]
        cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        return cls(name, title, caption, columns, cells)

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """Each spanning heading and its column count; empty if no column has a group."""
        runs = itertools.groupby(column.group for column in self.columns)
        groups = [(group, len(list(members))) for group, members in runs]
        return groups if any(group for group, _ in groups) else []

    def render(self, warning: str = "") -> dict[str, bytes]:
        """Return the file contents by suffix, each marked with `warning`."""
        formatters = {".md": format_markdown, ".csv": format_csv, ".tex": format_latex}
        return {suffix: function(self, warning).encode() for suffix, function in formatters.items()}


def escape_markdown(text: object) -> str:
    return re.sub(r"[\\`*\[\]<>|$&~]|\b_|_\b", r"\\\g<0>", " ".join(str(text).split()))


def format_markdown_grid(table: Table) -> str:
    """Format the header and rows, padded so that the columns also align in a terminal."""
    header = [escape_markdown(column) for column in table.columns]
    body = [[_format_cell(cell, escape_markdown, "**%s**") for cell in row] for row in table.rows]
    widths = [max(3, *map(len, texts)) for texts in zip(header, *body, strict=True)]
    layout = list(zip(table.columns, widths, strict=True))
    rule = ["-" * (width - 1) + (":" if column.numeric else "-") for column, width in layout]
    line = " | ".join(f"{{:{'>' if column.numeric else '<'}{width}}}" for column, width in layout)
    return "".join(f"| {line.format(*texts)} |\n" for texts in (header, rule, *body))


def format_markdown(table: Table, warning: str = "") -> str:
    banner = f"> **{warning}**\n\n" if warning else ""
    heading = f"**{escape_markdown(table.title)}.** {escape_markdown(table.caption)}"
    return f"{banner}{heading}\n\n{format_markdown_grid(table)}"


def format_csv(table: Table, warning: str = "") -> str:
    header = [*map(str, table.columns), *(["warning"] if warning else [])]
    rows = ([*(cell.text for cell in row), *([warning] if warning else [])] for row in table.rows)
    return format_csv_rows([header, *rows])


def format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """Format `rows` as CSV, escaping each cell that a spreadsheet would run as a formula."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)
    return buffer.getvalue()


def _escape_formula(value: object) -> str:
    text = str(value)
    has_operator = text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if has_operator and not _NUMBER_PATTERN.fullmatch(text) else text


def format_latex(table: Table, warning: str = "") -> str:
    """Format a `table` environment for the booktabs package."""
    groups = [
        rf"\multicolumn{{{column_count}}}{{c}}{{{_escape_latex(group)}}}"
        for group, column_count in table.column_groups
    ]
    labels = [_escape_latex(column.label) for column in table.columns]
    body = [[_format_cell(c, _escape_latex, r"\textbf{%s}") for c in row] for row in table.rows]
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(f'{warning} {table.title}. {table.caption}')}}}",
        rf"\begin{{tabular}}{{{''.join('r' if c.numeric else 'l' for c in table.columns)}}}",
        r"\toprule",
        *(" & ".join(row) + r" \\" for row in (groups, labels) if row),
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in body),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(character, character) for character in " ".join(text.split()))


def _format_cell(cell: Cell, escape: Callable[[str], str], bold_template: str) -> str:
    return bold_template % escape(cell.text) if cell.bold and cell.text else escape(cell.text)
