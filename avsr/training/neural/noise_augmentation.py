"""Noise that is resampled every epoch, so that a network cannot memorize a short recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from avsr.base import Floats
from avsr.media import make_rng
from avsr.media.endpointing import compute_power
from avsr.media.noise import IntermittentNoise, Noise, NoiseCondition, NoisePartition

SEGMENT_COUNT, SEGMENT_SAMPLES = 16, 2**16  # in the buffer of each noise
LOG_SPEED_STD = 0.15  # speed perturbation, which also shifts the pitch
EQ_GAIN_STD, EQ_KNOT_COUNT = 5.0, 8  # dB, at knots evenly spaced in the square root of frequency
SNR_STD = 3.0  # dB
BURST_PROBABILITY = 0.15


@dataclass(frozen=True, eq=False)
class NoiseBuffer(Noise):
    """Concatenated segments of a noise, each with a random speed and equalization."""

    samples: Floats

    @property
    def name(self) -> str:
        return "stock"  # seeds `IntermittentNoise`, so changing it changes trained networks

    def sample_segment(self, sample_count: int, key: str, partition: NoisePartition) -> Floats:
        tail = self.samples[make_rng(key).integers(len(self.samples)) :][:sample_count]
        missing_count = sample_count - len(tail)
        return np.concatenate([tail, np.resize(self.samples[:missing_count], missing_count)])


def sample_noise_conditions(
    conditions: Sequence[NoiseCondition], rng: np.random.Generator
) -> Iterator[NoiseCondition]:
    """Yield an infinite stream of perturbed `conditions`, some with intermittent noise."""
    noises = dict.fromkeys(condition.noise for condition in conditions)
    buffers = {
        noise: NoiseBuffer(
            np.concatenate([_sample_perturbed_segment(noise, rng) for _ in range(SEGMENT_COUNT)])
        )
        for noise in noises
        if noise
    }
    while True:
        condition = conditions[int(rng.integers(len(conditions)))]
        if condition.noise is not None and condition.snr is not None:
            buffer = buffers[condition.noise]
            snr = float(np.clip(rng.normal(condition.snr, SNR_STD), -100, 100))
            noise = IntermittentNoise(buffer) if rng.random() < BURST_PROBABILITY else buffer
            condition = NoiseCondition(noise, snr)
        yield condition


def _sample_perturbed_segment(noise: Noise, rng: np.random.Generator) -> Floats:
    """Return (SEGMENT_SAMPLES,) samples with unit power."""
    count = scipy.fft.next_fast_len(int(SEGMENT_SAMPLES * rng.lognormal(0, LOG_SPEED_STD)), True)
    samples = noise.sample_segment(count, str(rng.random()), "train")
    spectrum = scipy.fft.rfft(samples[:: rng.choice([1, -1])])
    knots = np.linspace(0, 1, EQ_KNOT_COUNT) ** 2 * len(spectrum)
    gains = 10 ** (rng.normal(0, EQ_GAIN_STD, EQ_KNOT_COUNT) / 20)
    spectrum *= np.interp(np.arange(len(spectrum)), knots, gains)
    segment = scipy.fft.irfft(spectrum, SEGMENT_SAMPLES)
    return segment / np.float32(np.sqrt(compute_power(segment)) or 1)
