"""Synthetic media files with a flash and a beep at known times."""

from fractions import Fraction

import av
import numpy as np

from avsr.media.audio import SAMPLE_RATE

FLASH_TIME = 1.2


def make_flash_frames(times, size=(64, 48)):
    """Yield (time, RGB image) pairs that are dark before FLASH_TIME, and bright after it."""
    for time in times:
        yield time, np.full((size[1], size[0], 3), 220 if time >= FLASH_TIME - 1e-6 else 30, "u1")


def make_beep(rate, seconds=2.0, channels=1, at=FLASH_TIME):
    """Return (channels, samples) of silence, with a 0.2 s tone of amplitude 0.5 from time `at`."""
    time = np.arange(round(seconds * rate)) / rate
    tone = 0.5 * np.sin(2 * np.pi * 1000 * (time - at)) * ((time >= at) & (time < at + 0.2))
    tone += np.random.default_rng(0).normal(0, 1e-3, len(time))
    return np.tile(tone.astype(np.float32), (channels, 1))


def find_onset(samples):
    return np.argmax(np.abs(samples) > 0.25) / SAMPLE_RATE


def write_clip(
    path,
    frames=(),
    samples=None,
    *,
    video_codec="libx264",
    audio_codec="aac",
    frame_period=Fraction(1, 25),
    rate=16000,
    audio_start=0.0,
    audio_gap=None,
    configure_video=lambda stream: None,
    options=None,
):
    """Encode (time, RGB) `frames` and (channels, n) `samples`, omitting the range `audio_gap`."""
    frames = list(frames)
    with av.open(f"file:{path}", "w", options=options) as file:
        packets = []
        if frames:
            video = file.add_stream(video_codec, rate=1 / frame_period)
            video.codec_context.height, video.codec_context.width = frames[0][1].shape[:2]
            video.codec_context.thread_count = 1
            configure_video(video)
        if samples is not None:
            layout = "mono" if len(samples) == 1 else "stereo"
            audio = file.add_stream(audio_codec, rate=rate, layout=layout)
            audio.codec_context.bit_rate = 64000
        for time, image in frames:
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = round(time / frame_period), frame_period
            packets += video.encode(frame.reformat(format="yuv420p", threads=1))
        packets += video.encode() if frames else []
        for start in range(0, 0 if samples is None else samples.shape[1], rate // 10):
            if audio_gap and audio_gap[0] <= start / rate < audio_gap[1]:
                continue
            block = np.ascontiguousarray(samples[:, start : start + rate // 10])
            frame = av.AudioFrame.from_ndarray(block, format="fltp", layout=layout)
            frame.rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = start + round(audio_start * rate)
            packets += audio.encode(frame)
        packets += audio.encode() if samples is not None else []
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def write_flash_and_beep(path, seconds=2.0, **kwargs):
    """Write a 25 fps clip in which the flash and the beep start at the same time."""
    samples = make_beep(kwargs.get("rate", 16000), seconds, kwargs.pop("channels", 1))
    return write_clip(path, make_flash_frames(np.arange(25 * seconds) / 25), samples, **kwargs)
