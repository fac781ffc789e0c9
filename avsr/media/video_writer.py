"""Encoding of images and optional audio as an MP4 file."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from avsr.base import Pixels, atomic_write
from avsr.media.audio import SAMPLE_RATE, Samples

H264_OPTIONS = {"preset": "superfast", "crf": "18", "threads": "1"}
# The default bit rate is more than 16 kHz audio can use, and the encoder may then never terminate.
AAC_OPTIONS = {"b": "48k", "aac_coder": "fast"}


def write_video(path: Path, images: Iterable[Pixels], frame_rate: int, samples: Samples) -> None:
    """Encode RGB `images` of even height and width. Empty `samples` give no audio stream."""
    with atomic_write(path) as temporary, av.open(f"file:{temporary}", "w", format="mp4") as file:
        video = file.add_stream("libx264", frame_rate, H264_OPTIONS)
        audio = (
            file.add_stream("aac", SAMPLE_RATE, AAC_OPTIONS, layout="mono")
            if len(samples)
            else None
        )
        for index, image in enumerate(images):
            if index == 0:
                video.codec_context.height, video.codec_context.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, "rgb24").reformat(format="yuv420p", threads=1)
            frame.pts = index
            file.mux(video.encode(frame))
            start, end = (n * SAMPLE_RATE // frame_rate for n in (index, index + 1))
            if audio and start < len(samples):
                block = np.ascontiguousarray(samples[None, start:end])
                audio_frame = av.AudioFrame.from_ndarray(block, "flt", "mono")
                audio_frame.sample_rate, audio_frame.pts = SAMPLE_RATE, start
                file.mux(audio.encode(audio_frame))
        file.mux(video.encode(None))
        if audio:
            file.mux(audio.encode(None))
