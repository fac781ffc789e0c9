"""Write Lhotse manifests for the CUAVE corpus (Patterson, Gurbuz, Tufekci and Gowdy, 2002)."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

import click

from avsr.base import Executor, UserError, read_numbered_lines, reported_errors
from avsr.cli import options
from avsr.corpus import (
    GENERATED_MARKER,
    Entry,
    Splits,
    TimedWord,
    group_words,
    make_segment_entries,
    parse_timed_words,
    prepare,
    splits,
)
from avsr.media import AUDIO_SUFFIXES, VIDEO_SUFFIXES, find_files

log = logging.getLogger(__name__)

TICKS_PER_SECOND = 10_000_000
WORDS_PER_CUT = {"isolated": 1, "connected": 10}
STEM_PATTERN = re.compile(r"s(\d\d?)[mf]?", re.IGNORECASE)
MOVING_HEADER = re.compile(r"#\s*moving", re.IGNORECASE)


def parse_speaker(stem: str) -> str | None:
    match = STEM_PATTERN.fullmatch(stem)
    return f"s{int(match[1]):02d}" if match else None


def find_speaker_files(corpus: Path, suffixes: Collection[str]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in find_files(corpus, suffixes):
        if (speaker := parse_speaker(path.stem)) and paths.setdefault(speaker, path) != path:
            raise UserError(f"{paths[speaker]} and {path} are both {speaker}; remove one.")
    return paths


def read_labels(path: Path) -> tuple[list[TimedWord], list[TimedWord]]:
    """Return the words of the still part and those of the moving part."""
    lines = read_numbered_lines(path)
    labels = [(line_number, line) for line_number, line in lines if not line.startswith("#")]
    words = parse_timed_words(path, labels, TICKS_PER_SECOND)
    if not words or words[-1].end < 0.1:
        raise UserError(f"{path} has no labels timed as MM:SS.fff or in units of 100 ns; check it.")
    moving_line_number = next(
        (line_number for line_number, line in lines if MOVING_HEADER.match(line)), float("inf")
    )
    still_count = sum(line_number < moving_line_number for line_number, _ in labels)
    return words[:still_count], words[still_count:]


def make_speaker_entries(recording: Entry, labels: Path, part: str, task: str) -> list[Entry]:
    still, moving = (group_words(words, WORDS_PER_CUT[task]) for words in read_labels(labels))
    entries = make_segment_entries(recording, still + moving)
    return {"still": entries[: len(still)], "moving": entries[len(still) :], "all": entries}[part]


def find_entries(corpus: Path, part: str, task: str) -> list[Entry]:
    videos, audio_files, labels = (
        find_speaker_files(corpus, suffixes)
        for suffixes in (VIDEO_SUFFIXES, AUDIO_SUFFIXES, {".lab"})
    )
    if not videos or not labels:
        missing = "labels, such as s01m.lab" if videos else "videos, such as s01m.mpg"
        raise UserError(f"{corpus} contains no CUAVE {missing}; check the path.")
    for speaker in sorted(videos.keys() - labels.keys()):
        log.warning("%s has no .lab file, so the speaker is skipped.", videos[speaker])
    entries = []
    for speaker, path in sorted(labels.items()):
        # Keep a missing video, so that it is reported and its words count as deletions.
        video = videos.get(speaker, corpus / f"{path.stem}.mpg")
        recording = Entry(speaker, speaker, (), video, audio_files.get(speaker))
        try:
            entries += make_speaker_entries(recording, path, part, task)
        except UserError as error:
            log.warning("%s Skipping speaker %s.", error, speaker)
    if not entries:
        raise UserError(f"{corpus} has no usable labels for --part {part}; check the .lab files.")
    return entries


def split_even_odd(entries: list[Entry]) -> Splits:
    """Test on the odd speakers, as Ngiam et al. (2011) do, and take dev from the even ones."""
    odd_speakers = [speaker for speaker in splits.list_speakers(entries) if int(speaker[1:]) % 2]
    return splits.split_by_test_speakers(entries, odd_speakers)


def split_gurbuz_gowdy(entries: list[Entry]) -> Splits:
    """Use Gurbuz and Gowdy's sizes: 10 training and 5 test speakers, plus up to 5 for dev."""
    speakers = splits.list_speakers(entries)
    if len(speakers) < 16:
        raise UserError(f"--split gurbuz-gowdy needs at least 16 speakers, got {len(speakers)}.")
    speakers_by_split = {"test": speakers[:5], "train": speakers[5:15], "dev": speakers[15:20]}
    return splits.split_by_speaker(entries, speakers_by_split)


PUBLISHED_SPLITS = {"even-odd": split_even_odd, "gurbuz-gowdy": split_gurbuz_gowdy}


def make_cuave_splits(
    entries: list[Entry], split: str, folds: int | None, fold: int | None
) -> Splits:
    if split in PUBLISHED_SPLITS and folds is None and fold is None:
        return PUBLISHED_SPLITS[split](entries)
    return splits.make_splits(entries, split, folds, fold, lambda name: parse_speaker(name) or name)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("corpus", type=Path)
@click.argument("out_dir", type=Path)
@click.option("--part", default="still", type=click.Choice(["still", "moving", "all"]))
@click.option("--task", default="isolated", type=click.Choice(list(WORDS_PER_CUT)))
@click.option(
    "--split",
    default="independent",
    help=f"{', '.join(PUBLISHED_SPLITS)}, {splits.SPLIT_OPTION_HELP}",
)
@click.option("--folds", type=int, help="The number of cross-validation folds, by speaker.")
@click.option("--fold", type=int, help="The fold to test on, from 1.")
@reported_errors()
@options.add_executor_options
def main(
    corpus: Path,
    out_dir: Path,
    executor: Executor,
    part: str,
    task: str,
    split: str,
    folds: int | None,
    fold: int | None,
) -> None:
    entries_by_split = make_cuave_splits(find_entries(corpus, part, task), split, folds, fold)
    prepare(entries_by_split, out_dir, executor, generated=(corpus / GENERATED_MARKER).is_file())


if __name__ == "__main__":
    main()
