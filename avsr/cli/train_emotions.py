from pathlib import Path

import click

from avsr.base import Executor, UserError, get_file_signatures, read_config, run_cached, storage
from avsr.base.files import create_temporary_directory
from avsr.base.output_guard import MODEL_FILES
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.corpus import find_manifests, read_cuts
from avsr.decoding import NumbaEngine
from avsr.features.extraction import load_tracker
from avsr.media import CLEAN
from avsr.tasks.emotions.model import Emotions
from avsr.tasks.emotions.report import REPORT_FILES, write_report
from avsr.tasks.emotions.training import EmotionConfig, attach_labels, cross_validate
from avsr.training import StreamConfig, Trainer


@click.command()
@click.argument("out", type=OutputPath(*MODEL_FILES, *REPORT_FILES, is_cached=True))
@click.option(
    "--cuts", type=options.INPUT_DIRECTORY, required=True, help="A directory of manifests to pool."
)
@click.option("--labels", type=options.INPUT_FILE, required=True, help="`id emotion` lines.")
@options.config
@options.add_executor_options
def command(out: Path, cuts: Path, labels: Path, config: Path, executor: Executor) -> None:
    """Cross-validate an emotion model by speaker, then train it on all cuts and save it in OUT."""
    storage.check_replaceable(Emotions, out)
    task_config = read_config(EmotionConfig, config)
    streams = {
        path.stem: read_config(StreamConfig, config.parent / path) for path in task_config.streams
    }
    if not (manifests := list(find_manifests(cuts).values())):
        raise UserError(f"{cuts} has no manifests: give the directory that `avsr extract` wrote.")
    labeled = attach_labels([cut for manifest in manifests for cut in read_cuts(manifest)], labels)

    def train_and_report() -> None:
        out.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(".shards-", out.absolute()) as shard_directory:
            examples = [(cut, [CLEAN]) for cut in labeled]
            trainer = Trainer(examples, shard_directory / "features", NumbaEngine(), executor)
            result = cross_validate(task_config, streams, load_tracker(manifests[0]), trainer)
        result.model.save(out)
        write_report(result, out)
        click.echo(out / "RESULTS.md")

    run_cached(
        out, (task_config, streams, labeled, get_file_signatures(manifests)), train_and_report
    )
