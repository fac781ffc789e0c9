"""Installation checks for `avsr doctor`."""

import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from avsr import __version__


@dataclass(frozen=True)
class DependencyStatus:
    name: str
    status: Literal["ok", "absent", "broken"]
    detail: str


@dataclass(frozen=True)
class Dependency:
    """A distribution, and Python code that fails if its installation is broken."""

    name: str
    smoke_test: str
    fix_hint: str = "reinstall it with pip"
    optional: bool = False

    def check_status(self) -> DependencyStatus:
        version = next((d.version for d in importlib.metadata.distributions(name=self.name)), "")
        if self.optional and not version:
            return DependencyStatus(self.name, "absent", self.fix_hint)
        # Use a subprocess, because an incompatible binary can crash the interpreter on import.
        run = subprocess.run(
            [sys.executable, "-c", self.smoke_test], capture_output=True, text=True
        )
        if run.returncode == 0:
            return DependencyStatus(self.name, "ok", version)
        reason = run.stderr.strip().rpartition("\n")[2] or "it crashed"
        return DependencyStatus(self.name, "broken", f"{reason} ({self.fix_hint})")


DEPENDENCIES = (
    Dependency("numpy", "import numpy"),
    Dependency("scipy", "import scipy.linalg"),
    Dependency("numba", "import numba; numba.njit(lambda: 1)()"),
    Dependency("av", "import av; [av.Codec(name) for name in ('h264', 'mpeg2video', 'aac')]"),
    Dependency("soundfile", "import soundfile"),
    Dependency(
        "opencv-contrib-python-headless",
        "import cv2; cv2.CascadeClassifier",
        "uninstall every opencv package, then: pip install opencv-contrib-python-headless",
    ),
    Dependency("kaldialign", "import kaldialign"),
    Dependency("matplotlib", "import matplotlib"),
    Dependency("torch", "import torch; torch.zeros(1).numpy()"),
    Dependency("lhotse", "import lhotse"),
    Dependency(
        "k2",
        "import k2; k2.arc_sort(k2.linear_fsa([1]))",
        "only --engine k2 and k2 FSAs need it, in the build for this torch: see docs/install.md",
        optional=True,
    ),
    Dependency(
        "mediapipe", "import mediapipe", "only the mediapipe tracker needs it", optional=True
    ),
)


def run_diagnostics() -> Iterator[DependencyStatus]:
    """Yield the status of the interpreter, the machine, each dependency and Slurm."""
    yield DependencyStatus("avsr", "ok", __version__)
    yield DependencyStatus("python", "ok", f"{platform.python_version()} at {sys.executable}")
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    yield DependencyStatus(
        "machine", "ok", f"{platform.system()} {platform.machine()}, {cpu_count} cores"
    )
    yield from (dependency.check_status() for dependency in DEPENDENCIES)
    sbatch = shutil.which("sbatch")
    yield DependencyStatus(
        "slurm", "ok" if sbatch else "absent", sbatch or "only --cmd slurm needs it"
    )
