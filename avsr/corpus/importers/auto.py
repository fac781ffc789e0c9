"""Detection of a corpus's format, and normalization of the imported transcripts."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from avsr.base import UserError
from avsr.corpus.entry import UNSPLIT, Entry, Splits
from avsr.corpus.importers import csv, directory, kaldi, lhotse
from avsr.corpus.manifests import JSON_SUFFIXES, read_records
from avsr.corpus.splits import find_split_name
from avsr.corpus.text import Words, create_normalizer, normalised

_JSONL_SUFFIXES = (".jsonl", ".jsonl.gz")


def read_corpus(path: Path, pipe_directory: Path | None = None) -> Splits:
    """Read the entries of each split that the corpus defines; the others are under `UNSPLIT`.

    Commands in a Kaldi `wav.scp` are run only if `pipe_directory` is given, for their output.
    """
    if path.is_dir():
        return _read_directory(path, pipe_directory)
    if not path.exists():
        raise UserError(f"{path} does not exist; check the path.")
    if path.name.lower().endswith(_JSONL_SUFFIXES + JSON_SUFFIXES):
        return lhotse.read_manifests([path])
    if path.suffix.lower() in csv.SUFFIXES:
        return csv.read_table(path)
    raise UserError(
        f"{path} is not a supported corpus; give a directory, a .csv or .tsv table, "
        "or a Lhotse manifest."
    )


def normalize_splits(splits: Splits) -> Splits:
    """Normalize all transcripts together, so that each word has one lowercase spelling."""
    words = (word for entries in splits.values() for entry in entries for word in entry.words)
    normalize = create_normalizer(words)
    return {name: [normalize_entry(e, normalize) for e in splits[name]] for name in splits}


def normalize_entry(entry: Entry, normalize: Callable[[str], Words] = normalised) -> Entry:
    """Apply `normalize` to each word. The tokens of a word get equal parts of its interval."""
    groups = [normalize(word) for word in entry.words]
    word_times = tuple(
        (start + index * (end - start) / len(tokens), end - remaining * (end - start) / len(tokens))
        for tokens, (start, end) in zip(groups, entry.word_times or (), strict=False)
        for index, remaining in enumerate(reversed(range(len(tokens))))
    )
    words = tuple(token for tokens in groups for token in tokens)
    return replace(entry, words=words, word_times=word_times or None)


def _read_directory(path: Path, pipe_directory: Path | None) -> Splits:
    if kaldi.is_data_directory(path):
        return {UNSPLIT: kaldi.read_data_directory(path, pipe_directory)}
    children = sorted(path.glob("[!.]*"))
    data_directories = list(filter(kaldi.is_data_directory, children))
    if any(find_split_name(child.name) for child in data_directories):
        return kaldi.read_data_directories(data_directories, pipe_directory)
    manifests = list(filter(_is_manifest, children))
    return lhotse.read_manifests(manifests) if manifests else directory.read_clips(path)


def _is_manifest(path: Path) -> bool:
    """Accept any JSONL file, but a JSON file only by its content, since it may be metadata."""
    name = path.name.lower()
    if not name.endswith(JSON_SUFFIXES):
        return name.endswith(_JSONL_SUFFIXES)
    try:
        return any(lhotse.get_record_kind(record) for _, record in read_records(path))
    except UserError:
        return "cuts" in name or "supervisions" in name
