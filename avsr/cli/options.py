"""Arguments and options shared by several commands."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from avsr.base.output_guard import MODEL_FILES
from avsr.cli.path_types import OutputPath

if TYPE_CHECKING:
    from avsr.media.noise import NoisePartition

Command = Callable[..., None]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
INPUT_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
OUTPUT_FILE = OutputPath(is_file=True)
OUTPUT_DIRECTORY = OutputPath()

out = click.argument("out", type=OutputPath(*MODEL_FILES))
cached_out = click.argument("out", type=OutputPath(*MODEL_FILES, is_cached=True))
model = click.argument("model", type=INPUT_DIRECTORY)
models = click.argument("models", type=INPUT_DIRECTORY, nargs=-1, required=True)
files = click.argument("files", type=click.Path(path_type=Path), nargs=-1, required=True)
cuts = click.option("--cuts", type=INPUT_FILE, required=True, help="A manifest of cuts.")
config = click.option("--config", type=INPUT_FILE, required=True, help="A YAML configuration.")
out_dir = click.option(
    "--out-dir", type=OUTPUT_DIRECTORY, help="Write a file for each input, named by its stem."
)
engine = click.option(
    "--engine",
    type=click.Choice(["auto", "k2", "numba"]),
    default="auto",
    help="The decoder's implementation.",
)
streams = click.option(
    "--streams",
    type=click.Choice(["audio", "video", "both"]),
    default="both",
    help="The modalities to use.",
)
tracker = click.option(
    "--tracker", help="Override the model's tracker: `mouth` for video of a mouth alone."
)
face = click.option(
    "--face", type=click.IntRange(1), help="Index of the face to track; 1 is the leftmost."
)
partition = click.option(
    "--partition",
    type=click.Choice(["train", "dev", "test"]),
    help="The partition of each noise to mix in. [default: by the manifest's name, else test]",
)


def get_default_partition(split: str) -> "NoisePartition":
    """Return the default of --partition for a manifest named `split`."""
    return "train" if split == "train" else "dev" if split == "dev" else "test"


def add_sweep_options(command: Command) -> Command:
    """Add --sweep and --noise-dir, and pass `command` the resulting `sweep`."""

    @click.option("--sweep", type=INPUT_FILE, help="Noises, SNRs and tuning ranges, in YAML.")
    @click.option("--noise-dir", type=INPUT_DIRECTORY, help="Recordings of noise to mix in.")
    @functools.wraps(command)
    def run_with_sweep(sweep: Path | None, noise_dir: Path | None, **arguments: Any) -> None:
        from avsr.training.conditions import read_sweep

        command(sweep=read_sweep(sweep, noise_dir), **arguments)

    return run_with_sweep


def add_executor_options(command: Command) -> Command:
    """Add --nj and --cmd, and pass `command` the running `executor`."""

    @click.option("--nj", type=click.IntRange(1), default=1, help="Parallel jobs.")
    @click.option(
        "--cmd",
        default="local",
        metavar="local|slurm",
        help="Where jobs run. Options of sbatch may follow: 'slurm --partition=short --mem=4G'.",
    )
    @functools.wraps(command)
    def run_with_executor(nj: int, cmd: str, **arguments: Any) -> None:
        from avsr.base.slurm import create_executor

        with create_executor(cmd, nj) as executor:
            command(executor=executor, **arguments)

    return run_with_executor


def add_beam_options(command: Command) -> Command:
    """Add --beam, --max-active and --lattice-beam, and pass `command` the `beam_options`."""

    @click.option("--beam", type=float, help="The beam of a pruned search.")
    @click.option("--max-active", type=int, help="Maximum active states in a pruned search.")
    @click.option("--lattice-beam", type=float, help="The beam of lattices and n-best lists.")
    @functools.wraps(command)
    def run_with_beam_options(**arguments: Any) -> None:
        from avsr.decoding.pruning import BeamOptions

        values = {name: arguments.pop(name) for name in ("beam", "max_active", "lattice_beam")}
        overrides = {name: value for name, value in values.items() if value is not None}
        command(beam_options=BeamOptions(**overrides), **arguments)

    return run_with_beam_options


def add_step_options(command: Command) -> Command:
    """Add the sweep, engine and executor options, and pass `command` the resulting `steps`."""

    @add_sweep_options
    @engine
    @add_beam_options
    @add_executor_options
    @functools.wraps(command)
    def run_with_steps(
        sweep: Any, engine: str, beam_options: Any, executor: Any, **arguments: Any
    ) -> None:
        from avsr.decoding.factory import create_engine
        from avsr.experiments.steps import StepRunner

        decoder = create_engine(engine, beam_options=beam_options)
        command(steps=StepRunner(decoder, executor, sweep), **arguments)

    return run_with_steps
