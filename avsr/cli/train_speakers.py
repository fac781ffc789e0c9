from pathlib import Path

import click

from avsr.base import Executor, UserError, get_file_signatures, read_config, run_cached, storage
from avsr.base.output_guard import MODEL_FILES
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.corpus import Utterance, get_manifest_path, read_cuts
from avsr.corpus.splits import MAIN_SPLITS
from avsr.corpus.text import read_keyed_lines
from avsr.decoding import NumbaEngine
from avsr.features.extraction import load_tracker
from avsr.tasks.speakers.model import Speakers
from avsr.tasks.speakers.report import REPORT_FILES, write_report
from avsr.tasks.speakers.training import (
    SpeakerConfig,
    require_closed_set,
    score_trials,
    train_speaker_model,
)
from avsr.training import NoiseSweep, StreamConfig, Trainer


@click.command()
@click.argument("out", type=OutputPath(*MODEL_FILES, *REPORT_FILES, is_cached=True))
@click.option(
    "--cuts",
    type=options.INPUT_DIRECTORY,
    required=True,
    help="A directory with the manifests train, dev and test.",
)
@options.config
@click.option("--only", type=options.INPUT_FILE, help="The ids of the cuts to use, one per line.")
@options.add_sweep_options
@options.add_executor_options
def command(
    out: Path, cuts: Path, config: Path, only: Path | None, sweep: NoiseSweep, executor: Executor
) -> None:
    """Enroll the speakers of train, tune on dev, evaluate on test, and save the model in OUT."""
    storage.check_replaceable(Speakers, out)
    task_config = read_config(SpeakerConfig, config)
    streams = {
        path.stem: read_config(StreamConfig, config.parent / path) for path in task_config.streams
    }
    manifests = [get_manifest_path(cuts, split) for split in MAIN_SPLITS]
    cut_ids = sorted(read_keyed_lines(only)) if only else None

    def train_and_report() -> None:
        train, dev, test = (_read_selected_cuts(manifest, only) for manifest in manifests)
        require_closed_set(train, [*dev, *test])
        out.mkdir(parents=True, exist_ok=True)
        trainer = Trainer(sweep.make_examples("multi", train), out, NumbaEngine(), executor, dev)
        tracker = load_tracker(manifests[0])
        model, dev_trials = train_speaker_model(task_config, streams, tracker, trainer, sweep)
        model.save(out)
        trials = score_trials(model, test, sweep.make_conditions(test, "test"), "test", executor)
        write_report(model.systems, dev_trials, out, "dev")
        write_report(model.systems, trials, out, "test")
        click.echo(out / "test.md")

    inputs = task_config, streams, cut_ids, sweep.cache_key, get_file_signatures(manifests)
    run_cached(out, inputs, train_and_report)


def _read_selected_cuts(manifest: Path, id_file: Path | None) -> list[Utterance]:
    cut_ids = read_keyed_lines(id_file) if id_file else None
    if not (cuts := [cut for cut in read_cuts(manifest) if cut_ids is None or cut.id in cut_ids]):
        raise UserError(f"{id_file or manifest} selects no cut of {manifest.name}: add some.")
    return cuts
