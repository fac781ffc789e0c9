from pathlib import Path

import click

from avsr.base import read_config
from avsr.cli import options
from avsr.experiments import CutSplit, StepRunner
from avsr.recognition import Recognizer
from avsr.training import FusionConfig


@click.command()
@options.cached_out
@options.models
@options.cuts
@options.config
@options.add_step_options
def command(
    out: Path, models: tuple[Path, ...], cuts: Path, config: Path, steps: StepRunner
) -> None:
    """Fuse one-stream MODELS into a multi-stream, product or late-fusion recognizer, OUT.

    Joint training uses the noise conditions that the first model was trained in.
    """
    recognizers = [Recognizer.load(model) for model in models]
    fusion_config = read_config(FusionConfig, config)
    steps.combine(out, config.stem, fusion_config, recognizers, CutSplit.from_manifest(cuts))
