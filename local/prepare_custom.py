"""Write Lhotse manifests for a custom corpus.

CORPUS is a directory of clips with a transcript beside each, a CSV or TSV table, a Kaldi data
directory, or Lhotse manifests.
"""

from pathlib import Path

import click

from avsr.base import Executor, UserError, guard_outputs, reported_errors
from avsr.cli import options
from avsr.corpus import normalize_splits, prepare, read_corpus, splits


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("corpus", type=Path)
@click.argument("out_dir", type=Path)
@click.option(
    "--split",
    default="auto",
    help=f"auto (the corpus's splits, if it has any), {splits.SPLIT_OPTION_HELP}",
)
@click.option("--folds", type=int, help="The number of cross-validation folds, by speaker.")
@click.option("--fold", type=int, help="The fold to test on, from 1.")
@click.option("--normalise", default=True, type=bool, help="Lower the case, strip punctuation.")
@click.option("--allow-pipes", default=False, type=bool, help="Run a wav.scp's `command |` lines.")
@reported_errors()
@options.add_executor_options
def main(
    corpus: Path,
    out_dir: Path,
    executor: Executor,
    split: str,
    folds: int | None,
    fold: int | None,
    normalise: bool,
    allow_pipes: bool,
) -> None:
    if out_dir.resolve() == corpus.resolve():
        raise UserError(f"OUT_DIR {out_dir} is the corpus itself; choose a new directory.")
    imported = read_corpus(corpus.absolute(), out_dir / "piped" if allow_pipes else None)
    if normalise:
        imported = normalize_splits(imported)
    if split == "auto" and folds is None and fold is None:
        entries_by_split = splits.add_missing_splits(imported)
    else:
        entries = [entry for entries in imported.values() for entry in entries]
        entries_by_split = splits.make_splits(entries, split, folds, fold)
    with guard_outputs("prepare", {out_dir: ()}, [corpus]):
        prepare(entries_by_split, out_dir, executor)


if __name__ == "__main__":
    main()
