"""Import of a directory of clips with transcripts: `speaker/clip.mp4` and `speaker/clip.txt`."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from avsr.base import UserError, format_list
from avsr.corpus.entry import Entry, Splits, sanitize_id
from avsr.corpus.importers.layout import infer_layout
from avsr.corpus.manifests import is_extracted_audio_directory
from avsr.corpus.text import read_transcripts
from avsr.corpus.transcript_files import CHAPTER_SUFFIX, SUFFIXES, Transcript, read_transcript
from avsr.media import AUDIO_SUFFIXES, VIDEO_SUFFIXES, find_files

log = logging.getLogger(__name__)

_TRANSCRIPT_SUFFIXES = [suffix.lower() for suffix in SUFFIXES]


def read_clips(directory: Path) -> Splits:
    """Read the clips under `directory`, laid out as `[train|dev|test/][speaker/]clip`."""
    paths = find_files(directory, {*VIDEO_SUFFIXES, *AUDIO_SUFFIXES, *_TRANSCRIPT_SUFFIXES})
    excluded = set(filter(is_extracted_audio_directory, {path.parent for path in paths}))
    paths = [path for path in paths if path.parent not in excluded]
    videos = _index_by_stem(directory, paths, VIDEO_SUFFIXES)
    audios = _index_by_stem(directory, paths, AUDIO_SUFFIXES)
    recordings = audios | videos
    transcripts = _read_clip_transcripts(directory, paths, recordings)
    layout = infer_layout(directory, {stem.parent for stem in transcripts})
    splits: Splits = defaultdict(list)
    for stem, transcript in sorted(transcripts.items()):
        split, speaker = layout[stem.parent]
        audio = audios.get(stem) if stem in videos else None
        entry = Entry(sanitize_id(*stem.parts), speaker, transcript.words, recordings[stem], audio)
        splits[split] += _apply_labels(entry, transcript)
    return dict(splits)


def _index_by_stem(
    directory: Path, paths: Iterable[Path], suffixes: Collection[str]
) -> dict[Path, Path]:
    """Key the `paths` with `suffixes` by their path relative to `directory`, minus the suffix."""
    index: dict[Path, Path] = {}
    for path in (path for path in paths if path.suffix.lower() in suffixes):
        if (other := index.setdefault(path.relative_to(directory).with_suffix(""), path)) != path:
            raise UserError(f"{other} and {path} are the same clip; remove or rename one.")
    return index


def _read_clip_transcripts(
    directory: Path, paths: list[Path], recordings: dict[Path, Path]
) -> dict[Path, Transcript]:
    """Return the transcripts of `recordings` by stem, and log the files that are skipped."""
    files: dict[Path, Path] = {}
    for suffix in reversed(_TRANSCRIPT_SUFFIXES):
        files |= _index_by_stem(directory, paths, {suffix})
    transcripts, unpaired = {}, []
    for stem, path in files.items():
        try:
            if stem in recordings:
                transcripts[stem] = read_transcript(path)
            elif path.name.endswith(CHAPTER_SUFFIX):
                for name, words in read_transcripts(path).items():
                    if stem.parent / name not in recordings:
                        unpaired.append(f"{path}:{name}")
                    elif stem.parent / name not in files:
                        transcripts[stem.parent / name] = Transcript(words)
            else:
                unpaired.append(str(path))
        except UserError as error:
            log.warning("%s Its clip is skipped.", error)
    if unpaired:
        log.warning("Skipped, with no recording: %s.", format_list(unpaired))
    if not transcripts:
        raise UserError(
            f"{directory} has no clip with a readable transcript beside it, such as clip.mp4 and "
            "clip.txt, clip.lab or clip.TextGrid; add them, or give a table, a Kaldi data "
            "directory or Lhotse manifests."
        )
    paired = transcripts.keys() | files.keys()
    if untranscribed := [str(path) for stem, path in recordings.items() if stem not in paired]:
        log.warning("Skipped, with no transcript: %s.", format_list(untranscribed))
    return transcripts


def _apply_labels(entry: Entry, transcript: Transcript) -> list[Entry]:
    """Add word times to `entry`, or create an entry for each label if the labels are sentences."""
    labels = transcript.labels
    if len(labels) == len(entry.words) or not labels:
        times = tuple((label.start, label.end) for label in labels)
        return [replace(entry, word_times=times or None)]
    # A word tier may have a few labels such as "New York".
    if 2 * sum(len(label.word.split()) > 1 for label in labels) < len(labels):
        return [entry]
    return [
        replace(
            entry,
            id=f"{entry.id}_{index:03d}" if len(labels) > 1 else entry.id,
            words=tuple(label.word.split()),
            start=label.start,
            end=label.end,
        )
        for index, label in enumerate(labels, start=1)
    ]
