"""Writer of one speaker's recording and labels in CUAVE's layout."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import soundfile

from avsr.base import Pixels
from avsr.corpus import TimedWord
from avsr.media import SAMPLE_RATE, Samples

FRAME_RATE = Fraction(30000, 1001)
MP2_DELAY = 481  # the encoder delay, in samples


def get_speaker_paths(corpus: Path, speaker_id: int) -> dict[str, Path]:
    """Return the paths of a speaker's video, labels and, for an odd `speaker_id`, audio."""
    if speaker_id % 2:
        suffixes = {"video": "MPG", "audio": "WAV", "labels": "LAB"}
        return {k: corpus / k / f"S{speaker_id:02d}M.{suffix}" for k, suffix in suffixes.items()}
    return {
        "video": corpus / f"individuals/videos/s{speaker_id:02d}.mpg",
        "labels": corpus / f"individuals/labels/s{speaker_id:02d}f.lab",
    }


def write_speaker(
    corpus: Path,
    speaker_id: int,
    images: Iterable[Pixels],
    samples: Samples,
    still_words: Sequence[TimedWord],
    moving_words: Sequence[TimedWord],
) -> None:
    """Write one of CUAVE's two layouts and label formats, by the parity of `speaker_id`."""
    paths = get_speaker_paths(corpus, speaker_id)
    if speaker_id % 2:
        _write_mpeg(_create_parent(paths["video"]), images, None)
        soundfile.write(_create_parent(paths["audio"]), samples, SAMPLE_RATE)
        lines = [
            "#Normal in 100ns",
            *map(_format_ticks, still_words),
            "#Moving",
            *map(_format_ticks, moving_words),
        ]
    else:
        _write_mpeg(_create_parent(paths["video"]), images, samples)
        lines = [
            "# Normal",
            *map(_format_minutes, still_words),
            "# Moving",
            *map(_format_minutes, moving_words),
        ]
    _create_parent(paths["labels"]).write_text("\n".join(lines) + "\n", newline="\r\n")


def _create_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _format_ticks(word: TimedWord) -> str:
    return f"{word.start * 1e7:.0f} {word.end * 1e7:.0f} {word.word}"


def _format_minutes(word: TimedWord) -> str:
    start, end = (f"{time // 60:02.0f}:{time % 60:06.3f}" for time in (word.start, word.end))
    return f"{start} {end} {word.word}"


def _write_mpeg(path: Path, images: Iterable[Pixels], samples: Samples | None) -> None:
    with av.open(f"file:{path}", "w", format="vob") as container:
        codec_options = {"qmin": "3", "qmax": "3", "g": "15", "threads": "1"}
        video = container.add_stream("mpeg2video", FRAME_RATE, codec_options)
        if samples is not None:
            audio = container.add_stream("mp2", SAMPLE_RATE, {"b": "96k"}, layout="mono")
        for index, image in enumerate(images):
            if index == 0:
                video.codec_context.height, video.codec_context.width = image.shape[:2]
            container.mux(video.encode(_make_video_frame(image, index)))
            if samples is not None:
                container.mux(audio.encode(_make_audio_frame(samples, index)))
        container.mux(video.encode(None))
        if samples is not None:
            container.mux(audio.encode(None))


def _make_video_frame(image: Pixels, index: int) -> av.VideoFrame:
    planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
    frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
    frame.pts = index
    return frame


def _make_audio_frame(samples: Samples, index: int) -> av.AudioFrame:
    """Return the audio of video frame `index`, advanced to compensate for MP2_DELAY."""
    first, last = (round(n * SAMPLE_RATE / FRAME_RATE) + MP2_DELAY for n in (index, index + 1))
    block = samples[first:last]
    frame = av.AudioFrame.from_ndarray(
        np.pad(block, (0, last - first - len(block)))[None], "flt", "mono"
    )
    frame.sample_rate, frame.pts = SAMPLE_RATE, first
    return frame
