from pathlib import Path

import click

from avsr.base.output_guard import MODEL_FILES
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.corpus import read_cuts
from avsr.experiments import read_decodings, save_best_recognizer
from avsr.experiments.results import SELECTION_FILE
from avsr.experiments.staleness import require_current_cuts
from avsr.recognition import Recognizer


@click.command()
@click.argument("out", type=OutputPath(*MODEL_FILES, SELECTION_FILE))
@options.models
@options.cuts
@click.option(
    "--decoded", type=options.INPUT_FILE, required=True, help="The `avsr decode` output for CUTS."
)
@click.option("--name", default="final", show_default=True, help="The system's name in tables.")
def command(out: Path, models: tuple[Path, ...], cuts: Path, decoded: Path, name: str) -> None:
    """Save as OUT the condition-independent system in MODELS with the lowest mean WER.

    An audio-visual system must be significantly better than the best unimodal one, and no worse
    on clean audio.
    """
    recognizers = [Recognizer.load(model) for model in models]
    decodings, dev_cuts = read_decodings(decoded), read_cuts(cuts)
    require_current_cuts(decoded, decodings, dev_cuts)
    click.echo(save_best_recognizer(recognizers, decodings, dev_cuts, out, name))
