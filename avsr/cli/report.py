from pathlib import Path
from typing import Any

import click

from avsr.cli.path_types import OutputPath
from avsr.experiments import ReportConfig, write_report


@click.command(context_settings={"show_default": True})
@click.argument("exp", type=OutputPath("results.csv", "RESULTS.md", "report.html", "report/"))
@click.option(
    "--all-details",
    is_flag=True,
    help="Write wer_details for every system and split, not only for those of the summary.",
)
@click.option(
    "--final-system", default=ReportConfig.final_system, help="The primary system of the report."
)
@click.option("--audio-system", default=ReportConfig.audio_system, help="The audio-only baseline.")
@click.option("--video-system", default=ReportConfig.video_system, help="The video-only baseline.")
@click.option("--test-split", default=ReportConfig.test_split, help="The split to report in full.")
@click.option("--dev-split", default=ReportConfig.dev_split, help="The split that was tuned on.")
@click.option(
    "--train-split", default=ReportConfig.train_split, help="The split that was trained on."
)
def command(exp: Path, **config: Any) -> None:
    """Score EXP/decode, and write results.csv, RESULTS.md, report.html and report/ in EXP."""
    click.echo(write_report(exp, ReportConfig(**config)), nl=False)
    click.echo(f"\nThe full report is {exp / 'report.html'}", err=True)
