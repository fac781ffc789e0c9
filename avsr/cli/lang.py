from pathlib import Path

import click

import avsr
from avsr.base import Executor, storage
from avsr.cli import options
from avsr.experiments import compile_lang
from avsr.graph import Lang, read_lang_config


@click.command()
@options.cached_out
@options.cuts
@options.config
@click.option(
    "--tie", type=options.INPUT_DIRECTORY, help="Tie triphone states on this model's alignments."
)
@options.add_executor_options
def command(out: Path, cuts: Path, config: Path, tie: Path | None, executor: Executor) -> None:
    """Compile the units, lexicon and grammar for the training cuts into the directory OUT."""
    storage.check_replaceable(Lang, out)
    alignment_model = avsr.Recognizer.load(tie) if tie else None  # a lazy import, of numba too
    compile_lang(out, read_lang_config(config), cuts, alignment_model, executor)
