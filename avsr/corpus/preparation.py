"""Conversion of entries to a data directory: one manifest per split, and extracted audio."""

import io
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from avsr.base import Executor, UserError, check_output, guard_outputs, remove_output, write_bytes
from avsr.base.cache import CacheMarker, get_file_signatures
from avsr.base.formatting import MAX_LISTED_NAMES
from avsr.corpus.archive import read_archived_samples
from avsr.corpus.entry import Entry, Splits, sanitize_id
from avsr.corpus.manifests import (
    AUDIO_MARKER,
    find_manifests,
    get_manifest_path,
    is_extracted_audio_directory,
    read_cuts,
    write_cuts,
)
from avsr.corpus.splits import MAIN_SPLITS
from avsr.corpus.utterance import Utterance, VideoInfo
from avsr.media.audio import SAMPLE_RATE, Samples, decode_samples, read_samples
from avsr.media.container import MediaError, open_container
from avsr.media.probe import describe_length_mismatch
from avsr.media.rng import hash_to_seed

log = logging.getLogger(__name__)

GENERATED_MARKER = "generated"  # an empty file that marks a data directory as synthetic
_WAV_GLOB = f"*-{'[0-9a-f]' * 16}.wav"  # the names that `_extract_recording` gives
_OVERRUN_TOLERANCE = 0.5  # seconds by which a cut may exceed its recording, and be trimmed


class _Source(NamedTuple):
    """The fields of an `Entry` that determine its extracted audio."""

    recording: Path
    audio: Path | None
    channels: tuple[int, ...] | None
    archive_offset: int | None


@dataclass(frozen=True)
class _ExtractedRecording:
    duration: float = 0.0
    audio: Path | None = None
    video_info: VideoInfo | None = None
    load_error: str | None = None
    warning: str | None = None


def prepare(
    splits: Splits, directory: Path, executor: Executor | None = None, generated: bool = False
) -> None:
    """Write `directory/<split>.jsonl.gz` and `directory/audio/`, unless they are up to date.

    `generated` marks the data as synthetic, which reports then state.
    """
    _check_splits(splits)
    directory = directory.resolve()
    splits = {name: sorted(splits[name], key=lambda entry: entry.id) for name in sorted(splits)}
    sources = list(dict.fromkeys(_get_source(e) for entries in splits.values() for e in entries))
    paths = [path for source in sources for path in (source.recording, source.audio) if path]
    manifests = [get_manifest_path(directory, name) for name in splits]
    with guard_outputs("prepare", {directory: ()}, paths):
        signatures = get_file_signatures(paths)
        marker = CacheMarker(directory / "audio", directory, splits, signatures, generated)
        is_complete = marker.is_up_to_date(quiet=True) and all(map(Path.is_file, manifests))
        if is_complete and not _has_recovered_cut(splits, directory):
            log.info("%s is up to date.", directory / "audio")
            return
        for path in [*manifests, directory / GENERATED_MARKER]:
            check_output(path)
        _remove_stale_outputs(directory, paths)
        extract = partial(_extract_recording, directory)
        results = (executor or Executor()).map(extract, sources, "Extracting audio")
        recordings = dict(zip(sources, results, strict=True))
        _log_warnings(recording.warning for recording in recordings.values())
        if generated:
            write_bytes(directory / GENERATED_MARKER, b"")
        _write_manifests(splits, recordings, directory)
        marker.write()


def _check_splits(splits: Splits) -> None:
    for name in MAIN_SPLITS:
        if not splits.get(name):
            raise UserError(f"The {name} split would be empty; add utterances, or change --split.")
    first_uses: dict[str, str] = {}
    for name, entries in splits.items():
        for entry in entries:
            if entry.id in first_uses:
                raise UserError(
                    f"The id {entry.id} is used twice, for {first_uses[entry.id]} and "
                    f"for {entry.recording} in {name}; remove or rename one."
                )
            first_uses[entry.id] = f"{entry.recording} in {name}"


def _remove_stale_outputs(directory: Path, input_paths: Iterable[Path]) -> None:
    """Delete the extracted audio and the manifests of an earlier run, and no other file."""
    audio_directory = directory / "audio"
    wav_paths = set(audio_directory.glob(_WAV_GLOB))
    if wav_paths and not is_extracted_audio_directory(audio_directory):
        raise UserError(f"avsr did not write {min(wav_paths)}; choose a new directory.")
    if wav_paths and (
        inputs := {*map(Path.resolve, wav_paths)} & {*map(Path.resolve, input_paths)}
    ):
        raise UserError(f"{min(inputs)} is an input and would be replaced; choose a new directory.")
    for path in [*find_manifests(directory).values(), directory / GENERATED_MARKER]:
        remove_output(path)
    write_bytes(audio_directory / AUDIO_MARKER, b"")
    for path in wav_paths:
        path.unlink()


def _get_source(entry: Entry) -> _Source:
    audio = entry.audio and entry.audio.absolute()
    return _Source(entry.recording.absolute(), audio, entry.channels, entry.archive_offset)


def _has_recovered_cut(splits: Splits, directory: Path) -> bool:
    """Return whether a cut that has a load error in `directory` is now readable.

    A change of permissions or a transient I/O error leaves a file's size and mtime as they were.
    """
    decode = cache(lambda source: _decode_recording(source)[0])
    for name, entries in splits.items():
        failed_ids = {c.id for c in read_cuts(get_manifest_path(directory, name)) if c.load_error}
        retried = (_make_cut(e, decode(_get_source(e))) for e in entries if e.id in failed_ids)
        if any(cut.load_error is None for cut in retried):
            return True
    return False


def _extract_recording(directory: Path, source: _Source) -> _ExtractedRecording:
    """Check a recording, and write its audio as WAV."""
    recording, samples = _decode_recording(source)
    if samples is None:
        return recording
    keys = [str(source.recording), str(source.audio)]
    if source.channels or source.archive_offset is not None:
        keys += [str(source.channels), str(source.archive_offset)]
    name = f"{sanitize_id(source.recording.stem)[:40]}-{hash_to_seed(*keys):016x}"
    wav_path = directory / "audio" / f"{name}.wav"
    # Encode in memory, so that a full disk raises an OSError that states the reason.
    soundfile.write(buffer := io.BytesIO(), samples, SAMPLE_RATE, format="WAV")
    write_bytes(wav_path, buffer.getbuffer())
    return replace(recording, audio=wav_path)


def _decode_recording(source: _Source) -> tuple[_ExtractedRecording, Samples | None]:
    """Return the recording's properties, and its audio, padded to the longer stream's length."""
    path = source.recording
    try:
        samples, video_end, video_info = _read_streams(source)
    except MediaError as error:
        return _ExtractedRecording(load_error=str(error)), None
    if not samples.any():
        if not video_info:
            load_error = f"{path} has no video and is silent; replace it."
            return _ExtractedRecording(load_error=load_error), None
        warning = f"{source.audio or path} has no audio, so only the video is used."
        return _ExtractedRecording(video_end, None, video_info, warning=warning), None
    mismatch = describe_length_mismatch(len(samples) / SAMPLE_RATE, video_end or None)
    samples = np.pad(samples, (0, max(round(video_end * SAMPLE_RATE) - len(samples), 0)))
    recording = _ExtractedRecording(
        len(samples) / SAMPLE_RATE, None, video_info, warning=mismatch and f"{path}: {mismatch}."
    )
    return recording, samples


def _read_streams(source: _Source) -> tuple[Samples, float, VideoInfo | None]:
    """Return the samples, the video's end time or 0, and the video's properties."""
    path, audio_path, channels, archive_offset = source
    if archive_offset is not None and audio_path is None:
        return read_archived_samples(path, archive_offset, channels), 0.0, None
    with open_container(path) as container:
        if audio_path is None:
            samples = decode_samples(container, channels=channels)
        elif archive_offset is None:
            samples = read_samples(audio_path, channels=channels)
        else:
            samples = read_archived_samples(audio_path, archive_offset, channels)
        video_end, fps = container.measure_stream_ends().get("video", 0.0), container.frame_rate
        frame_count = round(video_end * fps)
        video_info = VideoInfo(fps, frame_count, *container.display_size) if video_end else None
    return samples, video_end, video_info


def _write_manifests(
    splits: Splits, recordings: dict[_Source, _ExtractedRecording], directory: Path
) -> None:
    readable_count = 0
    for name, entries in splits.items():
        cuts = [_make_cut(entry, recordings[_get_source(entry)]) for entry in entries]
        write_cuts(get_manifest_path(directory, name), cuts)
        _log_warnings(cut.load_error for cut in cuts)
        readable_count += sum(cut.load_error is None for cut in cuts)
        log.info("%s: %d cuts", get_manifest_path(directory, name), len(cuts))
    if not readable_count:
        raise UserError("No recording of the corpus could be read; see the reasons above.")


def _make_cut(entry: Entry, recording: _ExtractedRecording) -> Utterance:
    make_cut = partial(Utterance, entry.id, entry.speaker, entry.words)
    if load_error := recording.load_error or _describe_range_error(entry, recording.duration):
        duration = max((entry.end or 0.0) - entry.start, 0.0)
        return make_cut(entry.start, duration, None, None, load_error=load_error)
    time_range = entry.start, min(entry.end or recording.duration, recording.duration)
    start, end = (round(time * SAMPLE_RATE) / SAMPLE_RATE for time in time_range)
    duration = round(end - start, 7)
    word_times = np.clip(np.array(entry.word_times or ()) - start, 0, duration).round(6).tolist()
    return make_cut(
        start,
        duration,
        audio=recording.audio,
        video=entry.landmarks or (entry.recording.absolute() if recording.video_info else None),
        word_times=tuple(map(tuple, word_times)) or None,
        video_info=None if entry.landmarks else recording.video_info,
    )


def _describe_range_error(entry: Entry, duration: float) -> str | None:
    """Return an error message if `entry` lies outside a recording of `duration` seconds."""
    end = (entry.word_times and entry.word_times[-1][1]) or entry.end or duration
    if entry.start < duration and end <= duration + _OVERRUN_TOLERANCE:
        return None
    return (
        f"{entry.recording} ends at {duration:.2f} s, but {entry.id} runs from {entry.start:.2f} "
        f"to {end:.2f} s; check the times, and that the file is complete."
    )


def _log_warnings(messages: Iterable[str | None]) -> None:
    unique_messages = list(dict.fromkeys(filter(None, messages)))
    for message in unique_messages[:MAX_LISTED_NAMES]:
        log.warning("%s", message)
    if len(unique_messages) > MAX_LISTED_NAMES:
        log.warning("... and %d more.", len(unique_messages) - MAX_LISTED_NAMES)
