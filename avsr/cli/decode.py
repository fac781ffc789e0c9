from pathlib import Path

import click

from avsr.base import Executor, read_config
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.decoding import BeamOptions, create_engine
from avsr.experiments import CutSplit, StepRunner
from avsr.media.noise import NoisePartition
from avsr.recognition import Recognizer
from avsr.training import NoiseSweep, SpeakerAdapter


@click.command()
@click.argument("out", type=OutputPath(is_file=True, is_cached=True))
@options.models
@options.cuts
@options.add_sweep_options
@options.partition
@click.option("--only", multiple=True, metavar="CONDITION", help="Such as clean or white_10.")
@click.option(
    "--adapt", type=options.INPUT_FILE, help="Adapt to each speaker first, with this YAML config."
)
@options.engine
@options.add_beam_options
@options.add_executor_options
def command(
    out: Path,
    models: tuple[Path, ...],
    cuts: Path,
    sweep: NoiseSweep,
    partition: NoisePartition | None,
    only: tuple[str, ...],
    adapt: Path | None,
    engine: str,
    beam_options: BeamOptions,
    executor: Executor,
) -> None:
    """Decode the cuts with each of MODELS in each condition, into the JSON-lines file OUT."""
    recognizers = [Recognizer.load(model) for model in models]
    data = CutSplit.from_manifest(cuts)
    partition = partition or options.get_default_partition(data.name)
    adapter = read_config(SpeakerAdapter, adapt) if adapt else None
    decoder = create_engine(engine, "numba" if partition == "dev" else "k2", beam_options)
    StepRunner(decoder, executor, sweep).decode(out, recognizers, data, partition, only, adapter)
