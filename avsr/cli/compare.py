from pathlib import Path

import click

from avsr.base import Executor
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.decoding import create_engine
from avsr.experiments import ConfigResolver, StepRunner, run_comparison
from avsr.lips import create_tracker


@click.command()
@click.argument("out", type=OutputPath("comparison.md", "comparison.csv"))
@click.option(
    "--data", type=options.INPUT_DIRECTORY, required=True, help="Manifests, such as EXP/data."
)
@options.config
@click.option(
    "--shared-conf",
    type=options.INPUT_DIRECTORY,
    help="A fallback directory for the files that CONFIG refers to.",
)
@click.option("--tracker", help="The default for every row: a tracker's name, or a YAML file.")
@click.option("--train-split", default="train", show_default=True, help="The split to train on.")
@click.option("--dev-split", default="dev", show_default=True, help="The split to tune on.")
@options.engine
@options.add_executor_options
def command(
    out: Path,
    data: Path,
    config: Path,
    shared_conf: Path | None,
    tracker: str | None,
    engine: str,
    executor: Executor,
    **split_names: str,
) -> None:
    """Train, tune and score each row of the tables in CONFIG, into OUT/comparison.md and .csv."""
    resolver = ConfigResolver(config, shared_conf)
    steps = StepRunner(create_engine(engine), executor)
    markdown = run_comparison(out, data, resolver, create_tracker(tracker), steps, **split_names)
    click.echo(markdown, nl=False)
