from pathlib import Path

import click

from avsr.cli import options
from avsr.corpus import read_cuts
from avsr.decoding import create_engine
from avsr.experiments.diagnostics import compute_diagnostics, select_cut
from avsr.experiments.results import write_diagnostics
from avsr.features.extraction import get_split_name
from avsr.media.noise import NoisePartition
from avsr.recognition import Recognizer
from avsr.training import NoiseSweep


@click.command()
@click.argument("out", type=options.OUTPUT_FILE)
@options.model
@options.cuts
@click.option("--cut", "cut_id", help="The cut's id. [default: the first readable cut]")
@click.option("--condition", default="white-bursts_0", show_default=True, help="The added noise.")
@options.add_sweep_options
@options.partition
def command(
    out: Path,
    model: Path,
    cuts: Path,
    cut_id: str | None,
    condition: str,
    sweep: NoiseSweep,
    partition: NoisePartition | None,
) -> None:
    """Write to OUT each stream's alignment and weights for one cut, for the report to plot."""
    all_cuts = read_cuts(cuts)
    partition = partition or options.get_default_partition(get_split_name(cuts))
    noise_condition = sweep.parse_condition(condition, all_cuts, partition)
    cut, recognizer = select_cut(all_cuts, cut_id), Recognizer.load(model)
    engine = create_engine("numba")
    write_diagnostics(out, compute_diagnostics(recognizer, cut, noise_condition, partition, engine))
