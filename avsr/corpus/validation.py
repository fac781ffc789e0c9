"""Consistency checks on a data directory, run before any expensive step."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import soundfile

from avsr.base import format_list
from avsr.corpus.splits import MAIN_SPLITS, find_split_name
from avsr.corpus.utterance import Utterance
from avsr.media import SAMPLE_RATE

Corpus = Mapping[str, Sequence[Utterance]]

_TIME_TOLERANCE = 0.01  # seconds

MIN_MODALITY_FRACTION = 0.2  # relative to the cut count of the more frequent modality


@dataclass(frozen=True)
class ValidationReport:
    errors: list[str]  # results would be wrong, or impossible to compute
    warnings: list[str]


def validate_corpus(
    corpus: Corpus, speaker_independent: bool = False, vocabulary: Collection[str] | None = None
) -> ValidationReport:
    """Check the cuts of each split, and their words against `vocabulary` (default: train's words).

    The split `unseen` must share no speaker with train or dev; nor may `test`, if
    `speaker_independent` is set.
    """
    readable = {name: [c for c in cuts if c.load_error is None] for name, cuts in corpus.items()}
    errors = [
        *(
            f"{split} has no cut with words that can be read; add some."
            for split in MAIN_SPLITS
            if not any(cut.words for cut in readable.get(split, ()))
        ),
        *_find_duplicate_ids(corpus),
        *_find_overlapping_cuts(readable),
        *_find_shared_speakers(corpus, ("test", "unseen") if speaker_independent else ("unseen",)),
        *_find_invalid_cuts(cut for cuts in readable.values() for cut in cuts),
    ]
    warnings = list(_summarize_load_errors(corpus))
    source = "train" if vocabulary is None else "the word list"
    if vocabulary is None:
        vocabulary = {word for cut in corpus.get("train", ()) for word in cut.words}
    for split, cuts in corpus.items():
        if oov_counts := Counter(w for cut in cuts for w in cut.words if w not in vocabulary):
            listing = format_list([f"{word} ({count})" for word, count in oov_counts.most_common()])
            message = f"{split} has words that are not in {source}: {listing}."
            (errors if split == "train" else warnings).append(message)
    return ValidationReport(errors, warnings)


def _find_duplicate_ids(corpus: Corpus) -> Iterator[str]:
    splits_by_id = defaultdict(list)
    for split, cuts in corpus.items():
        for cut in cuts:
            splits_by_id[cut.id].append(split)
    if duplicates := [f"{i} ({' and '.join(s)})" for i, s in splits_by_id.items() if len(s) > 1]:
        yield f"These cuts are listed more than once: {format_list(duplicates)}; keep one of each."


def _find_overlapping_cuts(corpus: Corpus) -> Iterator[str]:
    """Report cuts with different ids and splits that overlap in one recording.

    Crosstalk, in which both the speakers and the words differ, is allowed. So is overlap between
    variants of one split, such as test and test_noisy.
    """
    groups: dict[tuple[object, ...], list[tuple[str, str, Utterance]]] = defaultdict(list)
    for split, cuts in corpus.items():
        role = find_split_name(split) or split
        for cut in cuts:
            groups[cut.video or cut.audio, cut.speaker].append((role, split, cut))
            groups[cut.video, cut.audio, cut.words].append((role, split, cut))
    overlaps: dict[str, None] = {}
    for group in groups.values():
        # Any earlier cut overlaps this one only if the one that ends last in its split does.
        latest: dict[str, tuple[str, Utterance]] = {}
        for role, split, cut in sorted(group, key=lambda item: item[2].start):
            for other_role, (other_split, other) in latest.items():
                is_overlap = other.end > cut.start + _TIME_TOLERANCE
                if is_overlap and other_role != role and other.id != cut.id:
                    overlaps[f"{other.id} ({other_split}) with {cut.id} ({split})"] = None
            if role not in latest or cut.end > latest[role][1].end:
                latest[role] = split, cut
    if overlaps:
        yield f"These cuts overlap: {format_list(list(overlaps))}; put each pair in one split."


def _find_shared_speakers(corpus: Corpus, independent_splits: Iterable[str]) -> Iterator[str]:
    speakers = defaultdict(set, {name: {c.speaker for c in cuts} for name, cuts in corpus.items()})
    for split in independent_splits:
        for training_split in ("train", "dev"):
            if shared := sorted(speakers[split] & speakers[training_split]):
                yield (
                    f"{split} must be speaker-independent, but shares speakers with "
                    f"{training_split}: {format_list(shared)}; keep each speaker in one split."
                )


def _find_invalid_cuts(cuts: Iterable[Utterance]) -> Iterator[str]:
    read_duration = functools.cache(_read_audio_duration)
    ids_by_defect = defaultdict(list)
    for cut in cuts:
        if defect := _describe_defect(cut, read_duration(cut.audio) if cut.audio else float("inf")):
            ids_by_defect[defect].append(cut.id)
    for defect, cut_ids in ids_by_defect.items():
        yield f"These cuts have {defect}: {format_list(cut_ids)}; prepare the corpus again."


def _describe_defect(cut: Utterance, audio_duration: float | None) -> str | None:
    if cut.audio is None and cut.video is None:
        return "neither audio nor video"
    if audio_duration is None:
        return "an audio file that is missing, or is not 16 kHz mono"
    if cut.video is not None and not cut.video.is_file():
        return "a video file that is missing"
    if not 0 <= cut.start < cut.end <= audio_duration + _TIME_TOLERANCE:
        return "times outside their recording"
    times = cut.word_times or ()
    if times and len(times) != len(cut.words):
        return "word times that do not match their words"
    if not all(-_TIME_TOLERANCE <= t0 <= t1 <= cut.duration + _TIME_TOLERANCE for t0, t1 in times):
        return "word times outside the cut"
    return None


def _read_audio_duration(path: Path) -> float | None:
    """Return the duration in seconds, or None unless `path` is readable 16 kHz mono audio."""
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(path) as file:
        if (file.samplerate, file.channels) == (SAMPLE_RATE, 1):
            return file.frames / SAMPLE_RATE
    return None


def _summarize_load_errors(corpus: Corpus) -> Iterator[str]:
    for split, cuts in corpus.items():
        effect = "excluded from train" if split == "train" else f"scored as deletions in {split}"
        for error, count in Counter(cut.load_error for cut in cuts if cut.load_error).items():
            yield f"{error} ({count} {'cut' if count == 1 else 'cuts'} {effect}.)"


def detect_modalities(cuts: Sequence[Utterance]) -> str:
    """Return `audio`, `video` or `both`: the modalities that enough `cuts` have to train on."""
    audio_count, video_count = sum(bool(c.audio) for c in cuts), sum(bool(c.video) for c in cuts)
    if min(audio_count, video_count) >= MIN_MODALITY_FRACTION * max(audio_count, video_count):
        return "both"
    return "audio" if audio_count > video_count else "video"
