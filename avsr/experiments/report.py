"""Writing an experiment's results.csv, RESULTS.md, report.html and report/ directory."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import jinja2

from avsr import __version__
from avsr.base import atomic_write, track_progress, write_text
from avsr.experiments.plots import Plot
from avsr.experiments.report_headline import compute_key_metrics, describe_speakers
from avsr.experiments.report_sections import build_sections
from avsr.experiments.report_tracks import TrackThumbnail
from avsr.experiments.report_writer import (
    GENERATED_DATA_WARNING,
    export_block,
    sanitize_file_name,
    write_csv,
)
from avsr.experiments.split_results import Experiment, ReportConfig, read_experiment
from avsr.experiments.staleness import PINNED_FINGERPRINTS_PATH
from avsr.experiments.table_formats import (
    Table,
    escape_markdown,
    format_markdown,
    format_markdown_grid,
)
from avsr.experiments.tables import build_result_rows, build_summary_table
from avsr.scoring.wer_details import write_details

EXPORT_DIRECTORY = "report"
MAX_DISPLAYED_ROWS = 100  # per table; the exported files have every row


def write_report(directory: Path, config: ReportConfig) -> str:
    """Write every output of the experiment in `directory`; return the summary table's Markdown."""
    experiment = read_experiment(directory, config)
    warning = GENERATED_DATA_WARNING if experiment.is_generated else ""
    sections, main_split = build_sections(experiment), experiment.splits[0]
    blocks = [b for s in sections for b in (*s.blocks, *s.collapsed) if isinstance(b, Table | Plot)]
    with atomic_write(directory / EXPORT_DIRECTORY) as export_directory:
        exports = {
            block.name: export_block(block, export_directory, warning=warning)
            for block in track_progress(blocks, "Writing the report", len(blocks))
        }
        _write_wer_details(export_directory / "wer_details", experiment)
        if pinned := experiment.decodings.pinned_fingerprints:
            write_text(export_directory / PINNED_FINGERPRINTS_PATH.name, json.dumps(pinned) + "\n")
        if warning:
            write_text(export_directory / "wer_details" / "GENERATED", f"{warning}\n")
    header, *rows = build_result_rows(experiment)
    write_csv(directory / "results.csv", map(str, header), rows)
    notes = list(filter(None, [describe_speakers(experiment), main_split.token_note]))
    context = {
        "name": directory.resolve().name,
        "warning": warning,
        "split": main_split.name,
        "key_metrics": compute_key_metrics(experiment),
        "notes": [*notes, *experiment.decodings.omissions],
        "sections": sections,
        "exports": exports,
        "version": __version__,
    }
    environment = _create_template_environment()
    for name in ("RESULTS.md", "report.html"):
        write_text(directory / name, environment.get_template(f"{name}.jinja").render(context))
    return format_markdown(build_summary_table(main_split, " ".join(notes)), warning)


def _write_wer_details(directory: Path, experiment: Experiment) -> None:
    all_details = experiment.config.all_details
    for split in experiment.splits:
        if all_details or not split.is_dev or len(experiment.splits) == 1:
            for (system, condition), result in split.results.items():
                if all_details or system in split.summary_systems:
                    parts = map(sanitize_file_name, (split.name, system, condition))
                    write_details(directory.joinpath(*parts), result.scorer, split.utt2spk)


def _create_template_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("avsr.experiments"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"export_directory": EXPORT_DIRECTORY, "max_rows": MAX_DISPLAYED_ROWS}
    environment.tests |= {
        "table": lambda block: isinstance(block, Table),
        "plot": lambda block: isinstance(block, Plot),
        "track": lambda block: isinstance(block, TrackThumbnail),
    }
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "file_name": sanitize_file_name,
        "grid": lambda t: format_markdown_grid(replace(t, rows=t.rows[:MAX_DISPLAYED_ROWS])),
        "markdown": escape_markdown,
    }
    return environment
