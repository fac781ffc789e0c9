import logging
from pathlib import Path

import click

from avsr.base import format_list
from avsr.base.files import create_temporary_directory
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.corpus import read_cuts, write_data_directory
from avsr.features.archives import add_feature_arrays
from avsr.recognition import Recognizer

log = logging.getLogger(__name__)


@click.command()
@click.argument("manifest", type=Path)
@click.argument("out_dir", type=OutputPath("./"))
@click.option(
    "--model",
    type=options.INPUT_DIRECTORY,
    help="Also write this model's input features, as feats.scp.",
)
def command(manifest: Path, out_dir: Path, model: Path | None) -> None:
    """Write MANIFEST as a Kaldi data directory, with an archive for each feature type in it."""
    cuts = read_cuts(manifest)
    with create_temporary_directory("avsr-features-") as temporary_directory:
        if model:
            first, *others = Recognizer.load(model).streams
            pipelines = {"feats": first.pipeline} | {f"feats_{s.name}": s.pipeline for s in others}
            cuts = [
                add_feature_arrays(cut, pipelines, Path(temporary_directory, str(index)))
                for index, cut in enumerate(cuts)
            ]
        write_data_directory(out_dir, cuts)
    if unreadable_ids := [cut.id for cut in cuts if cut.load_error]:
        log.warning(
            "Skipped, because their recordings cannot be read: %s.", format_list(unreadable_ids)
        )
