"""Lhotse cuts whose video is decoded by avsr, through PyAV.

Lhotse's decoder requires torchcodec and the system's FFmpeg libraries, and selects frames by index.
This one needs neither, and selects them by timestamp, so they stay aligned with the audio.
"""

import math
from pathlib import Path
from typing import Any

import cv2
import lhotse
import numpy as np
import torch
from lhotse.utils import compute_num_samples

from avsr.media import read_frames

_LOOKBACK = 1.0  # seconds decoded before a cut, to include the frame displayed at its start


class PyAvRecording(lhotse.Recording):
    """A `lhotse.Recording` with video. Without an audio source, its audio is silence."""

    def load_audio(
        self, channels: Any = None, offset: float = 0.0, duration: float | None = None
    ) -> np.ndarray:
        if self.num_channels:
            return super().load_audio(channels, offset, duration)
        sample_count = compute_num_samples(duration or self.duration - offset, self.sampling_rate)
        return np.zeros((1, sample_count), np.float32)

    def load_video(
        self,
        channels: Any = None,
        offset: float = 0.0,
        duration: float | None = None,
        with_audio: bool = True,
        force_consistent_duration: bool = True,
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return uint8 RGB (frames, 3, height, width) at `video.fps`, and (1, samples) or None.

        Each output frame is the one on display at the center of its period, or black if none is.
        """
        info, duration = self.video, duration or self.duration - offset
        video = np.zeros(
            (compute_num_samples(duration, info.fps), info.height, info.width, 3), "u1"
        )
        frames = list(read_frames(self._video_source.source, offset - _LOOKBACK, offset + duration))
        centers = offset + (np.arange(len(video)) + 0.5) / info.fps
        for image, count in zip(
            video, np.searchsorted([f.time for f in frames], centers), strict=True
        ):
            if count:
                image[:] = cv2.resize(frames[count - 1].rgb, (info.width, info.height))
        audio = (
            torch.from_numpy(self.load_audio(channels, offset, duration)) if with_audio else None
        )
        return torch.from_numpy(video).permute(0, 3, 1, 2), audio


def load_cut_set(path: str | Path) -> lhotse.CutSet:
    """Load an avsr manifest so that `load_video` and `collate_video` work with no extra library.

    Each cut with video is truncated to a whole number of frames, as Lhotse's padding requires.
    """
    return lhotse.CutSet.from_cuts(
        _attach_decoder(cut) if cut.has_video else cut for cut in lhotse.load_manifest(path)
    )


def _attach_decoder(cut: lhotse.MonoCut) -> lhotse.MonoCut:
    cut.recording = PyAvRecording(**vars(cut.recording))
    # Round up to a sample, because Lhotse rounds a duration down to get the frame count.
    sample_count = math.ceil(round(cut.video.duration * cut.sampling_rate, 3))
    return cut.truncate(duration=sample_count / cut.sampling_rate or cut.duration, preserve_id=True)
