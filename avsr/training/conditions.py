"""The noise conditions for training, tuning and testing."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from avsr.base import ConfigError, UserError, check_ranges, get_file_signatures, read_config
from avsr.corpus import Utterance
from avsr.media.noise import (
    CLEAN,
    BabbleNoise,
    BabbleSource,
    IntermittentNoise,
    Noise,
    NoiseCondition,
    NoiseFile,
    NoisePartition,
    WhiteNoise,
    load_noises,
)

MIN_BABBLE_SOURCES, MAX_BABBLE_SOURCES = 4, 80
TrainingExample = tuple[Utterance, Sequence[NoiseCondition]]  # a cut and its training conditions


@dataclass(frozen=True)
class SweepConfig:
    """The schema of `conf/sweep.yaml`."""

    snrs: tuple[float, ...] = (20.0, 10.0, 5.0, 0.0, -5.0)
    babble: bool = True  # mixed from other utterances of the same split
    noisy_copies: int = 3  # per cut in multi-condition training, in addition to the clean copy
    held_out: tuple[str, ...] = ()  # noises used for testing only
    lm_scales: tuple[float, ...] = (1.0, 3.0, 10.0)
    penalties: tuple[float, ...] = (0.0, 10.0, 30.0, 90.0)
    most_dev_cuts: int = 300  # a larger dev set is subsampled evenly for tuning

    def __post_init__(self) -> None:
        if not (self.lm_scales and self.penalties):
            raise ConfigError("`lm_scales` and `penalties` must each have at least one value.")
        check_ranges(self, lm_scales="(0, inf)", noisy_copies="[1, inf)", most_dev_cuts="[1, inf)")


@dataclass(frozen=True)
class NoiseSweep:
    """Every noise at every SNR. Babble is mixed from the `cuts` that each method is given."""

    config: SweepConfig = SweepConfig()
    recordings: tuple[NoiseFile, ...] = ()

    @property
    def cache_key(self) -> object:
        return self, get_file_signatures(noise.path for noise in self.recordings)

    def make_conditions(
        self, cuts: Sequence[Utterance], partition: NoisePartition
    ) -> list[NoiseCondition]:
        """Return the clean condition, followed by the noisy ones."""
        noises, snrs = self._make_noises(cuts, partition), dict.fromkeys(self.config.snrs)
        return [CLEAN, *(NoiseCondition(noise, snr) for noise in noises for snr in snrs)]

    def parse_condition(
        self, name: str, cuts: Sequence[Utterance], partition: NoisePartition
    ) -> NoiseCondition:
        """Parse a `name` such as `clean`, `white_7.5` or `cafe-bursts_0`."""
        continuous = self._make_noises(cuts, partition)
        noises = {noise.name: noise for noise in [*continuous, *map(IntermittentNoise, continuous)]}
        noise_name, _, snr = name.rpartition("_")
        with suppress(KeyError, ValueError):
            return CLEAN if name == CLEAN.name else NoiseCondition(noises[noise_name], float(snr))
        raise UserError(
            f"`{name}` is not `clean` or NOISE_SNR; the noises are {', '.join(noises)}."
        )

    def make_examples(self, training: str, cuts: Sequence[Utterance]) -> list[TrainingExample]:
        """Assign training conditions to `cuts`. `training` is `multi` or a condition's name."""
        if training != "multi":
            condition = self.parse_condition(training, cuts, "train")
            return [(cut, [condition]) for cut in cuts]
        noisy = self.make_conditions(cuts, "train")[1:]
        count = min(self.config.noisy_copies, len(noisy))
        return [(cut, [CLEAN, *random.Random(cut.id).sample(noisy, count)]) for cut in cuts]

    def _make_noises(self, cuts: Sequence[Utterance], partition: NoisePartition) -> list[Noise]:
        noises: list[Noise] = [WhiteNoise(), *self.recordings]
        sources = list_babble_sources(cuts)
        if self.config.babble and len(sources) >= MIN_BABBLE_SOURCES:
            sample = random.Random(0).sample(sources, min(len(sources), MAX_BABBLE_SOURCES))
            noises.append(BabbleNoise(tuple(sample)))
        return [n for n in noises if partition == "test" or n.name not in self.config.held_out]


def list_babble_sources(cuts: Sequence[Utterance]) -> list[BabbleSource]:
    return [
        BabbleSource(c.id, c.audio, c.start, c.end) for c in cuts if c.audio and not c.load_error
    ]


def read_sweep(config_path: Path | None, noise_directory: Path | None) -> NoiseSweep:
    config = read_config(SweepConfig, config_path) if config_path else SweepConfig()
    recordings = tuple(load_noises(noise_directory)) if noise_directory else ()
    names = ["white", "babble", *(noise.name for noise in recordings)]
    if unknown := set(config.held_out) - set(names):
        raise UserError(
            f"{config_path} holds out {min(unknown)}, but the noises are {', '.join(names)}."
        )
    return NoiseSweep(config, recordings)
