import sys
from dataclasses import replace
from pathlib import Path

import click

from avsr.base import read_config, storage
from avsr.cli import options
from avsr.experiments import CutSplit, StepRunner
from avsr.features import Concat
from avsr.graph import Lang
from avsr.recognition import Recognizer
from avsr.training import StreamConfig


@click.command()
@options.cached_out
@options.cuts
@options.config
@click.option(
    "--lang", type=options.INPUT_DIRECTORY, help="The language; by default, that of --align-with."
)
@click.option(
    "--align-with", type=options.INPUT_DIRECTORY, help="Start from this model's alignments."
)
@click.option(
    "--features-from",
    type=options.INPUT_DIRECTORY,
    multiple=True,
    help="Concatenate the features of these models, instead of using an extractor.",
)
@click.option("--dev", type=options.INPUT_FILE, help="Cuts for a network's early stopping.")
@click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), default="cpu", help="For network training."
)
@click.option(
    "--training",
    default="clean",
    metavar="clean|multi|CONDITION",
    help="Train on clean audio, on a mix of all conditions, or in one, such as white_10.",
)
@options.add_step_options
def command(
    out: Path,
    cuts: Path,
    config: Path,
    lang: Path | None,
    align_with: Path | None,
    features_from: tuple[Path, ...],
    dev: Path | None,
    device: str,
    training: str,
    steps: StepRunner,
) -> None:
    """Train a one-stream recognizer into the directory OUT. Its name is the stem of --config."""
    # torch's optimizers import triton without using it, and it writes verbose output at exit.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    stream_config = read_config(StreamConfig, config)
    if features_from:
        pipelines = (s.pipeline for model in features_from for s in Recognizer.load(model).streams)
        stream_config = replace(stream_config, extractor=Concat(tuple(pipelines)))
    steps.train(
        out,
        config.stem,
        stream_config,
        CutSplit.from_manifest(cuts),
        lang=storage.load(Lang, lang) if lang else None,
        alignment_model=Recognizer.load(align_with) if align_with else None,
        training=training,
        dev=CutSplit.from_manifest(dev) if dev else None,
        device=device,
    )
