"""Noise sources, and mixing of noise into speech at a given SNR."""

import functools
import math
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from avsr.base import ConfigError, Registrable, UserError, check_ranges
from avsr.media.audio import SAMPLE_RATE, Samples, read_samples
from avsr.media.endpointing import TimeRange, compute_power, detect_endpoints, split_into_blocks
from avsr.media.file_discovery import AUDIO_SUFFIXES, VIDEO_SUFFIXES, find_files
from avsr.media.rng import make_rng

NoisePartition = Literal["train", "dev", "test"]

MAX_NOISE_SECONDS = 600
_WHITE_NOISE_SAMPLE_COUNT = 2**22
_SILENCE_THRESHOLD = 1e-5  # block power, relative to the mean power of the noise
_RESERVED_NAMES = ("clean", "white", "babble")


class Noise(Registrable):
    """A noise source. The train and dev partitions use one half of it, and test the other."""

    @property
    def name(self) -> str:
        return self.registry_name

    @property
    def files(self) -> tuple[Path, ...]:
        return ()

    @abstractmethod
    def sample_segment(self, sample_count: int, key: str, partition: NoisePartition) -> Samples:
        """Return (sample_count,) samples of `partition` with unit power, seeded by `key`."""


@dataclass(frozen=True)
class WhiteNoise(Noise, name="white"):
    def sample_segment(self, sample_count: int, key: str, partition: NoisePartition) -> Samples:
        rng = make_rng(self.name, key)
        return _sample_partition(_generate_white_noise(), sample_count, partition, rng)


@dataclass(frozen=True)
class NoiseFile(Noise, name="file"):
    """A noise recording with its silent blocks removed, looped if it is too short."""

    path: Path

    @property
    def name(self) -> str:
        stem = "-".join(self.path.stem.split())
        return f"{stem}-file" if stem in _RESERVED_NAMES else stem

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def sample_segment(self, sample_count: int, key: str, partition: NoisePartition) -> Samples:
        rng = make_rng(self.name, key)
        return _sample_partition(_load_noise_samples(self.path), sample_count, partition, rng)


@dataclass(frozen=True)
class BabbleSource:
    """An utterance to build babble from. It is never mixed into the cut whose id is `key`."""

    key: str
    path: Path
    start: float = 0.0
    end: float | None = None


@dataclass(frozen=True)
class BabbleNoise(Noise, name="babble"):
    """The sum of `talkers` equal-power signals, each a random concatenation of `sentences`."""

    sentences: tuple[BabbleSource, ...]
    talkers: int = 6

    def __post_init__(self) -> None:
        if len(self.sentences) < 4:
            raise ConfigError(f"babble needs at least 4 sentences, got {len(self.sentences)}.")
        check_ranges(self, talkers="[1, inf]")

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(source.path for source in self.sentences))

    def sample_segment(self, sample_count: int, key: str, partition: NoisePartition) -> Samples:
        rng = make_rng(self.name, key)
        sources = [s for s in self.sentences[partition == "test" :: 2] if s.key != key]
        signals = [_sample_talker(sources, sample_count, rng) for _ in range(self.talkers)]
        return _normalize_power(np.sum(signals, axis=0))


@dataclass(frozen=True)
class IntermittentNoise(Noise, name="bursts"):
    """`noise` gated on and off for random durations. The SNR applies to the on intervals."""

    noise: Noise = WhiteNoise()
    min_duration: float = 0.3  # seconds
    max_duration: float = 0.8

    def __post_init__(self) -> None:
        check_ranges(self, min_duration=f"[0.01, {self.max_duration}]")

    @property
    def name(self) -> str:
        return f"{self.noise.name}-bursts"

    @property
    def files(self) -> tuple[Path, ...]:
        return self.noise.files

    def sample_segment(self, sample_count: int, key: str, partition: NoisePartition) -> Samples:
        gate = self._sample_gate(sample_count, make_rng(self.name, key))
        gated = self.noise.sample_segment(sample_count, key, partition) * gate
        return _normalize_power(gated) * np.float32(math.sqrt(gate.mean()))

    def _sample_gate(self, sample_count: int, rng: np.random.Generator) -> Samples:
        """Return a (sample_count,) mask that is 1 where the noise is on, and is never all 0."""
        interval_count = int(sample_count / SAMPLE_RATE / self.min_duration) + 2
        durations = rng.uniform(self.min_duration, self.max_duration, interval_count)
        lengths = np.ceil(durations * SAMPLE_RATE).astype(int)
        lengths[0] = rng.integers(min(lengths[0], sample_count))
        is_on = (np.arange(interval_count) + rng.integers(2)) % 2
        gate = np.repeat(is_on.astype(np.float32), lengths)[:sample_count]
        return gate if gate.any() else 1 - gate


@dataclass(frozen=True)
class NoiseCondition:
    """A `noise` at `snr` dB, or clean speech if both are None."""

    noise: Noise | None = None
    snr: float | None = None

    def __post_init__(self) -> None:
        if (self.noise is None) != (self.snr is None):
            raise ConfigError("noise and snr must be both set or both unset.")
        check_ranges(self, snr="[-100, 100]")

    @property
    def name(self) -> str:
        """For example "clean", "white_10" or "cafe_-5"."""
        return "clean" if self.noise is None else f"{self.noise.name}_{self.snr or 0:g}"

    def apply(
        self,
        samples: Samples,
        key: str,
        partition: NoisePartition,
        speech_range: TimeRange | None = None,
    ) -> Samples:
        """Return `samples` plus noise. The result is not clipped, and may exceed 1 in magnitude.

        The SNR is the power in `speech_range` (default: the detected endpoints) over the power of
        the added noise. The noise segment is seeded only by `key` and the noise's name.
        """
        if self.noise is None or self.snr is None or len(samples) == 0:
            return samples
        speech_power = compute_power(samples, speech_range or detect_endpoints(samples))
        gain = math.sqrt(speech_power / 10 ** (self.snr / 10))
        return samples + np.float32(gain) * self.noise.sample_segment(len(samples), key, partition)


CLEAN = NoiseCondition()


def load_noises(directory: Path) -> list[NoiseFile]:
    """Create a noise for each recording under `directory`, and decode each to fail early."""
    noises = [
        NoiseFile(p.absolute()) for p in find_files(directory, AUDIO_SUFFIXES | VIDEO_SUFFIXES)
    ]
    if not noises:
        raise UserError(f"{directory} has no audio files; put noise recordings in it.")
    for name, count in Counter(noise.name for noise in noises).items():
        if count > 1:
            raise UserError(f"{directory} has {count} noises named {name}; rename all but one.")
    for noise in noises:
        _load_noise_samples(noise.path)
    return noises


def _sample_partition(
    samples: Samples, sample_count: int, partition: NoisePartition, rng: np.random.Generator
) -> Samples:
    """Take a unit-power segment at a random offset in one half of `samples`, wrapping around."""
    source = samples[len(samples) // 2 :] if partition == "test" else samples[: len(samples) // 2]
    start = rng.integers(len(source))
    tail = source[start : start + sample_count]
    missing_count = sample_count - len(tail)
    return _normalize_power(
        np.concatenate([tail, np.resize(source[:missing_count], missing_count)])
    )


def _normalize_power(samples: Samples) -> Samples:
    return samples / np.float32(math.sqrt(compute_power(samples)) or 1)


def _sample_talker(
    sources: list[BabbleSource], sample_count: int, rng: np.random.Generator
) -> Samples:
    """Concatenate random `sources` to (sample_count,), from a random offset in the first."""
    first = _load_speech(sources[rng.integers(len(sources))])
    segments = [first[rng.integers(len(first)) :]]
    while sum(map(len, segments)) < sample_count:
        segments.append(_load_speech(sources[rng.integers(len(sources))]))
    return np.concatenate(segments)[:sample_count]


@functools.cache
def _generate_white_noise() -> Samples:
    # Slicing one buffer is 10 times faster than generating each segment.
    return make_rng("white").standard_normal(_WHITE_NOISE_SAMPLE_COUNT, dtype=np.float32)


@functools.lru_cache(maxsize=32)
def _load_noise_samples(path: Path) -> Samples:
    """Decode a noise recording, and remove its silent blocks and its DC offset."""
    blocks = split_into_blocks(read_samples(path, end=MAX_NOISE_SECONDS))
    powers = blocks.var(axis=1)
    active_blocks = blocks[powers > _SILENCE_THRESHOLD * powers.sum() / max(len(powers), 1)]
    if len(active_blocks) < 2:
        raise UserError(f"{path} is silent, so it cannot be mixed at an SNR; remove it.")
    return (active_blocks - active_blocks.mean()).ravel()


@functools.lru_cache(maxsize=1024)
def _load_speech(source: BabbleSource) -> Samples:
    """Decode `source`, trimmed to its endpoints and normalized to unit power."""
    samples = read_samples(source.path, source.start, source.end)
    if len(samples) == 0:
        raise UserError(f"{source.path} has no audio to build babble from; exclude it.")
    start, end = (round(time * SAMPLE_RATE) for time in detect_endpoints(samples))
    return _normalize_power(samples[start:end])
