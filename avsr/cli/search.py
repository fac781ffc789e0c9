import json
import logging
from dataclasses import asdict
from pathlib import Path

import click

from avsr.cli import options
from avsr.tasks.keyword_search.index import KeywordIndex

log = logging.getLogger(__name__)


@click.command()
@click.argument("index", type=options.INPUT_DIRECTORY)
@click.argument("words", nargs=-1, required=True)
@click.option(
    "--least",
    "min_confidence",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    help="The minimum confidence to print.",
)
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text")
def command(index: Path, words: tuple[str, ...], min_confidence: float, output_format: str) -> None:
    """Print the confidence, start, end and file of each hit of the phrase WORDS, best first."""
    all_hits = KeywordIndex.load(index).search(" ".join(words))
    hits = [hit for hit in all_hits if hit.confidence >= min_confidence]
    for hit in hits:
        line = f"{hit.confidence:.2f} {hit.start:.2f} {hit.end:.2f} {hit.file}"
        click.echo(json.dumps(asdict(hit), ensure_ascii=False) if output_format == "json" else line)
    if not hits:
        hint = f", but --least 0 shows {len(all_hits)} low-confidence hits" if all_hits else ""
        log.info("Not found%s.", hint)
