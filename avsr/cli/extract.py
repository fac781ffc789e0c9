from pathlib import Path

import click

from avsr.base import Executor, read_config
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.features import VisualExtractor, VisualFrontEnd, extract_corpus
from avsr.lips import create_tracker
from avsr.media.degrade import parse_degradation
from avsr.recognition import Recognizer
from avsr.training import StreamConfig


@click.command()
@click.argument("data", type=options.INPUT_DIRECTORY)
@click.argument("out", type=OutputPath(is_cached=True))
@click.argument("systems", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True)
@click.option("--tracker", help="A tracker's name, or a YAML file with its options.")
@click.option("--degrade", metavar="KIND_STRENGTH", help="Degrade the video first, as in blur_2.")
@click.option("--split", "splits", multiple=True, help="Only this split.")
@options.add_executor_options
def command(
    data: Path,
    out: Path,
    systems: tuple[Path, ...],
    tracker: str | None,
    degrade: str | None,
    splits: tuple[str, ...],
    executor: Executor,
) -> None:
    """Store in OUT the visual features of DATA that SYSTEMS, configs or models, need."""
    extractors = tuple(extractor for system in systems for extractor in _load_extractors(system))
    degradation = parse_degradation(degrade) if degrade else None
    front_end = VisualFrontEnd(create_tracker(tracker), extractors, degradation)
    extract_corpus(data, out, front_end, executor, splits)


def _load_extractors(system: Path) -> list[VisualExtractor]:
    if system.is_dir():
        return Recognizer.load(system).visual_extractors
    extractor = read_config(StreamConfig, system).extractor
    return extractor.get_visual_extractors() if extractor else []
