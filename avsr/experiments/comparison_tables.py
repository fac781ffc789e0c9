"""The results of `avsr compare`, as comparison.md and comparison.csv."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from avsr.base import UserError
from avsr.corpus import Utterance
from avsr.experiments.comparison_config import (
    ColumnConfig,
    ComparisonConfig,
    RowConfig,
    TableConfig,
)
from avsr.experiments.report_writer import GENERATED_DATA_WARNING, write_csv, write_markdown
from avsr.experiments.table_formats import Column, Table
from avsr.recognition import DecodingParams, FixedWeights
from avsr.scoring import WerScorer

CAPTIONS = {"wer": "Word error rate, %.", "accuracy": "Word accuracy, %: 100 minus the WER."}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CellResult:
    table: TableConfig
    row: RowConfig
    column: ColumnConfig
    params: DecodingParams
    scorer: WerScorer

    def compute_estimate(self, measure: str) -> list[float]:
        """Return the value of `measure`, and the bounds of its 95% confidence interval."""
        wer, (low, high) = self.scorer.wer, self.scorer.interval
        return [wer, low, high] if measure == "wer" else [100 - wer, 100 - high, 100 - low]

    def format_estimate(self, measure: str) -> str:
        template = "{:.1f} ({:.1f} to {:.1f})" if self.column.interval else "{:.1f}"
        return template.format(*self.compute_estimate(measure))

    @property
    def published(self) -> str:
        value = self.row.published.get(self.column.name)
        return "" if value is None else f"{value:.2f}"

    @property
    def weights(self) -> str:
        weighting = self.params.weighting
        values = weighting.values if isinstance(weighting, FixedWeights) else ()
        return " : ".join(f"{value:.2f}" for value in values) if len(values) > 1 else ""


def select_available_columns(
    config: ComparisonConfig, splits: Mapping[str, Sequence[Utterance]]
) -> dict[str, list[ColumnConfig]]:
    """Return each table's columns by its title, without those that match no cut."""
    requested = dict.fromkeys(c for table in config.tables for c in config.get_columns(table))
    missing = [c for c in requested if not c.select_cuts(splits.get(c.split, ()))]
    for column in missing:
        log.warning("The corpus has no cuts for the column `%s`, so it is omitted.", column.name)
    columns = {
        t.title: [c for c in config.get_columns(t) if c not in missing] for t in config.tables
    }
    if empty := [title for title in columns if not columns[title]]:
        raise UserError(f"Give `{empty[0]}` a column on one of the splits: {', '.join(splits)}.")
    return columns


def write_comparison_tables(
    output_directory: Path, cells: Sequence[CellResult], measure: str, is_generated: bool
) -> str:
    """Write comparison.csv and comparison.md, and return the Markdown."""
    header = ["table", "row", "column", "split", measure, "ci_low", "ci_high", "words"]
    header += ["published", "weights", "lm_scale", "penalty", "data"]
    rows = [
        [
            *(cell.table.title, cell.row.name, cell.column.name, cell.column.split),
            *(f"{value:.2f}" for value in cell.compute_estimate(measure)),
            *(sum(cell.scorer.reference_lengths), cell.published, cell.weights),
            *(cell.params.lm_scale, cell.params.word_insertion_penalty),
            "generated" if is_generated else "recorded",
        ]
        for cell in cells
    ]
    write_csv(output_directory / "comparison.csv", header, rows)
    groups = itertools.groupby(cells, lambda cell: cell.table.title)
    tables = [_build_table(list(table_cells), measure) for _, table_cells in groups]
    warning = GENERATED_DATA_WARNING if is_generated else ""
    return write_markdown(output_directory / "comparison.md", tables, warning)


def _build_table(cells: Sequence[CellResult], measure: str) -> Table:
    """Arrange the row-major `cells` of one table, omitting columns that would be empty."""
    rows = [list(row) for _, row in itertools.groupby(cells, lambda cell: cell.row.name)]
    by_column = {column[0].column.name: column for column in zip(*rows, strict=True)}
    columns = [
        (Column("Features", numeric=False), [row[0].row.name for row in rows]),
        *((Column(n), [c.format_estimate(measure) for c in cs]) for n, cs in by_column.items()),
        *((Column(n, "Published"), [c.published for c in cs]) for n, cs in by_column.items()),
        (Column("Weights"), [row[0].weights for row in rows]),
    ]
    header, texts = zip(*(column for column in columns if any(column[1])), strict=True)
    token_notes = dict.fromkeys(filter(None, (cell.scorer.token_note for cell in cells)))
    title = cells[0].table.title
    caption = " ".join([CAPTIONS[measure], *token_notes, cells[0].table.caption])
    return Table.from_rows("comparison", title, caption, header, zip(*texts, strict=True))
