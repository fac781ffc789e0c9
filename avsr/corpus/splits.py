"""Deterministic splitting of a corpus into train, dev and test."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from avsr.base import UserError, format_list, read_numbered_lines
from avsr.corpus.entry import UNSPLIT, Entry, Splits, sanitize_id
from avsr.media.rng import hash_to_seed

T = TypeVar("T")

MAIN_SPLITS = ("train", "dev", "test")
HELD_OUT_FRACTION = 0.1
HELD_OUT_SPEAKER_FRACTION = 1 / 6
# With fewer speakers, too few would remain to train a speaker-independent model.
MIN_INDEPENDENT_SPEAKERS = 5
SPLIT_OPTION_HELP = (
    "independent (new speakers), dependent (new utterances of the training speakers), "
    "or a directory that lists speakers in train.txt, test.txt and optionally dev.txt."
)

_SPLIT_ALIASES = {
    "train": ("train", "training"),
    "dev": ("dev", "development", "val", "valid", "validation"),
    "test": ("test", "testing", "eval", "evaluation"),
    "unseen": ("unseen",),
}
_LRS_TRAIN_NAMES = ("pretrain", "trainval")


def parse_split_name(name: str) -> str | None:
    """Return the split for which `name` is an alias ("Validation" gives "dev"), or None."""
    return next((split for split in _SPLIT_ALIASES if name.lower() in _SPLIT_ALIASES[split]), None)


def find_split_name(name: str) -> str | None:
    """Return the split that a word of a file or directory `name` denotes, or None.

    "test-clean" and "eval2000" give "test". Kaldi's "train_dev" gives "dev".
    """
    words = re.findall(r"[^\W\d_]+", name.lower())
    found = ["train" if word in _LRS_TRAIN_NAMES else parse_split_name(word) for word in words]
    held_out = (split for split in found if split and split != "train")
    return next(held_out, "train" if "train" in found else None)


def make_splits(
    entries: Sequence[Entry],
    split: str,
    fold_count: int | None = None,
    fold: int | None = None,
    parse_speaker: Callable[[str], str] = sanitize_id,
) -> Splits:
    """Split `entries` according to the options --split, --folds and --fold.

    `parse_speaker` converts a name in a list of speakers to a speaker id.
    """
    if fold_count is not None or fold is not None:
        if fold_count is None or fold is None or split not in ("auto", "independent"):
            raise UserError("For cross-validation give both --folds and --fold, and no --split.")
        return make_fold_splits(entries, fold_count, fold)
    if split == "independent":
        return split_speaker_independent(entries)
    if split == "dependent":
        return speaker_dependent(entries)
    if not Path(split).is_dir():
        raise UserError(f"--split {split} is neither a known split nor a directory; see --help.")
    lists = read_split_lists(Path(split))
    speakers = {name: list(map(parse_speaker, lists[name])) for name in lists}
    return add_dev_split(split_by_speaker(entries, speakers))


def add_missing_splits(splits: Splits) -> Splits:
    """Add a dev set to predefined `splits`, or apply `default_splits` if there is no test set."""
    if splits.keys() <= {UNSPLIT, "train"}:
        return default_splits([entry for entries in splits.values() for entry in entries])
    if UNSPLIT in splits:
        raise UserError(
            f"{splits[UNSPLIT][0].recording} is in no split, though others are; "
            "put it in train, dev or test."
        )
    if not splits.get("train"):
        raise UserError(
            f"The corpus has no train split: its names put every utterance in "
            f"{' or '.join(sorted(splits))}. Add a train split, or divide these utterances "
            "with --split independent or --split dependent."
        )
    return add_dev_split(splits)


def list_speakers(entries: Iterable[Entry]) -> list[str]:
    """Return the speakers in a fixed pseudorandom order, unrelated to how their names sort."""
    return sorted({entry.speaker for entry in entries}, key=hash_to_seed)


def default_splits(entries: Sequence[Entry]) -> Splits:
    """Split by speaker if there are `MIN_INDEPENDENT_SPEAKERS`, and by utterance otherwise."""
    is_independent = len(list_speakers(entries)) >= MIN_INDEPENDENT_SPEAKERS
    return split_speaker_independent(entries) if is_independent else speaker_dependent(entries)


def speaker_dependent(entries: Sequence[Entry], fraction: float = HELD_OUT_FRACTION) -> Splits:
    """Hold out `fraction` of each speaker's utterances for dev, and `fraction` for test."""
    return _partition_items(_shuffle_stratified(entries), fraction, "utterances")


def split_speaker_independent(entries: Sequence[Entry]) -> Splits:
    """Hold out a sixth of the speakers for dev, and a sixth for test."""
    speakers = _partition_items(list_speakers(entries), HELD_OUT_SPEAKER_FRACTION, "speakers")
    return split_by_speaker(entries, speakers)


def make_fold_splits(entries: Sequence[Entry], fold_count: int, fold: int) -> Splits:
    """Return the 1-based cross-validation `fold`. Each speaker is tested in exactly one fold."""
    speakers = list_speakers(entries)
    if not 2 <= fold_count <= len(speakers) or not 1 <= fold <= fold_count:
        raise UserError(
            f"There is no fold {fold} of {fold_count}: --folds must be in [2, {len(speakers)}] "
            "(the number of speakers), and --fold counts from 1."
        )
    return split_by_test_speakers(entries, speakers[fold - 1 :: fold_count])


def split_by_test_speakers(entries: Sequence[Entry], test_speakers: Collection[str]) -> Splits:
    """Use `test_speakers` for test, and the other speakers for train and dev."""
    train = [speaker for speaker in list_speakers(entries) if speaker not in test_speakers]
    return add_dev_split(split_by_speaker(entries, {"train": train, "test": list(test_speakers)}))


def add_dev_split(splits: Splits) -> Splits:
    """Take a dev set from train if `splits` has none: whole speakers, if test is independent."""
    if splits.get("dev") or not splits.get("train"):
        return splits
    train, speakers = splits["train"], list_speakers(splits["train"])
    if len(speakers) >= 3 and not set(speakers) & set(list_speakers(splits.get("test", []))):
        count = _count_held_out(speakers, HELD_OUT_SPEAKER_FRACTION)
        return splits | split_by_speaker(
            train, {"train": speakers[count:], "dev": speakers[:count]}
        )
    shuffled, count = _shuffle_stratified(train), _count_held_out(train, HELD_OUT_FRACTION)
    return splits | {"train": shuffled[count:], "dev": shuffled[:count]}


def split_by_speaker(entries: Sequence[Entry], speakers: Mapping[str, Sequence[str]]) -> Splits:
    """Create a split for each list in `speakers`. Speakers in no list are omitted."""
    known_speakers = set(list_speakers(entries))
    assignments: dict[str, str] = {}
    for split, names in speakers.items():
        for speaker in names:
            if speaker not in known_speakers:
                raise UserError(
                    f"The {split} speaker {speaker} is not in the corpus; choose from: "
                    f"{format_list(sorted(known_speakers))}."
                )
            if assignments.setdefault(speaker, split) != split:
                raise UserError(
                    f"The speaker {speaker} is in both {assignments[speaker]} and {split}; "
                    "keep each speaker in one list."
                )
    return {
        split: [e for e in entries if assignments.get(e.speaker) == split] for split in speakers
    }


def read_split_lists(directory: Path) -> dict[str, list[str]]:
    """Read each `<split>.txt` in `directory`: one name per line, with `#` comments."""
    lists = {}
    for path in sorted(directory.glob("[!.]*.txt")):
        names = (line.partition("#")[0].strip() for _, line in read_numbered_lines(path))
        split = parse_split_name(path.stem) or sanitize_id(path.stem.lower())
        lists[split] = list(dict.fromkeys(filter(None, names)))
    if not lists.get("train") or not lists.get("test"):
        raise UserError(f"{directory} needs train.txt and test.txt, each with one name per line.")
    return lists


def _shuffle_stratified(entries: Sequence[Entry]) -> list[Entry]:
    """Shuffle `entries` so that every prefix contains the same fraction of each speaker."""
    by_speaker = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: hash_to_seed(entry.id)):
        by_speaker[entry.speaker].append(entry)
    quantiles = [
        ((rank + 0.5) / len(group), entry)
        for group in by_speaker.values()
        for rank, entry in enumerate(group)
    ]
    return [entry for _, entry in sorted(quantiles, key=lambda pair: pair[0])]


def _partition_items(items: list[T], fraction: float, unit: str) -> dict[str, list[T]]:
    if len(items) < 3:
        raise UserError(f"Train, dev and test need at least 3 {unit}, got {len(items)}; add more.")
    count = _count_held_out(items, fraction)
    return {"train": items[2 * count :], "dev": items[count : 2 * count], "test": items[:count]}


def _count_held_out(items: Collection[object], fraction: float) -> int:
    return max(round(fraction * len(items)), 1)
