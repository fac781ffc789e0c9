"""Evaluate networks on a finished GRID experiment: seeds, MMI, unseen speakers and speed."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from avsr.base.config import read_config
from avsr.base.executor import Executor
from avsr.cli import options
from avsr.corpus.manifests import get_manifest_path, read_cuts
from avsr.corpus.utterance import Utterance
from avsr.features.av_input import AudioVisualInput
from avsr.media.noise import CLEAN
from avsr.models import EmissionModel
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.scoring.edit_distance import compute_error_rate, count_word_errors
from avsr.training import FusionConfig, StreamConfig, TdnnTrainer, Trainer
from avsr.training.model_trainer import ModelTrainer, TrainingContext, TrainingResult
from benchmarks.adaptation import DEV_SPEAKERS, ENGINE, ROOT, SCORED_WORD_COUNT, decode_words

FOLD_COUNT = 4  # so that each fold trains on as many of GRID's 875 sentences as the recipe does


@dataclass(frozen=True)
class SnapshotTrainer(ModelTrainer):
    """Runs `trainer`, and stores the last model of each criterion in `models`."""

    trainer: TdnnTrainer
    models: dict[str, EmissionModel] = field(default_factory=dict)

    def train(self, context: TrainingContext) -> TrainingResult:
        loop = self.trainer.create_training_loop(context)
        for checkpoint in loop.iter_checkpoints():
            model = loop.stages[0].criterion.build_model(loop.export_network(), checkpoint.curve)
            self.models[checkpoint.curve[-1].criterion] = model
        return model, context.graph_compiler


def read_split(exp: Path, split: str) -> list[Utterance]:
    return read_cuts(get_manifest_path(exp / "cuts", split))


def compute_wer(recognizer: Recognizer, cuts: Sequence[Utterance], suffix_length: int = 0) -> float:
    """Return the clean WER on the last `suffix_length` words of each cut, or on all if it is 0."""
    error_count = 0
    for cut in cuts:
        hypothesis = decode_words(recognizer, AudioVisualInput.from_utterance(cut))
        error_count += count_word_errors(cut.words[-suffix_length:], hypothesis[-suffix_length:])
    return compute_error_rate(error_count, sum(len(cut.words[-suffix_length:]) for cut in cuts))


@click.group()
def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")


@main.command("seeds")
@click.argument("exp", type=options.INPUT_DIRECTORY)
@options.out
@options.config
@click.option("--seed", "seeds", type=int, multiple=True, default=(0, 1, 2))
def train_seeds(exp: Path, out: Path, config: Path, seeds: Sequence[int]) -> None:
    """Train a video network with each seed, into OUT/<seed>-<last criterion>."""
    stream_config, gmm = read_config(StreamConfig, config), Recognizer.load(exp / "models/video")
    assert isinstance(stream_config.model, TdnnTrainer)
    examples = [(cut, [CLEAN]) for cut in read_split(exp, "train")]
    for seed in seeds:
        snapshots = SnapshotTrainer(replace(stream_config.model, seed=seed))
        start_time = time.process_time()
        with Executor() as executor:
            trainer = Trainer(examples, out / str(seed), ENGINE, executor, read_split(exp, "dev"))
            seed_config = replace(stream_config, model=snapshots)
            recognizer = trainer.train(SystemInfo(config.stem), seed_config, gmm, gmm.tracker)
        for criterion, model in snapshots.models.items():
            stream = replace(recognizer.streams[0], model=model)
            recognizer.replace_acoustic_model(streams=(stream,)).save(out / f"{seed}-{criterion}")
        print(f"Seed {seed} took {time.process_time() - start_time:.0f} s of CPU.", flush=True)


@main.command("wers")
@click.argument("exp", type=options.INPUT_DIRECTORY)
@options.models
def print_wers(exp: Path, models: Sequence[Path]) -> None:
    """Print each model's clean WER on dev, on test, and on the last words of unseen speakers."""
    dev, test, unseen = (read_split(exp, split) for split in ("dev", "test", "unseen"))
    unseen = [cut for cut in unseen if cut.speaker not in DEV_SPEAKERS]
    print("| Model | dev | test | unseen |\n|---|---|---|---|")
    for model in models:
        recognizer = Recognizer.load(model)
        wers = [compute_wer(recognizer, cuts) for cuts in (dev, test)]
        wers.append(compute_wer(recognizer, unseen, SCORED_WORD_COUNT))
        print(f"| {model.name} |", *(f"{wer:.1f} |" for wer in wers), flush=True)


@main.command("folds")
@click.argument("exp", type=options.INPUT_DIRECTORY)
@options.out
@click.argument("folds", type=click.IntRange(0, FOLD_COUNT - 1), nargs=-1)
def cross_validate(exp: Path, out: Path, folds: Sequence[int]) -> None:
    """Cross-validate the video systems over the union of train, dev and test."""
    cuts = [cut for split in ("train", "dev", "test") for cut in read_split(exp, split)]
    blend = read_config(FusionConfig, ROOT / "utils/conf/video-blend.yaml")
    for fold in folds or range(FOLD_COUNT):
        examples = [(cut, [CLEAN]) for index, cut in enumerate(cuts) if index % FOLD_COUNT != fold]
        models = [Recognizer.load(exp / "models/audio")]
        with Executor() as executor:
            trainer = Trainer(examples, out / str(fold), ENGINE, executor)
            for name in "video", "video-net":
                config = read_config(StreamConfig, ROOT / f"egs/grid/conf/{name}.yaml")
                models.append(
                    trainer.train(SystemInfo(name), config, models[-1], models[-1].tracker)
                )
            models.append(trainer.combine(SystemInfo("video-blend"), blend, [models[2], models[1]]))
        wers = (f"{m.info.system} {compute_wer(m, cuts[fold::FOLD_COUNT]):.2f}" for m in models[1:])
        print(f"Fold {fold}:", *wers, flush=True)


@main.command("speed")
@click.argument("exp", type=options.INPUT_DIRECTORY)
@click.option("--clips", default=30)
def measure_speed(exp: Path, clips: int) -> None:
    """Measure the CPU time of EXP/final from video file to words, after one warm-up clip."""
    recognizer = Recognizer.load(exp / "final")
    warm_up, *cuts = read_split(exp, "test")[: clips + 1]
    with Executor():
        recognizer.transcribe(str(warm_up.video))
        start_time = time.process_time()
        for cut in cuts:
            recognizer.transcribe(str(cut.video))
        seconds = time.process_time() - start_time
    print(f"{sum(cut.duration for cut in cuts) / seconds:.0f} times faster than real time")


if __name__ == "__main__":
    main()
