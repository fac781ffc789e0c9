"""Fault injection: SIGKILL, SIGINT and a full disk must not change the GRID recipe's results.

    python -m benchmarks.faults WORK RECIPE_OPTION...

WORK must be on a dedicated file system with < 2 GB free, such as a tmpfs: the benchmark fills it.
"""

import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import click

RECIPE = Path(__file__).parent.parent / "egs/grid/run.sh"
KILL_COUNT, INTERRUPT_COUNT = 20, 3
MAX_FREE_BYTES = 2 * 2**30
EXIT_TIMEOUT = 5.0


class RecipeRun:
    def __init__(self, exp: Path, options: Sequence[str]) -> None:
        self.exp = exp
        command = [str(RECIPE), "--exp", str(exp), *options]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
            start_new_session=True,
        )  # fmt: skip

    def wait_for_exit(self) -> str:
        """Return standard error, after checking that no process of the run remains."""
        stderr = self.process.communicate()[1]
        deadline = time.monotonic() + EXIT_TIMEOUT
        while subprocess.getoutput(f"pgrep -s {self.process.pid}"):
            if time.monotonic() > deadline:
                raise click.ClickException("A child process outlived the recipe.")
            time.sleep(0.1)
        if "Traceback" in stderr:
            raise click.ClickException(stderr)
        return stderr

    def read_results(self) -> bytes:
        stderr = self.wait_for_exit()
        if self.process.returncode:
            raise click.ClickException(stderr)
        return (self.exp / "results.csv").read_bytes()

    def is_running_after(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is None


def fill_disk(filler_path: Path) -> None:
    with suppress(OSError), filler_path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("work", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("options", nargs=-1)
def main(work: Path, options: tuple[str, ...]) -> None:
    if shutil.disk_usage(work).free > MAX_FREE_BYTES:
        raise click.ClickException(f"{work} has over 2 GB free: give it a small tmpfs.")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # even as a background job
    start_time = time.monotonic()
    expected = RecipeRun(work / "reference", options).read_results()
    seconds, rng = time.monotonic() - start_time, random.Random(0)

    def make_signal_sender(signal_number: int) -> Callable[[RecipeRun], None]:
        return lambda run: os.killpg(run.process.pid, signal_number)

    faults: list[tuple[str, Callable[[RecipeRun], None]]] = [
        *[("killed", make_signal_sender(signal.SIGKILL))] * KILL_COUNT,
        *[("Ctrl-C", make_signal_sender(signal.SIGINT))] * INTERRUPT_COUNT,
        ("disk full", lambda _: fill_disk(work / "filler")),
    ]
    rng.shuffle(faults)
    for index in itertools.count():
        max_delay = seconds / 6
        while (run := RecipeRun(work / f"faulty{index}", options)) and faults:
            if not run.is_running_after(rng.uniform(0.3, 1) * max_delay):
                break
            name, fault = faults.pop()
            fault(run)
            stderr = run.wait_for_exit()
            (work / "filler").unlink(missing_ok=True)
            stage = "".join(re.findall(r"Stage (\d+):", stderr)[-1:])
            click.echo(f"{name} in stage {stage}. {' '.join(re.findall('avsr: .*', stderr))}")
            max_delay += seconds / 50  # each restart spends more time skipping completed steps
        if run.read_results() != expected:
            raise click.ClickException(f"{run.exp} has different results.")
        click.echo("The results are the same.")
        if not faults:
            return


if __name__ == "__main__":
    main()
