"""Import of Lhotse manifests from other tools: cuts, or recordings with supervisions.

Records are read as plain JSON. Lhotse's classes import torch, and reject the extra or missing keys
of manifests that other programs wrote.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from avsr.base import UserError, format_list, prefix_errors
from avsr.corpus.entry import UNKNOWN_SPEAKER, UNSPLIT, Entry, Splits, resolve_path, sanitize_id
from avsr.corpus.labels import TimedWord, is_silence
from avsr.corpus.manifests import Record, read_records
from avsr.corpus.splits import find_split_name

log = logging.getLogger(__name__)

# A key that identifies each kind of record, in order of precedence.
_KINDS = {
    "sources": "recording",
    "num_features": "features",
    "supervisions": "cut",
    "recording_id": "supervision",
}
_TIME_TOLERANCE = 0.05  # seconds


@dataclass(frozen=True)
class _Item:
    path: Path
    line_number: int
    split: str
    record: Record


@dataclass(frozen=True)
class _Segment:
    """One occurrence of a supervision in a cut."""

    entry: Entry  # without word times
    alignment: tuple[TimedWord, ...]
    duration: float
    is_inside_cut: bool
    is_inside_recording: bool
    cut_duration: float
    # `save_audios` gives a cut its own recording, but leaves the alignment on the old timeline.
    is_saved: bool


def read_manifests(paths: Sequence[Path]) -> Splits:
    """Create an entry for each supervision, in the split that its file name contains, if any.

    If a split has both cuts and supervisions, the cuts are assumed to be derived from them.
    """
    items = _read_items(paths)
    recordings = {}
    for item in items["recording"]:
        with _handle_item_errors(item):
            recordings[item.split, item.record["id"]] = item.record
            recordings[UNSPLIT, item.record["id"]] = item.record
    cut_splits = {item.split for item in items["cut"]}
    segments: dict[str, list[_Segment]] = defaultdict(list)
    original_starts = {}
    for item in items["cut"]:
        with _handle_item_errors(item):
            segments[item.split] += _iter_segments(item, item.record, recordings)
    for item in items["supervision"]:
        with _handle_item_errors(item):
            original_starts[sanitize_id(str(item.record["id"]))] = float(item.record["start"])
            if not cut_splits or (item.split and not cut_splits & {item.split, UNSPLIT}):
                cut = {"start": 0.0, "supervisions": [item.record]}
                segments[item.split] += _iter_segments(item, cut, recordings)
    splits = {
        split: _add_word_times(_select_segments(split_segments), original_starts)
        for split, split_segments in segments.items()
    }
    if not any(splits.values()):
        raise UserError(f"{paths[0]} has no supervisions; give cuts, or a directory that has them.")
    return splits


def get_record_kind(record: object) -> str | None:
    """Return "recording", "features", "cut" or "supervision", or None for another JSON value."""
    keys = record if isinstance(record, dict) else ()
    return next((kind for key, kind in _KINDS.items() if key in keys), None)


def _read_items(paths: Sequence[Path]) -> dict[str, list[_Item]]:
    """Return the records in `paths` by kind."""
    items = defaultdict(list)
    for path in paths:
        split = find_split_name(path.name) or UNSPLIT
        for line_number, record in read_records(path):
            item = _Item(path, line_number, split, record)
            with _handle_item_errors(item):
                if record.get("type") in ("MixedCut", "PaddingCut"):
                    raise UserError("the cut is mixed or padded; apply `CutSet.save_audios` first.")
                if not (kind := get_record_kind(record)):
                    raise ValueError(record)
                items[kind].append(item)
    return items


@contextmanager
def _handle_item_errors(item: _Item) -> Iterator[None]:
    with prefix_errors(f"{item.path}:{item.line_number}"):
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            detail = f"it has no {error}" if isinstance(error, KeyError) else ""
            raise UserError(
                f"this is not a Lhotse cut, recording or supervision{detail and f' ({detail})'}; "
                "correct it, or move the file elsewhere."
            ) from None


def _iter_segments(
    item: _Item, cut: Record, recordings: dict[tuple[str, str], Record]
) -> Iterator[_Segment]:
    for supervision in cut["supervisions"]:
        recording_id = supervision.get("recording_id", "")
        recording = (
            cut.get("recording")
            or recordings.get((item.split, recording_id))
            or recordings.get((UNSPLIT, recording_id))
        )
        if recording is None and "id" not in cut:
            raise UserError(
                f"the recording {recording_id} is not listed; "
                "give the directory with both manifests."
            )
        entry = _make_entry(cut, supervision, recording or {}, item.path.parent)
        offset, duration = float(supervision["start"]), float(supervision["duration"])
        cut_duration = float(cut.get("duration") or "inf")
        recording_duration = float((recording or {}).get("duration") or "inf")
        yield _Segment(
            entry,
            _parse_alignment(supervision),
            duration,
            is_inside_cut=_is_inside(offset, offset + duration, 0.0, cut_duration),
            is_inside_recording=_is_inside(
                cut["start"] + offset, cut["start"] + offset + duration, 0.0, recording_duration
            ),
            cut_duration=cut_duration,
            is_saved=not cut["start"] and (recording or {}).get("id", recording_id) != recording_id,
        )


def _make_entry(cut: Record, supervision: Record, recording: Record, directory: Path) -> Entry:
    if supervision["duration"] < 0:
        raise UserError(f"{supervision['id']} has the duration {supervision['duration']}; fix it.")
    audio, channels = _select_audio(recording, supervision.get("channel", 0), cut.get("channel"))
    custom = cut.get("custom") or {}
    video = custom.get("video_path") or _find_video(recording)
    if "video" in custom:
        video = _find_video(custom["video"]) or _get_path(custom["video"]["sources"][0])
    start = float(cut["start"] + supervision["start"])
    return Entry(
        id=sanitize_id(str(supervision["id"])),
        speaker=sanitize_id(str(supervision.get("speaker") or UNKNOWN_SPEAKER)),
        words=tuple((supervision.get("text") or "").split()),
        recording=resolve_path(video or audio or f"the recording of {cut.get('id')}", directory),
        audio=resolve_path(audio, directory) if video and audio and audio != video else None,
        start=max(start, 0.0),
        end=start + supervision["duration"],
        channels=channels,
    )


def _select_audio(
    recording: Record, *channel_fields: int | list[int] | None
) -> tuple[str | None, tuple[int, ...] | None]:
    """Return the audio file, and the indexes of the channels in it, or None for all of them.

    The first of `channel_fields` that `recording` has is used. Of several files, the first is.
    """
    if any(transform["name"] != "Resample" for transform in recording.get("transforms") or ()):
        raise UserError(
            f"the recording {recording['id']} is perturbed, so it is not one plain file; "
            "apply `CutSet.save_audios` first."
        )
    sources = [s for s in recording.get("sources", ()) if s.get("channels") or not s.get("video")]
    for field in channel_fields:
        channels = field if isinstance(field, list) else [field]
        for source in sources:
            source_channels = source.get("channels") or [0]
            if indexes := [i for i, channel in enumerate(source_channels) if channel in channels]:
                is_complete = len(indexes) == len(source_channels)
                return _get_path(source), None if is_complete else tuple(indexes)
    return _get_path(sources[0]) if sources else None, None


def _find_video(recording: Record) -> str | None:
    return next((_get_path(s) for s in recording.get("sources", ()) if s.get("video")), None)


def _get_path(source: Record) -> str:
    if source["type"] != "file":
        raise UserError(
            f"the recording's source has the type {source['type']!r}, so it is not one plain "
            "file; apply `CutSet.save_audios` first."
        )
    return str(source["source"])


def _parse_alignment(supervision: Record) -> tuple[TimedWord, ...]:
    """Return the word alignment. An item is a list, or an object before Lhotse 1.8."""
    alignments = supervision.get("alignment") or {}
    rows = (
        (item["symbol"], item["start"], item["duration"]) if isinstance(item, dict) else item[:3]
        for item in alignments.get("word") or alignments.get("words") or ()
    )
    return tuple(
        TimedWord(str(symbol or ""), float(start), float(start + duration))
        for symbol, start, duration in rows
    )


def _select_segments(segments: list[_Segment]) -> list[_Segment]:
    """Keep one occurrence of each supervision: a cut also lists those that merely overlap it."""
    occurrences = defaultdict(list)
    for segment in segments:
        entry = segment.entry
        occurrences[entry.id, entry.speaker, entry.words, segment.duration].append(segment)
    selected: list[_Segment] = []
    truncated_ids = []
    for (segment_id, *_), group in occurrences.items():
        usable = [s for s in group if s.is_inside_cut or s.is_inside_recording]
        # A supervision that only overruns its file's end is trimmed or reported by `prepare`.
        usable = usable or [s for s in group if not s.is_saved and s.cut_duration >= s.duration]
        if not usable:
            truncated_ids.append(segment_id)
            continue
        best = min(usable, key=lambda s: (not s.is_inside_cut, s.cut_duration))
        # Equal cuts of other recordings are distinct utterances; `prepare` rejects their shared id.
        ties = (s for s in usable if s.is_inside_cut and s.cut_duration == best.cut_duration)
        selected += {(s.entry.recording, s.entry.audio): s for s in (best, *ties)}.values()
    if truncated_ids:
        log.warning("Skipped, with only part of their audio: %s.", format_list(truncated_ids))
    return selected


def _add_word_times(segments: list[_Segment], original_starts: dict[str, float]) -> list[Entry]:
    """Return the entries of `segments`, with word times where the alignment's origin is known."""
    # One saved alignment outside its supervision shows that the cuts were trimmed before saving.
    is_trimmed = any(
        s.is_saved and s.alignment and not _is_alignment_inside(s, 0.0) for s in segments
    )
    entries, unaligned_ids = [], []
    for segment in segments:
        entry = segment.entry
        if segment.alignment:
            shift = _find_shift(segment, original_starts.get(entry.id), is_trimmed)
            entry = _apply_alignment(entry, segment.alignment, shift)
            if entry.words and entry.word_times is None:
                unaligned_ids.append(entry.id)
        entries.append(entry)
    if unaligned_ids:
        hint = " `save_audios` does not shift alignments; add the original supervisions file."
        log.warning(
            "Used without word times, because the alignment does not match the supervision's text "
            "or times: %s.%s",
            format_list(unaligned_ids),
            hint if is_trimmed else "",
        )
    return entries


def _find_shift(segment: _Segment, original_start: float | None, is_trimmed: bool) -> float | None:
    """Return the seconds to add to the alignment's times, or None if that is unknown."""
    start, first, last = segment.entry.start, segment.alignment[0], segment.alignment[-1]
    shifts = []
    if segment.is_saved and original_start is not None:
        shifts.append(start - original_start)
    if not (segment.is_saved and is_trimmed):
        shifts.append(0.0)
    if abs(last.end - first.start - segment.duration) <= _TIME_TOLERANCE:
        shifts.append(start - first.start)
    if not segment.is_saved:
        shifts.append(start)  # some tools write times relative to the supervision
    return next((shift for shift in shifts if _is_alignment_inside(segment, shift)), None)


def _is_alignment_inside(segment: _Segment, shift: float) -> bool:
    """Return whether the aligned words lie inside the supervision, after adding `shift`."""
    start = segment.entry.start
    return all(
        _is_inside(item.start + shift, item.end + shift, start, start + segment.duration)
        for item in segment.alignment
        if not is_silence(item.word)
    )


def _is_inside(start: float, end: float, outer_start: float, outer_end: float) -> bool:
    return outer_start - _TIME_TOLERANCE <= start and end <= outer_end + _TIME_TOLERANCE


def _apply_alignment(entry: Entry, alignment: Sequence[TimedWord], shift: float | None) -> Entry:
    # Lhotse's GRID recipe leaves the pause label `sp` in the text.
    pause_labels = {item.word for item in alignment if is_silence(item.word)}
    words = tuple(word for word in entry.words if word not in pause_labels)
    items = [item for item in alignment if item.word not in pause_labels]
    if shift is None or len(items) != len(words):
        return replace(entry, words=words)
    times = tuple((round(item.start + shift, 8), round(item.end + shift, 8)) for item in items)
    return replace(entry, words=words, word_times=times or None)
