"""Write Lhotse manifests for the speech in RAVDESS (Livingstone and Russo, 2018).

CORPUS contains videos or audio files, each with an optional landmark track (.csv or .csv.gz) of the
same name. The splits are for speaker recognition. OUT_DIR also gets `utt2emotion`, for the six
basic emotions, and `calm_enrolment.txt`, the cuts for enrolling on calm speech and testing on
emotional speech.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import click

from avsr.base import Executor, UserError, check_output, guard_outputs, reported_errors, write_text
from avsr.cli import options
from avsr.corpus import Entry, Splits, prepare
from avsr.media import AUDIO_SUFFIXES, VIDEO_SUFFIXES, find_files

EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
SENTENCES = ("kids are talking by the door", "dogs are sitting by the door")
# Modality (02, video alone, repeats 01), speech, emotion, intensity, sentence, repetition, actor.
FILE_NAME_PATTERN = re.compile(r"0[13]-01-0([1-8])-0([12])-0([12])-0([12])-(\d\d)\..+")


@dataclass(frozen=True, order=True)
class RecordingInfo:
    actor: int
    emotion: str
    intensity: int
    sentence: int
    repetition: int

    @property
    def speaker(self) -> str:
        return f"actor{self.actor:02}"

    @property
    def id(self) -> str:
        return f"{self.speaker}_{self.emotion}{self.intensity}_s{self.sentence}_r{self.repetition}"

    @property
    def split(self) -> str:
        return "train" if self.repetition == 1 else "dev" if self.sentence == 1 else "test"

    @property
    def is_emotional(self) -> bool:
        return self.emotion not in ("neutral", "calm")


def find_recording_files(corpus: Path, suffixes: Collection[str]) -> dict[RecordingInfo, Path]:
    paths: dict[RecordingInfo, Path] = {}
    for path in find_files(corpus, suffixes):
        if match := FILE_NAME_PATTERN.fullmatch(path.name):
            emotion, intensity, sentence, repetition, actor = map(int, match.groups())
            info = RecordingInfo(actor, EMOTIONS[emotion - 1], intensity, sentence, repetition)
            paths.setdefault(info, path)
    return paths


def find_entries(corpus: Path) -> dict[RecordingInfo, Entry]:
    recordings = find_recording_files(corpus, AUDIO_SUFFIXES) | find_recording_files(
        corpus, VIDEO_SUFFIXES
    )
    if not recordings:
        raise UserError(
            f"{corpus} has no RAVDESS speech, such as 01-01-03-01-01-01-07.mp4; check the path."
        )
    tracks = find_recording_files(corpus, {".csv", ".gz"})
    entries = {}
    for info, recording in sorted(recordings.items()):
        words = tuple(SENTENCES[info.sentence - 1].split())
        entries[info] = Entry(info.id, info.speaker, words, recording, landmarks=tracks.get(info))
    return entries


def write_corpus(
    entries: dict[RecordingInfo, Entry], output_directory: Path, executor: Executor
) -> None:
    splits: Splits = {}
    for info, entry in entries.items():
        splits.setdefault(info.split, []).append(entry)
    prepare(splits, output_directory, executor)
    labels = [f"{info.id} {info.emotion}\n" for info in entries if info.is_emotional]
    write_text(output_directory / "utt2emotion", "".join(labels))
    calm_enrollment = [info for info in entries if info.is_emotional != (info.split == "train")]
    write_text(
        output_directory / "calm_enrolment.txt", "".join(f"{info.id}\n" for info in calm_enrollment)
    )
    # The `face` tracker has no eyebrow landmarks.
    has_tracks = any(entry.landmarks for entry in entries.values())
    write_text(output_directory / "tracker.yaml", "landmarks\n" if has_tracks else "mediapipe\n")


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
@click.argument("out_dir", type=Path)
@reported_errors()
@options.add_executor_options
def main(corpus: Path, out_dir: Path, executor: Executor) -> None:
    with guard_outputs("prepare", {out_dir: ("utt2emotion", "calm_enrolment.txt", "tracker.yaml")}):
        check_output(out_dir)
        write_corpus(find_entries(corpus.absolute()), out_dir, executor)


if __name__ == "__main__":
    main()
