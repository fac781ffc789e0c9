"""Measure each visual extractor's throughput: python -m benchmarks.extractors VIDEO..."""

import time
from collections.abc import Sequence
from pathlib import Path

import click

from avsr.base.errors import UserError, reported_errors
from avsr.base.executor import Executor
from avsr.features.dct import NormalizedDct
from avsr.features.extractor import VisualExtractor
from avsr.features.kurtosis import Fpm
from avsr.lips.mouths import Mouths
from avsr.lips.regions import Region
from avsr.lips.tracker import create_tracker

MIN_DURATION = 0.25  # CPU seconds per extractor


def measure_frame_rate(extractor: VisualExtractor, blocks: Sequence[Mouths]) -> float:
    extractor.extract(blocks[0])  # triggers JIT compilation
    frame_count, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < MIN_DURATION:
        frame_count += sum(len(extractor.extract(mouths)) for mouths in blocks)
    return frame_count / elapsed


@click.command(help=__doc__)
@click.argument("videos", type=Path, nargs=-1, required=True)
@click.option("--tracker", help="A tracker's name, or a YAML file with its config.")
def main(videos: tuple[Path, ...], tracker: str | None) -> None:
    extractors = {name: cls() for name, cls in VisualExtractor.get_registry().items()}
    extractors |= {
        f"{cls.registry_name}, exact": cls(Region("exact")) for cls in (NormalizedDct, Fpm)
    }
    with reported_errors(), Executor(1):
        blocks = [block for video in videos for block in create_tracker(tracker).track_file(video)]
        for name, extractor in sorted(extractors.items()):
            try:
                print(f"{name:24}{measure_frame_rate(extractor, blocks):12,.0f} frames/s")
            except UserError as error:
                print(f"{name:24}{error}")


if __name__ == "__main__":
    main()
