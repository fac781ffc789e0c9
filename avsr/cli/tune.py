from pathlib import Path

import click

from avsr.cli import options
from avsr.experiments import CutSplit, StepRunner
from avsr.recognition import Recognizer


@click.command()
@options.cached_out
@options.models
@options.cuts
@options.add_step_options
def command(out: Path, models: tuple[Path, ...], cuts: Path, steps: StepRunner) -> None:
    """Tune the stream weights, LM scale and word penalty of MODELS on dev, into OUT/<model>."""
    recognizers = {out / model.name: Recognizer.load(model) for model in models}
    if len(recognizers) < len(models):
        raise click.UsageError("Two models have the same directory name: rename one.")
    steps.tune(recognizers, CutSplit.from_manifest(cuts))
