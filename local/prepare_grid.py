"""Write Lhotse manifests for the GRID corpus (Cooke, Barker, Cunningham and Shao, 2006)."""

import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import click

from avsr.base import Executor, UserError, format_list, read_numbered_lines, reported_errors
from avsr.cli import options
from avsr.corpus import Entry, Splits, parse_timed_words, prepare, splits
from avsr.media import VIDEO_SUFFIXES, find_files

log = logging.getLogger(__name__)

TICKS_PER_SECOND = 25_000
SILENCE_LABELS = ("sil", "sp")
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# A file name has one character for each word of its sentence.
SLOTS = (
    {"b": "bin", "l": "lay", "p": "place", "s": "set"},
    {"b": "blue", "g": "green", "r": "red", "w": "white"},
    {"a": "at", "b": "by", "i": "in", "w": "with"},
    {letter: letter for letter in "abcdefghijklmnopqrstuvxyz"},
    dict(zip("z123456789", DIGITS, strict=True)),
    {"a": "again", "n": "now", "p": "please", "s": "soon"},
)
SENTENCE_PATTERN = "".join(f"[{''.join(slot)}]" for slot in SLOTS)
# The last directory named after a speaker, then the sentence: s1/bbaf2n or align/s1/x/bbaf2n.
CLIP_PATTERN = re.compile(
    rf"(?:.*/)?(s\d+)(?:[._][^/]*)?/(?:.*/)?({SENTENCE_PATTERN})(?:\.\w+)?", re.IGNORECASE
)

ClipKey = tuple[str, str]  # speaker and sentence


def parse_clip_key(path: str) -> ClipKey | None:
    match = CLIP_PATTERN.fullmatch(path)
    return (match[1].lower(), match[2].lower()) if match else None


def find_clip_files(corpus: Path, suffixes: Collection[str]) -> dict[ClipKey, Path]:
    clips = ((parse_clip_key(path.as_posix()), path) for path in find_files(corpus, suffixes))
    return {clip: path for clip, path in clips if clip}


def group_sentences(clips: Iterable[ClipKey]) -> dict[str, set[str]]:
    sentences = defaultdict(set)
    for speaker, sentence in clips:
        sentences[speaker].add(sentence)
    return sentences


def match_alignments(
    videos: Collection[ClipKey], alignments: dict[ClipKey, Path]
) -> dict[ClipKey, Path]:
    """Key `alignments` by the speaker of `videos` who has the same sentences as their directory.

    The Zenodo release has most alignment directories under another speaker's name. Two speakers
    share about 2% of their sentences by chance, so single file names prove nothing.
    """
    spoken, aligned = group_sentences(videos), group_sentences(alignments)
    candidates = []
    for (speaker, sentences), (name, stems) in itertools.product(spoken.items(), aligned.items()):
        shared_count = len(sentences & stems)
        smaller_count, larger_count = sorted((len(sentences), len(stems)))
        is_coincidence = name != speaker and shared_count == 1 < larger_count
        if 2 * shared_count >= smaller_count and not is_coincidence:
            candidates.append((-shared_count, name != speaker, name, speaker))
    speakers: dict[str, str] = {}  # by directory name
    for *_, name, speaker in sorted(candidates):
        if name not in speakers and speaker not in speakers.values():
            speakers[name] = speaker
    if moved := [f"{name} to {speaker}" for name, speaker in speakers.items() if name != speaker]:
        log.warning("Alignments are reassigned by their sentences: %s.", format_list(sorted(moved)))
    if aligned and (unmatched := sorted(spoken.keys() - speakers.values())):
        log.warning("No alignments match the sentences of %s.", format_list(unmatched))
    return {
        (speakers[name], sentence): path
        for (name, sentence), path in alignments.items()
        if name in speakers
    }


def make_entry(clip: ClipKey, video: Path, alignment: Path | None) -> Entry:
    speaker, sentence = clip
    words = tuple(slot[code] for slot, code in zip(SLOTS, sentence, strict=True))
    entry = Entry(f"{speaker}_{sentence}", speaker, words, video)
    try:
        return add_word_times(entry, alignment) if alignment else entry
    except UserError as error:
        log.warning("%s The clip is used without word times.", error)
        return entry


def add_word_times(entry: Entry, alignment: Path) -> Entry:
    labels = parse_timed_words(alignment, read_numbered_lines(alignment), TICKS_PER_SECOND)
    word_labels = [label for label in labels if label.word not in SILENCE_LABELS]
    if tuple(label.word for label in word_labels) != entry.words:
        raise UserError(f'{alignment} does not match its name, "{" ".join(entry.words)}".')
    return replace(entry, word_times=tuple((label.start, label.end) for label in word_labels))


def read_listed_splits(directory: Path, entries: dict[ClipKey, Entry]) -> Splits:
    """Read the corpus's split lists. A missing clip is kept, so that it counts as deletions."""
    entries_by_split: Splits = {}
    for split, names in splits.read_split_lists(directory).items():
        entries_by_split[split] = []
        for name in names:
            if not (clip := parse_clip_key(name)):
                raise UserError(f"{directory / split}.txt lists {name!r}; expected s1/bbaf2n.")
            entries_by_split[split].append(
                entries.get(clip) or make_entry(clip, directory.parent / name, None)
            )
    return splits.add_dev_split(entries_by_split)


def make_grid_splits(corpus: Path, word_times: bool, split: str) -> Splits:
    videos = find_clip_files(corpus, VIDEO_SUFFIXES)
    if not videos:
        raise UserError(f"{corpus} contains no GRID videos, such as s1/bbaf2n.mpg; check the path.")
    alignments = match_alignments(videos, find_clip_files(corpus, {".align"})) if word_times else {}
    entries = {
        clip: make_entry(clip, video, alignments.get(clip)) for clip, video in videos.items()
    }
    if split == "unseen":
        return splits.split_speaker_independent(list(entries.values()))
    if (corpus / "splits").is_dir():
        return read_listed_splits(corpus / "splits", entries)
    return splits.speaker_dependent(list(entries.values()))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("corpus", type=Path)
@click.argument("out_dir", type=Path)
@click.option("--word-times", default=True, type=bool, help="Keep the .align files' word times.")
@click.option(
    "--split",
    default="seen",
    type=click.Choice(["seen", "unseen"]),
    help="seen: the corpus's splits/ directory, or else held-out sentences of the training "
    "speakers. unseen: held-out speakers.",
)
@reported_errors()
@options.add_executor_options
def main(corpus: Path, out_dir: Path, executor: Executor, word_times: bool, split: str) -> None:
    prepare(make_grid_splits(corpus.absolute(), word_times, split), out_dir, executor)


if __name__ == "__main__":
    main()
