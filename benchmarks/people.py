"""Speaker and emotion recognition: speed on files, and accuracy on speakers unseen by the UBM.

EXP is a finished experiment of egs/ravdess.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from threadpoolctl import threadpool_limits

from avsr.base.config import read_config
from avsr.base.executor import Executor
from avsr.corpus.manifests import get_manifest_path, read_cuts
from avsr.corpus.splits import MAIN_SPLITS
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features.extraction import load_tracker
from avsr.media.probe import probe_media
from avsr.tasks.emotions.model import Emotions
from avsr.tasks.speakers.model import Speakers
from avsr.tasks.speakers.training import (
    SpeakerConfig,
    enroll_speakers,
    score_trials,
    train_speaker_model,
)
from avsr.training.conditions import NoiseSweep, SweepConfig
from avsr.training.trainer import StreamConfig, Trainer

CONFIG_PATH = Path(__file__).parents[1] / "egs/ravdess/conf/text-independent.yaml"


@click.group(help=__doc__)
def main() -> None:
    threadpool_limits(1)


@main.command("speed")
@click.argument("exp", type=Path)
@click.argument("files", type=Path, nargs=-1, required=True)
def measure_speed(exp: Path, files: tuple[Path, ...]) -> None:
    """Print the seconds of media processed per CPU second, with the models already loaded."""
    speakers = Speakers.load(exp / "speakers" / "text-independent")
    operations: dict[str, Callable[[Path], object]] = {
        "enrol": speakers.compute_enrollment_stats,
        "identify or verify": speakers.identify,
        "recognise-emotion": Emotions.load(exp / "emotions").recognise,
    }
    duration = sum(probe_media(file).duration for file in files)
    for name, process_file in operations.items():
        process_file(files[0])
        start_time = time.process_time()
        for file in files:
            process_file(file)
        click.echo(f"{name}: {duration / (time.process_time() - start_time):.0f}x real time")


@main.command("newcomers")
@click.argument("exp", type=Path)
def evaluate_unseen_speakers(exp: Path) -> None:
    """Train and tune on the first half of the actors, then enroll and test the others."""
    manifests = [get_manifest_path(exp / "cuts", split) for split in MAIN_SPLITS]
    train, dev, test = map(read_cuts, manifests)
    names = sorted({cut.speaker for cut in train})
    ubm_speakers = names[: len(names) // 2]
    ubm_train, ubm_dev = ([c for c in cuts if c.speaker in ubm_speakers] for cuts in (train, dev))
    enrollment_cuts, test_cuts = (
        [cut for cut in cuts if cut.speaker not in ubm_speakers] for cuts in (train, test)
    )
    config = read_config(SpeakerConfig, CONFIG_PATH)
    streams = {p.stem: read_config(StreamConfig, CONFIG_PATH.parent / p) for p in config.streams}
    sweep = NoiseSweep(SweepConfig(snrs=(0.0,), babble=False))
    with TemporaryDirectory() as directory, Executor() as executor:
        examples = sweep.make_examples("multi", ubm_train)
        trainer = Trainer(examples, Path(directory) / "model", NumbaEngine(), executor, ubm_dev)
        model, _ = train_speaker_model(config, streams, load_tracker(manifests[0]), trainer, sweep)
        new_stats = enroll_speakers(
            model.ubm, enrollment_cuts, model.enrollment_conditions, executor
        )
        model = replace(model, speaker_stats={**model.speaker_stats, **new_stats})
        trials = score_trials(model, test_cuts, model.enrollment_conditions, "test", executor)
    for system in model.systems:
        for index, condition in enumerate(trials.conditions):
            errors = trials.find_identification_errors(system.weights, index)
            scores = trials.compute_verification_scores(system.weights, index)
            false_acceptance, false_rejection = scores.compute_error_rates(system.threshold)
            click.echo(
                f"{system.name}, {condition}: identification error {100 * errors.mean():.1f}, "
                f"EER {scores.equal_error_rate:.1f}, "
                f"FA {false_acceptance:.1f}, FR {false_rejection:.1f}"
            )


if __name__ == "__main__":
    main()
