"""Reading a media file into the audio and visual features that an acoustic model needs."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from avsr.base import UserError
from avsr.features import AudioVisualInput
from avsr.lips import FaceTracker, Tracker
from avsr.media import MediaInfo, probe_media, read_samples
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.active_speaker import find_active_speaker
from avsr.recognition.offset_estimation import OffsetEstimator
from avsr.signals import SyncModel

StreamSelection = Literal["audio", "video", "both"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputLoader:
    acoustic_model: AcousticModel
    tracker: Tracker
    sync_model: SyncModel | None
    streams: StreamSelection
    offset_estimator: OffsetEstimator | None  # None leaves offsets uncorrected

    def __post_init__(self) -> None:
        if self.streams not in get_args(StreamSelection):
            raise UserError(f"`streams` must be audio, video or both, got {self.streams!r}.")
        if all(
            (stream.uses_audio and not self._uses_audio)
            or (stream.uses_video and not self._uses_video)
            for stream in self.acoustic_model.streams
        ):
            raise UserError(
                f"This model has no stream that uses only {self.streams}: use --streams both."
            )

    def load(self, path: Path) -> AudioVisualInput:
        """Read the selected streams. Warn if one is missing, and raise if none is usable."""
        info = probe_media(path)
        samples = read_samples(path) if self._uses_audio else np.zeros(0, np.float32)
        av_input = AudioVisualInput(info.duration, samples)
        if self._uses_video and (info.has_video or self.tracker.has_landmark_file(path)):
            av_input = self._add_visual_features(path, av_input)
        self._check_streams(path, info, av_input)
        return self._correct_offset(path, av_input)

    @property
    def _uses_audio(self) -> bool:
        return self.streams != "video" and self.acoustic_model.uses_audio

    @property
    def _uses_video(self) -> bool:
        return self.streams != "audio" and bool(self.acoustic_model.visual_extractors)

    def _add_visual_features(self, path: Path, audio: AudioVisualInput) -> AudioVisualInput:
        extractors = self.acoustic_model.visual_extractors
        speaker = find_active_speaker(path, audio, self.tracker, extractors, self.sync_model)
        if speaker.face:
            log.warning(
                "%s shows %d faces: following face %d from the left, which matches the audio best "
                "(--face chooses another).",
                path,
                len(speaker.matches),
                speaker.face,
            )
        return speaker.av_input

    def _check_streams(self, path: Path, info: MediaInfo, av_input: AudioVisualInput) -> None:
        problems = []
        if self._uses_audio and not av_input.audio_mask.any():
            problems.append("only digital silence" if len(av_input.samples) else "no audio")
        if self._uses_video and not av_input.video_mask.any():
            problems.append(self._describe_missing_face() if info.has_video else "no video")
        extractors = [stream.pipeline.extractor for stream in self.acoustic_model.streams]
        if not any(extractor.get_frame_mask(av_input).any() for extractor in extractors):
            reason = " and ".join(problems)
            raise UserError(f"{path} has {reason}, so there is nothing to recognize.")
        if problems:
            log.warning("%s has %s: using the other stream.", path, problems[0])
        elif info.length_warning:
            log.warning("%s: %s.", path, info.length_warning)

    def _describe_missing_face(self) -> str:
        if face := getattr(self.tracker, "face", None):
            return f"no face {face} (--face counts from 1 at the left)"
        if not isinstance(self.tracker, FaceTracker):
            return "no mouth that could be found (for video of a whole face, use --tracker face)"
        return "no face that could be found (for video of the mouth alone, use --tracker mouth)"

    def _correct_offset(self, path: Path, av_input: AudioVisualInput) -> AudioVisualInput:
        estimator = self.offset_estimator
        if not (estimator and (delay := estimator.estimate_video_delay(av_input))):
            return av_input
        log.warning(
            "%s has its audio %.0f ms %s the video: correcting that (--no-sync disables this).",
            path,
            1000 * abs(delay),
            "behind" if delay > 0 else "ahead of",
        )
        return av_input.delay_video(delay)
