from collections.abc import Iterator
from pathlib import Path

import click

from avsr.base import storage
from avsr.cli import options
from avsr.graph import GraphCompiler, Lang
from avsr.recognition import Recognizer
from avsr.recognition.model_info import describe_recognizer


@click.command()
@options.model
def command(model: Path) -> None:
    """Print the streams, sizes, graph and tuned parameters of MODEL."""
    for key, value in list(_iter_info_rows(model)):
        click.echo(f"{key + ':':<24}{value}")


def _iter_info_rows(directory: Path) -> Iterator[tuple[str, object]]:
    yield "type", (type_tag := storage.read_type_tag(directory))
    yield "format", storage.read_description(directory)["format"]
    if type_tag == Recognizer.type_tag:
        yield from describe_recognizer(Recognizer.load(directory))
    elif type_tag == Lang.type_tag:
        yield "language", GraphCompiler.from_lang(storage.load(Lang, directory)).summary
