"""The result of `avsr sync` for one file."""

from dataclasses import dataclass
from pathlib import Path

from avsr.base import UserError
from avsr.features import AudioVisualInput
from avsr.media import probe_media, read_samples
from avsr.recognition.active_speaker import find_active_speaker
from avsr.recognition.recognizer import Recognizer
from avsr.signals import OffsetEstimate


@dataclass(frozen=True)
class SyncReport:
    file: str
    offset: float  # seconds by which the audio lags the video
    clarity: float
    clear: bool
    information: float  # mutual information in bits per frame, after offset correction
    face: int  # from 1 at the left
    matches: tuple[float, ...]  # the audio-visual correlation of each face

    @classmethod
    def from_file(cls, recognizer: Recognizer, path: Path) -> "SyncReport":
        assert recognizer.sync_model is not None
        audio = AudioVisualInput(probe_media(path).duration, read_samples(path))
        speaker = find_active_speaker(
            path, audio, recognizer.tracker, recognizer.visual_extractors, recognizer.sync_model
        )
        estimate = recognizer.sync_model.estimate_offset(speaker.av_input)
        if estimate == OffsetEstimate():
            raise UserError(f"{path} does not have a second of simultaneous audio and face video.")
        corrected = speaker.av_input.delay_video(estimate.offset)
        return cls(
            file=str(path),
            offset=estimate.offset,
            clarity=round(estimate.clarity, 2),
            clear=estimate.is_clear,
            information=round(recognizer.sync_model.compute_mutual_information(corrected), 2),
            face=speaker.face or getattr(recognizer.tracker, "face", None) or 1,
            matches=tuple(round(match, 2) for match in speaker.matches or [estimate.match]),
        )

    def __str__(self) -> str:
        matches = " ".join(f"{match:.2f}" for match in self.matches)
        return (
            f"{self.file}: offset {1000 * self.offset:+.0f} ms, clarity {self.clarity:.2f} "
            f"({'clear' if self.clear else 'unclear'}), {self.information:.2f} bits, "
            f"face {self.face} (match {matches})"
        )
