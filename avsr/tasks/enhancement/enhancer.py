"""Speech enhancement with a time-frequency mask that is predicted from audio and video.

The mask is the ratio of the clean to the noisy amplitude in each mel band. It is applied to the
STFT of the noisy waveform, whose phase is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import scipy.signal

from avsr.base import Executor, Floats, Storable, UserError
from avsr.corpus import Utterance
from avsr.features import FilterBank
from avsr.features.av_input import HOP_LENGTH, AudioVisualInput
from avsr.features.spectrum import FFT_SIZE, get_mel_filters
from avsr.features.transforms import Splice
from avsr.media import Samples, read_samples
from avsr.recognition import Recognizer
from avsr.recognition.input_loading import StreamSelection
from avsr.signals.bands import split_into_chunks
from avsr.tasks.regression import (
    CHUNK_SECONDS,
    BimodalRegressor,
    RegressionFeatures,
    compute_moving_average,
    estimate_noise_floor,
)
from avsr.tasks.video_gate import VideoGate
from avsr.training import NoiseSweep

FILTER_BANK = FilterBank(bands=32)
SPLICE = Splice(context=2, stride=3)
SMOOTHING_WINDOW, NOISE_FLOOR_WINDOW = 5, 151  # frames
MIN_GAIN = 0.05  # stronger attenuation causes musical noise
MIN_VIDEO_WEIGHT = 0.3  # for an unknown face, whose lips still show when it speaks
EPSILON = np.float32(1e-6)  # gives a gain to the FFT bins outside every mel band


class MaskFeatures(RegressionFeatures):
    def compute_audio_features(self, av_input: AudioVisualInput) -> Floats:
        log_energies = FILTER_BANK.compute_features(av_input)
        smoothed = compute_moving_average(log_energies, SMOOTHING_WINDOW)
        log_snrs = log_energies - estimate_noise_floor(smoothed, NOISE_FLOOR_WINDOW)
        return np.hstack([SPLICE(log_energies - compute_moving_average(log_energies)), log_snrs])

    def compute_visual_features(self, av_input: AudioVisualInput) -> Floats:
        features = self.visual_pipeline(av_input)
        return features - compute_moving_average(features)

    def compute_targets(
        self, cut: Utterance, clean: AudioVisualInput, noisy: AudioVisualInput
    ) -> Floats:
        log_ratios = FILTER_BANK.compute_features(clean) - FILTER_BANK.compute_features(noisy)
        return np.minimum(np.exp(log_ratios / 2), 1)


@dataclass(frozen=True, eq=False)
class Enhancer(Storable):
    type_tag = "enhancer"

    recognizer: Recognizer  # selects the active speaker and corrects the audio-video offset
    regressor: BimodalRegressor

    @classmethod
    def fit(
        cls,
        recognizer: Recognizer,
        cuts: Sequence[Utterance],
        sweep: NoiseSweep,
        executor: Executor,
    ) -> Self:
        """Fit the mask predictor on `cuts`, with the visual features of `recognizer`."""
        if not recognizer.uses_audio:
            raise UserError("The model has no audio stream: use one such as EXP/tuned/multistream.")
        features = MaskFeatures.from_recognizer(recognizer)
        return cls(recognizer, BimodalRegressor.fit(features, cuts, sweep, executor))

    def with_tracker(self, name: str | None, face: int | None) -> Self:
        return replace(self, recognizer=self.recognizer.with_tracker(name, face))

    def enhance_file(self, path: Path, streams: StreamSelection = "both") -> Samples:
        if np.count_nonzero(read_samples(path)) < HOP_LENGTH:
            raise UserError(f"{path} has less than one frame of audio, so it cannot be enhanced.")
        return self.enhance(self.recognizer.create_transcriber(streams).load_input(path))

    def enhance(self, av_input: AudioVisualInput) -> Samples:
        """Return the enhanced waveform, with as many samples as `av_input`."""
        samples, offset = av_input.samples.copy(), 0
        for chunk in split_into_chunks(av_input, CHUNK_SECONDS):
            if chunk.audio_mask.any():
                enhanced = apply_spectral_gains(chunk.samples, self._predict_gains(chunk))
                samples[offset : offset + len(enhanced)] = enhanced
            offset += len(chunk.samples)
        return samples

    @cached_property
    def _video_gate(self) -> VideoGate:
        return VideoGate.from_recognizer(self.recognizer)

    def _predict_gains(self, av_input: AudioVisualInput) -> Floats:
        """Return (frames, FFT bins) gains, interpolated between the mel bands."""
        features = MaskFeatures.from_recognizer(self.recognizer)
        av_input, video_weight = self._video_gate.evaluate_input(av_input)
        mask = self.regressor.predict(features, av_input, max(video_weight, MIN_VIDEO_WEIGHT))
        filters = get_mel_filters(FILTER_BANK.bands, FILTER_BANK.low, FILTER_BANK.high) + EPSILON
        return mask.clip(MIN_GAIN, 1) @ (filters.T / filters.sum(axis=1))


def apply_spectral_gains(samples: Samples, gains: Floats) -> Samples:
    """Multiply the STFT of `samples` by (frames, FFT bins) `gains`, and invert it."""
    # After half a hop of padding, STFT frame t + 1 has the same center as feature frame t.
    options = {"nperseg": FFT_SIZE, "noverlap": FFT_SIZE - HOP_LENGTH}
    spectra = scipy.signal.stft(np.pad(samples, (HOP_LENGTH // 2, FFT_SIZE)), **options)[2]
    spectra *= gains.take(np.arange(spectra.shape[1]) - 1, axis=0, mode="clip").T
    waveform = scipy.signal.istft(spectra, **options)[1]
    return np.asarray(waveform[HOP_LENGTH // 2 :][: len(samples)], np.float32)
