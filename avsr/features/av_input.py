"""The waveform and visual features of one cut, on the 100 Hz timeline that all streams use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from avsr.base import Floats, UserError
from avsr.corpus import Utterance
from avsr.lips.mouths import DETECTION_THRESHOLD
from avsr.media import SAMPLE_RATE
from avsr.media.endpointing import TimeRange
from avsr.media.noise import NoiseCondition, NoisePartition

FRAME_SHIFT = 0.01  # seconds; frame t is centered on (t + 0.5) * FRAME_SHIFT
HOP_LENGTH: int = round(FRAME_SHIFT * SAMPLE_RATE)
CONFIDENCE_KEY = "confidence"  # key of the tracker's confidence in `AudioVisualInput.series`
MAX_EXTRAPOLATION = 0.1  # seconds before and after the video in which its edge frames are valid


def count_frames(sample_count: int) -> int:
    """Return the number of frames, as Kaldi counts them with `--snip-edges=false`."""
    return (sample_count + HOP_LENGTH // 2) // HOP_LENGTH


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """Uniformly sampled values: row i has the timestamp `start + i * frame_shift` seconds."""

    values: Floats
    start: float
    frame_shift: float

    def interpolate(self, times: Floats) -> Floats:
        """Interpolate the rows linearly at `times`, repeating the edge rows outside the range."""
        positions = np.clip((times - self.start) / self.frame_shift, 0, len(self.values) - 1)
        lower = positions.astype(int)
        upper = np.minimum(lower + 1, len(self.values) - 1)
        weights = (positions - lower).astype(np.float32)
        return (self.values[lower].T * (1 - weights) + self.values[upper].T * weights).T

    def slice(self, start: float, end: float) -> "TimeSeries":
        """Return the rows that cover `start` to `end` seconds, timed relative to `start`."""
        first, last = (np.array([start, end]) - self.start) / self.frame_shift
        first = min(max(int(first), 0), len(self.values) - 1)
        rows = self.values[first : max(int(last) + 2, first + 1)]
        return TimeSeries(rows, self.start + first * self.frame_shift - start, self.frame_shift)


@dataclass(frozen=True, eq=False)
class AudioVisualInput:
    """The input of every `Extractor`. `series` is keyed by `VisualExtractor.key`."""

    duration: float
    samples: Floats  # 16 kHz; empty without audio
    series: Mapping[str, TimeSeries] = field(default_factory=dict)  # empty without video
    speaker: str = ""
    id: str = ""  # seeds the noise of `add_noise`
    speech_range: TimeRange | None = None  # from word times, where they are known

    @classmethod
    def from_utterance(cls, cut: Utterance, load_audio: bool = True) -> "AudioVisualInput":
        """Load the stored feature arrays of `cut` and, if `load_audio`, its waveform."""
        series = {
            name: TimeSeries(array.load(), array.start, array.frame_shift)
            for name, array in cut.arrays.items()
        }
        samples = cut.load_audio() if load_audio else np.zeros(0, np.float32)
        return cls(cut.duration, samples, series, cut.speaker, cut.id, cut.speech_range)

    def add_noise(
        self, condition: NoiseCondition, partition: NoisePartition, seed_key: str | None = None
    ) -> "AudioVisualInput":
        """Mix in the noise of `condition` from `partition`, seeded by `seed_key` or else `id`."""
        key = self.id if seed_key is None else seed_key
        samples = condition.apply(self.samples, key, partition, self.speech_range)
        return replace(self, samples=samples)

    @property
    def frame_count(self) -> int:
        return count_frames(round(self.duration * SAMPLE_RATE))

    @property
    def frame_times(self) -> Floats:
        return (np.arange(self.frame_count) + 0.5) * FRAME_SHIFT

    @cached_property
    def audio_mask(self) -> Floats:
        """(frames,) 1 up to the end of the waveform, then 0. All 0 if every sample is 0."""
        end = len(self.samples) / SAMPLE_RATE if self.samples.any() else 0.0
        return (self.frame_times < end).astype(np.float32)

    @cached_property
    def video_mask(self) -> Floats:
        """(frames,) tracker confidence, scaled from 0 (no mouth) to 1 (mouth detected)."""
        if (confidence := self.series.get(CONFIDENCE_KEY)) is None:
            return np.zeros(self.frame_count, np.float32)
        times, start = self.frame_times, confidence.start
        end = start + len(confidence.values) * confidence.frame_shift
        has_video = (times > start - MAX_EXTRAPOLATION) & (times < end + MAX_EXTRAPOLATION)
        return np.minimum(confidence.interpolate(times) / DETECTION_THRESHOLD, 1) * has_video

    def get_visual_features(self, key: str) -> Floats:
        """Upsample `series[key]` to (frames, dims), imputing the mean where there is no mouth."""
        if key not in self.series:
            raise UserError(f"The cuts have no `{key}` features: run `avsr extract` for them.")
        series, is_valid = self.series[key], self.series[CONFIDENCE_KEY].values > 0
        if is_valid.any() and not is_valid.all():
            mean = series.values[is_valid].mean(axis=0)
            series = replace(series, values=np.where(is_valid[:, None], series.values, mean))
        return series.interpolate(self.frame_times)

    def slice(self, start: float, end: float) -> "AudioVisualInput":
        """Return the segment from `start` to `end` seconds."""
        samples = self.samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
        sliced = {key: series.slice(start, end) for key, series in self.series.items()}
        return AudioVisualInput(end - start, samples, sliced, self.speaker)

    def delay_video(self, seconds: float) -> "AudioVisualInput":
        delayed = {key: replace(s, start=s.start + seconds) for key, s in self.series.items()}
        return replace(self, series=delayed)
