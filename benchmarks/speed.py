"""Wall time of avsr, Kaldi and MediaPipe on the same jobs, on one core. `run.sh` installs them.

avsr's times include process start-up. Run a recipe first, to cache the compiled kernels.
"""

import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from avsr.corpus.manifests import get_manifest_path, read_cuts
from avsr.decoding.k2_fsa import has_k2
from avsr.experiments.results import read_decodings
from avsr.scoring.wer import WerScorer
from benchmarks.timing import pin_to_one_core, time_avsr, time_command

ROOT = Path(__file__).resolve().parent.parent
PEERS, GRID_CONF, CONF = ROOT / "benchmarks/peers", ROOT / "egs/grid/conf", ROOT / "utils/conf"
SPLITS = ("train", "test")
NOISE_CONDITIONS = [f"{noise}_{snr}" for noise in ("white", "cafe") for snr in (20, 10, 5, 0, -5)]
FRAME_RATE = 25


@dataclass(frozen=True)
class Results:
    seconds: dict[str, float]  # by job
    wers: dict[str, float]  # by system


def get_training_commands(exp: Path) -> dict[str, tuple[object, ...]]:
    """Return the arguments of `avsr` that train audio and video on `exp/cuts`, in order."""
    cuts = "--cuts", get_manifest_path(exp / "cuts", "train")
    return {
        f"train {config.stem}": ("train", exp / config.stem, *cuts, "--config", config, *start)
        for config, *start in [
            (CONF / "bootstrap.yaml", "--lang", exp / "lang"),
            (CONF / "audio.yaml", "--align-with", exp / "bootstrap"),
            (GRID_CONF / "video.yaml", "--align-with", exp / "audio"),
        ]
    }


def measure_avsr(grid: Path, noise: Path, exp: Path) -> Results:
    shutil.rmtree(exp, ignore_errors=True)
    data, cuts = exp / "data", exp / "cuts"
    test = "--cuts", get_manifest_path(cuts, "test")
    lang_arguments = "--cuts", get_manifest_path(data, "train"), "--config", GRID_CONF / "lang.yaml"
    preparation_seconds = time_command(
        sys.executable, ROOT / "local/prepare_grid.py", grid, data
    ).seconds
    preparation_seconds += time_avsr("lang", exp / "lang", *lang_arguments).seconds
    extract_arguments = (
        "extract",
        data,
        cuts,
        GRID_CONF / "video.yaml",
        *(f"--split={s}" for s in SPLITS),
    )
    seconds = {"video to features": time_avsr(*extract_arguments).seconds}
    seconds["training"] = sum(
        time_avsr(*arguments).seconds for arguments in get_training_commands(exp).values()
    )
    conditions = ["--noise-dir", noise, *(f"--only={name}" for name in NOISE_CONDITIONS)]
    for engine in ["numba", "k2"] if has_k2() else ["numba"]:
        sweep = exp / f"{engine}.jsonl", exp / "audio", *test, *conditions, "--engine", engine
        seconds[f"sweep on {engine}"] = time_avsr("decode", *sweep).seconds
    clean_arguments = exp / "clean.jsonl", exp / "audio", exp / "video", *test, "--only=clean"
    other_seconds = (
        preparation_seconds + time_avsr("decode", *clean_arguments, "--engine", "numba").seconds
    )
    references = {cut.id: cut.words for cut in read_cuts(test[1])}
    wers = {
        d.system: WerScorer(references, d.hypotheses).wer
        for d in read_decodings(clean_arguments[0])
    }
    noisy_wers = [
        WerScorer(references, d.hypotheses).wer for d in read_decodings(exp / "numba.jsonl")
    ]
    return Results(
        _add_total(seconds, other_seconds), wers | {"audio in noise": float(np.mean(noisy_wers))}
    )


def measure_peers(grid: Path, noise: Path, work: Path, frame_count: int) -> Results:
    python, out = work / "peer/bin/python", work / "kaldi-run"
    shutil.rmtree(out, ignore_errors=True)
    [rate] = re.findall(
        r"(\d+) frames/s",
        time_command(python, PEERS / "mediapipe_mouths.py", grid, out, *SPLITS).output,
    )
    preparation_seconds = time_command(python, PEERS / "kaldi_inputs.py", grid, noise, out).seconds
    output = time_command(PEERS / "kaldi_grid.sh", out).output
    step_seconds = {
        name: float(value) for name, value in re.findall(r"time (\S+) +(\S+) s", output)
    }
    wer = {
        (system, condition): float(value)
        for system, condition, value in re.findall(r"wer  (\S+) (\S+) (\S+)", output)
    }
    sweep = (
        step_seconds["mfcc_sweep"] * len(NOISE_CONDITIONS) / (len(NOISE_CONDITIONS) + 1)
        + step_seconds["sweep_audio"]
    )
    seconds = {
        "video to features": frame_count / float(rate),
        "training": sum(
            step_seconds[name]
            for name in ("mfcc_train", "train_deltas", "train_audio", "train_video")
        ),
        "sweep on numba": sweep,
        "sweep on k2": sweep,
    }
    other_seconds = (
        preparation_seconds + step_seconds["decode_audio"] + step_seconds["decode_video"]
    )
    wers = {system: wer[system, "clean"] for system in ("audio", "video")}
    wers["audio in noise"] = float(np.mean([wer["audio", name] for name in NOISE_CONDITIONS]))
    return Results(_add_total(seconds, other_seconds), wers)


def _add_total(seconds: dict[str, float], other_seconds: float) -> dict[str, float]:
    jobs = "video to features", "training", "sweep on numba"
    return seconds | {"video files to WERs": other_seconds + sum(seconds[job] for job in jobs)}


@click.command(help=__doc__)
@click.argument("grid", type=Path)
@click.argument("noise", type=Path)
@click.argument("work", type=Path)
def main(grid: Path, noise: Path, work: Path) -> None:
    pin_to_one_core()
    avsr_results = measure_avsr(grid, noise, work / "avsr-run")
    cuts = [
        cut
        for split in SPLITS
        for cut in read_cuts(get_manifest_path(work / "avsr-run/cuts", split))
    ]
    frame_count = round(FRAME_RATE * sum(cut.duration for cut in cuts))
    peer_results = measure_peers(grid, noise, work.absolute(), frame_count)
    click.echo("| Job | Peers, s | avsr, s | Ratio |\n|---|---:|---:|---:|")
    for job, seconds in avsr_results.seconds.items():
        peer = peer_results.seconds[job]
        click.echo(f"| {job} | {peer:.1f} | {seconds:.1f} | {peer / seconds:.1f} |")
    click.echo("\n| WER, % | Peers | avsr |\n|---|---:|---:|")
    for system, wer in avsr_results.wers.items():
        click.echo(f"| {system} | {peer_results.wers[system]:.1f} | {wer:.1f} |")
    click.echo(f"\nVideo to features is {frame_count} frames.")


if __name__ == "__main__":
    main()
