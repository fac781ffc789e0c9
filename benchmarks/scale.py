"""Time and memory on GRID's training set and on ten perturbed copies of it.

    python -m benchmarks.scale EXP WORK

EXP is a finished GRID experiment. Copy n starts n * 13 ms later, with white noise at 30 + n dB SNR.
"""

from dataclasses import replace
from pathlib import Path

import click
import soundfile

from avsr.corpus.manifests import get_manifest_path, read_cuts, write_cuts
from avsr.corpus.utterance import Utterance
from avsr.media.audio import SAMPLE_RATE
from avsr.media.noise import NoiseCondition, WhiteNoise
from benchmarks.speed import GRID_CONF, get_training_commands
from benchmarks.timing import Timing, time_avsr

COPY_COUNT = 10
START_SHIFT = 0.013  # seconds from one copy's start to the next one's


def perturb_cut(cut: Utterance, copy_index: int, directory: Path) -> Utterance:
    name, start = f"{cut.id}-{copy_index}", copy_index * START_SHIFT
    audio = directory / f"{name}.wav"
    samples = NoiseCondition(WhiteNoise(), 30.0 + copy_index).apply(cut.load_audio(), name, "train")
    soundfile.write(audio, samples, SAMPLE_RATE)
    times = tuple((max(a - start, 0), max(b - start, 0)) for a, b in cut.word_times or ())
    duration = round(cut.duration - start, 6)
    return replace(cut, id=name, audio=audio, start=start, duration=duration, word_times=times)


def measure_steps(exp: Path, work: Path, copy_count: int) -> dict[str, Timing]:
    data, cuts = work / "data", read_cuts(get_manifest_path(exp / "data", "train"))
    data.mkdir(parents=True)
    write_cuts(
        get_manifest_path(data, "train"),
        [perturb_cut(c, n, data) for c in cuts for n in range(copy_count)],
    )
    (work / "lang").symlink_to(exp / "lang")
    commands = {"extract": ("extract", data, work / "cuts", GRID_CONF / "video.yaml")}
    return {
        name: time_avsr(*arguments)
        for name, arguments in (commands | get_training_commands(work)).items()
    }


@click.command(help=__doc__)
@click.argument("exp", type=Path)
@click.argument("work", type=Path)
def main(exp: Path, work: Path) -> None:
    small, large = (
        measure_steps(exp.absolute(), work.absolute() / str(n), n) for n in (1, COPY_COUNT)
    )
    click.echo(
        f"| Step | Seconds | {COPY_COUNT} times the data | MB | {COPY_COUNT} times the data |"
    )
    click.echo("|---|---:|---:|---:|---:|")
    for name, base in small.items():
        scaled = large[name]
        click.echo(
            f"| {name} | {base.seconds:.1f} | {scaled.seconds / base.seconds:.1f}x "
            f"| {base.megabytes:.0f} | {scaled.megabytes / base.megabytes:.2f}x |"
        )


if __name__ == "__main__":
    main()
