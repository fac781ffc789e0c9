"""Helpers that run the recipes as subprocesses, with a noise sweep small enough for a test."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SMALL_SWEEP = "snrs: [0]\nbabble: false\nnoisy_copies: 1\nlm_scales: [4]\npenalties: [{}]\n"


def make_process_environment():
    """Return variables with which a recipe uses this Python, and installs nothing."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "AVSR_ENV": "", "AVSR_EXTRAS": "", "AVSR_K2": ""}


def start_recipe(name, exp, *options):
    """Start egs/`name`/run.sh. Its config is `exp`/../conf, which is created on first use."""
    conf = exp.parent / "conf"
    if not conf.exists():
        shutil.copytree(ROOT / "egs" / name / "conf", conf)
        (conf / "sweep.yaml").write_text(SMALL_SWEEP.format("0" if name == "grid" else "0, 60"))
    command = [ROOT / "egs" / name / "run.sh", "--exp", exp, "--conf", conf, "--nj", "1", *options]
    return subprocess.Popen(
        command,
        env=make_process_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def run_recipe(name, exp, *options):
    """Run a recipe as `start_recipe` does, assert that it succeeds, and return its output."""
    process = start_recipe(name, exp, *options)
    try:
        output = process.communicate()[0]
    finally:
        process.terminate()  # if pytest is interrupted
    assert process.returncode == 0, output[-3000:]
    return output


def read_wers(exp, split="test"):
    """Return the WERs of results.csv by (system, training, weights, condition)."""
    with (exp / "results.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split and not row["video"]]
    keys = [(r["system"], r["training"], r["weights"], r["noise"] + r["snr"]) for r in rows]
    return {key: float(row["wer"]) for key, row in zip(keys, rows, strict=True)}


def sample_clip_names(data, split, count):
    """Return `count` evenly spaced clips of a GRID split, as speaker/sentence."""
    names = (data / f"grid/splits/{split}.txt").read_text().split()
    return names[:: len(names) // count][:count]


def run_small_grid(data, directory):
    """Run the recipe on a subset of GRID whose last test clip is corrupt, and return EXP."""
    corpus = directory / "the corpus"
    (corpus / "splits").mkdir(parents=True)
    for split, count in {"train": 216, "dev": 25, "test": 25}.items():
        names = sample_clip_names(data, split, count)
        (corpus / f"splits/{split}.txt").write_text("\n".join(names))
        for file in (f for name in names for f in (f"video/{name}.mp4", f"align/{name}.align")):
            (corpus / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data / "grid" / file, corpus / file)
    (corpus / f"video/{names[-1]}.mp4").write_text("not a video")
    run_recipe("grid", directory / "exp", "--corpus", corpus)
    return directory / "exp"
