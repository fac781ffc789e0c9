"""Wall time and peak memory of a command, including its start-up."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass

import click

# A process inherits its parent's peak memory, so the command runs under a small wrapper process.
_WRAPPER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as file:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(time.perf_counter() - start, usage.ru_maxrss / 2**10, file=file)
sys.exit(status)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # of its largest process
    output: str


def time_command(*command: object) -> Timing:
    arguments = list(map(str, command))
    with tempfile.NamedTemporaryFile("r") as result_file:
        wrapped_command = [sys.executable, "-c", _WRAPPER_SCRIPT, result_file.name, *arguments]
        process = subprocess.run(wrapped_command, capture_output=True, text=True)
        if process.returncode:
            raise click.ClickException(f"{' '.join(arguments)} failed:\n{process.stderr[-2000:]}")
        seconds, megabytes = map(float, result_file.read().split())
    return Timing(seconds, megabytes, process.stdout)


def time_avsr(*arguments: object) -> Timing:
    return time_command(sys.executable, "-m", "avsr", *arguments)


def pin_to_one_core() -> None:
    """Pin this process and its children to one core."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
