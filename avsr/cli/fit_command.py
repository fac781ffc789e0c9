"""The `fit` subcommand of `avsr intent` and `avsr enhance`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from avsr.base import Executor
from avsr.cli import options
from avsr.corpus import read_cuts
from avsr.recognition import Recognizer
from avsr.training import NoiseSweep

if TYPE_CHECKING:
    from avsr.tasks.enhancement.enhancer import Enhancer
    from avsr.tasks.intent.detector import IntentDetector


def create_fit_command(cls: "type[Enhancer | IntentDetector]") -> click.Command:
    @click.command()
    @options.out
    @options.model
    @options.cuts
    @options.add_sweep_options
    @options.add_executor_options
    def fit(out: Path, model: Path, cuts: Path, sweep: NoiseSweep, executor: Executor) -> None:
        """Train on a recipe's cuts with the visual features of MODEL, and save to OUT."""
        cls.fit(Recognizer.load(model), read_cuts(cuts), sweep, executor).save(out)

    return fit
