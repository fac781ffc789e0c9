"""Audio decoding to mono 16 kHz samples, aligned by timestamp to the container's timeline."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from avsr.media.container import Container, MediaError, open_container
from avsr.media.downmix import Downmixer

SAMPLE_RATE = 16000

Samples = NDArray[np.float32]

# Containers round timestamps. A larger jump (seconds) is a real gap or accumulated drift.
_TIMESTAMP_TOLERANCE = 0.025
# Seconds of input that decoders and the resampler need before their output is valid.
_PREROLL = 0.25


def read_samples(
    path: str | Path,
    start: float = 0.0,
    end: float | None = None,
    channels: Sequence[int] | None = None,
) -> Samples:
    """Decode (samples,) from `start` to `end` seconds; the result is empty if there is no audio.

    Sample `n` is at `start + n / SAMPLE_RATE` on the container's timeline: a delayed start and any
    gaps are filled with zeros. `channels` has the 0-based indices to downmix; the default is all.
    """
    with open_container(path) as container:
        return decode_samples(container, start, end, channels)


def decode_samples(
    container: Container,
    start: float = 0.0,
    end: float | None = None,
    channels: Sequence[int] | None = None,
) -> Samples:
    """Decode samples as `read_samples` does, from an open container."""
    downmixer = Downmixer()
    samples = _decode_mono(container, start, end, channels, downmixer)
    if not downmixer.fit():
        return samples
    # Decode again in this rare case, so that memory use never grows with the channel count.
    del samples
    with open_container(container.path) as reopened:
        return _decode_mono(reopened, start, end, channels, downmixer)


def _decode_mono(
    container: Container,
    start: float,
    end: float | None,
    channels: Sequence[int] | None,
    downmixer: Downmixer,
) -> Samples:
    start_index = round(start * SAMPLE_RATE)
    max_count = None if end is None else max(round(end * SAMPLE_RATE) - start_index, 0)
    # A bytearray grows in place, whereas concatenating blocks would double the peak memory.
    buffer, sample_count = bytearray(), 0
    for block_index, planes in _iter_blocks(container, start - _PREROLL):
        block = downmixer.mix_block(_select_channels(planes, channels, container.path))
        gap = block_index - start_index - sample_count
        block = np.pad(block, (gap, 0)) if gap > 0 else block[-gap:]
        buffer += block.tobytes()
        sample_count += len(block)
        if max_count is not None and sample_count >= max_count:
            break
    samples = np.frombuffer(buffer, dtype=np.float32)[:max_count]
    return np.nan_to_num(samples, copy=False, posinf=0.0, neginf=0.0)


def _select_channels(planes: Samples, channels: Sequence[int] | None, path: Path) -> Samples:
    if channels is None:
        return planes
    if not channels or not all(0 <= index < len(planes) for index in channels):
        raise MediaError(
            f"{path} has {len(planes)} audio channel(s), so channels must be from 0 to "
            f"{len(planes) - 1}, got {list(channels)}."
        )
    return planes[list(channels)]


def _iter_blocks(container: Container, start: float) -> Iterator[tuple[int, Samples]]:
    """Yield (timeline index of the first sample, resampled (channels, samples) block)."""
    runs = itertools.groupby(_iter_frames_by_run(container, start), key=lambda pair: pair[0])
    for run_start, pairs in runs:
        sample_index = round(run_start * SAMPLE_RATE)
        resampler = av.AudioResampler(format="flt", rate=SAMPLE_RATE, frame_size=SAMPLE_RATE // 2)
        frames = itertools.chain((frame for _, frame in pairs), [None])  # None flushes
        for output in itertools.chain.from_iterable(map(resampler.resample, frames)):
            interleaved = np.asarray(output.to_ndarray(), np.float32).reshape(output.samples, -1)
            yield sample_index, np.ascontiguousarray(interleaved.T)
            sample_index += output.samples


def _iter_frames_by_run(
    container: Container, start: float
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield (start time of the run, frame). A run is contiguous audio in one sample format."""
    if (stream := container.audio) is None:
        return
    run_start, expected_time, run_format = 0.0, 0.0, None
    for frame in container.decode_stream(stream, start):
        time = expected_time if frame.pts is None else container.to_seconds(frame.pts, stream)
        frame_format = (frame.rate, frame.format.name, frame.layout.name)
        # A small backward jump is drift. A large one is a timestamp reset between concatenated
        # files, after which the run continues.
        has_overlap = _TIMESTAMP_TOLERANCE < expected_time - time < _PREROLL
        if run_format is None or time - expected_time > _TIMESTAMP_TOLERANCE or has_overlap:
            run_start = expected_time = time
        elif frame_format != run_format:
            run_start = expected_time
        run_format = frame_format
        expected_time += frame.samples / frame.rate
        yield run_start, frame
