import logging
from pathlib import Path

import click

from avsr.cli import options
from avsr.corpus import read_cuts
from avsr.graph import read_lang_config
from avsr.recognition import Recognizer

log = logging.getLogger(__name__)


@click.command()
@options.out
@options.model
@options.config
@click.option(
    "--cuts", type=options.INPUT_FILE, help="A manifest whose transcripts the grammar uses."
)
def command(out: Path, model: Path, config: Path, cuts: Path | None) -> None:
    """Write MODEL to OUT with the words and grammar of another lang.yaml. Nothing is trained."""
    recognizer = Recognizer.load(model)
    transcripts = [cut.words for cut in read_cuts(cuts)] if cuts else []
    graph_compiler = recognizer.graph_compiler.with_vocabulary(
        read_lang_config(config), transcripts
    )
    log.info("%s: %s.", out, graph_compiler.summary)
    recognizer.replace_acoustic_model(graph_compiler=graph_compiler).save(out)
