from pathlib import Path

import click

from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.features import attach_arrays


@click.command()
@click.argument("cuts", type=OutputPath("*.jsonl.gz", is_updated=True))
@click.argument("name")
@click.argument("arrays", type=options.INPUT_DIRECTORY)
@click.option(
    "--rate", type=click.FloatRange(1, 1000), required=True, help="Frame rate of the arrays, in Hz."
)
def command(cuts: Path, name: str, arrays: Path, rate: float) -> None:
    """Add ARRAYS/<cut id>.npy to the manifests in CUTS, for the extractor `outside` to read."""
    attach_arrays(cuts, name, arrays, rate)
