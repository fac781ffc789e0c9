"""Reading and writing of avsr's Lhotse cut manifests.

The reader parses plain JSON, because importing Lhotse imports torch. A cut's recording has a source
for the audio, and a source with no audio channels for the video. Its `custom` field holds
`video_path`, `problem` (the load error), and `<name>` and `<name>_start` for each array.
"""

from __future__ import annotations

import functools
import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import soundfile

from avsr.base import UserError, write_bytes
from avsr.corpus.relocation import relocate_cuts
from avsr.corpus.utterance import StoredArray, Utterance, VideoInfo
from avsr.media import SAMPLE_RATE

if TYPE_CHECKING:
    import lhotse

SUFFIX = ".jsonl.gz"
JSON_SUFFIXES = (".json", ".json.gz")  # one array of records
AUDIO_MARKER = ".avsr-audio"  # an empty file beside the audio that `prepare` extracts

Record = dict[str, Any]


def get_manifest_path(directory: Path, split: str) -> Path:
    return directory / f"{split}{SUFFIX}"


def find_manifests(directory: Path) -> dict[str, Path]:
    """Return the manifests in a data directory, by split."""
    paths = sorted(directory.glob(f"[!.]*{SUFFIX}"))
    return {path.name.removesuffix(SUFFIX): path for path in paths}


def is_extracted_audio_directory(path: Path) -> bool:
    """Return whether `path` is the `audio` of a data directory. avsr 0.2 marked its parent."""
    markers = path / AUDIO_MARKER, path.parent / ".avsr-data"
    return path.name == "audio" and any(map(os.path.exists, markers))


def read_cuts(path: str | Path) -> list[Utterance]:
    """Read a manifest that `write_cuts` wrote, preserving its order."""
    cuts = []
    for line_number, record in read_records(Path(path)):
        try:
            cuts.append(_parse_cut(record))
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UserError(
                f"{path}, line {line_number}, is not a cut with one supervision and its speaker; "
                "import other Lhotse manifests with local/prepare_custom.py."
            ) from None
    return relocate_cuts(cuts, Path(path))


def read_records(path: Path) -> Iterator[tuple[int, Record]]:
    """Yield (line number, JSON object) for each line of a .jsonl or .jsonl.gz file.

    The items of a .json file are numbered from 1 instead.
    """
    if not path.is_file():
        raise UserError(f"There is no manifest {path}; prepare the corpus first.")
    open_file: Any = gzip.open if path.suffix == ".gz" else open
    line_number = 1
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as lines:
            if path.name.lower().endswith(JSON_SUFFIXES):
                content = json.load(lines)
                yield from enumerate(content if isinstance(content, list) else [content], start=1)
            for line_number, line in enumerate(lines, start=1):
                if line.strip():
                    yield line_number, json.loads(line)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
        raise UserError(
            f"{path} is corrupt or is not a Lhotse manifest (line {line_number}); write it again."
        ) from None


def _parse_cut(record: Record) -> Utterance:
    [supervision] = record["supervisions"]
    custom, start = record.get("custom") or {}, float(record["start"])
    sources = record["recording"]["sources"] if "recording" in record else ()
    items = (supervision.get("alignment") or {}).get("word") or []
    times = [(round(t - start, 6), round(t + duration - start, 6)) for _, t, duration, *_ in items]
    return Utterance(
        id=record["id"],
        speaker=supervision["speaker"],
        words=tuple(supervision.get("text", "").split()),
        start=start,
        duration=float(record["duration"]),
        audio=next((Path(source["source"]) for source in sources if source["channels"]), None),
        video=Path(custom["video_path"]) if "video_path" in custom else None,
        word_times=tuple(times) or None,
        arrays={
            name: _parse_array(field, custom.get(f"{name}_start", 0.0))
            for name, field in custom.items()
            if isinstance(field, dict) and "frame_shift" in field
        },
        load_error=custom.get("problem"),
        video_info=next((VideoInfo(**s["video"]) for s in sources if "video" in s), None),
    )


def _parse_array(field: Record, start: float) -> StoredArray:
    path = Path(field["array"]["storage_path"], field["array"]["storage_key"])
    return StoredArray(path, tuple(field["array"]["shape"]), field["frame_shift"], start)


def write_cuts(path: str | Path, cuts: Iterable[Utterance]) -> None:
    """Write a Lhotse cut manifest. The output bytes depend only on `cuts`."""
    make_recording = functools.cache(_make_recording)
    records = (
        _make_cut(cut, make_recording(cut.audio, cut.video, cut.video_info)).to_dict()
        for cut in cuts
    )
    content = "".join(json.dumps(record) + "\n" for record in records).encode()
    is_gzip = Path(path).suffix == ".gz"
    write_bytes(Path(path), gzip.compress(content, 6, mtime=0) if is_gzip else content)


def _make_recording(
    audio: Path | None, video: Path | None, video_info: VideoInfo | None
) -> lhotse.Recording | None:
    import lhotse

    sources, sample_rate = [], SAMPLE_RATE
    if video and video_info:
        name, sample_count = video.stem, round(video_info.num_frames / video_info.fps * sample_rate)
        info = lhotse.audio.VideoInfo(**vars(video_info))
        sources.append(lhotse.AudioSource("file", [], str(video.absolute()), info))
    if audio:
        try:
            with soundfile.SoundFile(audio) as file:
                name, sample_count, sample_rate = audio.stem, file.frames, file.samplerate
        except soundfile.LibsndfileError:
            raise UserError(f"{audio} cannot be read; prepare the corpus again.") from None
        sources.insert(0, lhotse.AudioSource("file", [0], str(audio.absolute())))
    if not sources:
        return None
    return lhotse.Recording(name, sources, sample_rate, sample_count, sample_count / sample_rate)


def _make_cut(cut: Utterance, recording: lhotse.Recording | None) -> lhotse.MonoCut:
    import lhotse

    optional = {"video_path": cut.video and str(cut.video.absolute()), "problem": cut.load_error}
    custom: Record = {key: value for key, value in optional.items() if value is not None}
    for name, array in cut.arrays.items():
        path, shape = array.path.absolute(), [int(size) for size in array.shape]
        stored = lhotse.array.Array("numpy_files", str(path.parent), path.name, shape)
        # Lhotse rejects an array that starts after its cut, as the first video frame usually does.
        custom[name] = lhotse.array.TemporalArray(stored, 0, float(array.frame_shift), cut.start)
        custom[f"{name}_start"] = float(array.start)
    # In Lhotse, a supervision is relative to the cut, but its alignment is to the recording.
    items = [
        lhotse.supervision.AlignmentItem(word, round(cut.start + start, 6), round(end - start, 6))
        for word, (start, end) in zip(cut.words, cut.word_times or (), strict=False)
    ]
    supervision = lhotse.SupervisionSegment(
        id=cut.id,
        recording_id=recording.id if recording else cut.id,
        start=0.0,
        duration=cut.duration,
        text=" ".join(cut.words),
        speaker=cut.speaker,
        alignment={"word": items} if items else None,
    )
    return lhotse.MonoCut(
        cut.id,
        cut.start,
        cut.duration,
        0,
        [supervision],
        recording=recording,
        custom=custom or None,
    )
