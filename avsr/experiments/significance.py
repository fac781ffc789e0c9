"""Comparisons with baseline systems: effective SNR gain, and paired significance tests."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from avsr.experiments.split_results import (
    EvalCondition,
    PooledWer,
    ScoredDecoding,
    SplitResults,
    SystemKey,
)
from avsr.scoring import compute_paired_p_value

REFERENCE_SNR = 10.0
# By system name: the simpler system that is its baseline in significance tests.
SIMPLER_SYSTEMS = {"product": "multistream"}


@dataclass(frozen=True)
class EffectiveSnrGain:
    decibels: float
    bound: str = ""  # "at least" or "below" if the curve ends before it crosses the target WER

    def __str__(self) -> str:
        return f"{self.bound} {round(self.decibels, 1) + 0.0:.1f}".strip()


def compute_effective_snr_gain(
    wers: Mapping[float, float], audio_wers: Mapping[float, float]
) -> EffectiveSnrGain | None:
    """Return 10 dB minus the SNR at which `wers` equals the value of `audio_wers` at 10 dB.

    Both curves map SNR to WER, and are interpolated linearly. The gain is negative if the system
    needs more than 10 dB, and None if the SNR range of either curve excludes 10 dB.
    """
    target_wer, start_wer = _interpolate_reference_wer(audio_wers), _interpolate_reference_wer(wers)
    if target_wer is None or start_wer is None:
        return None
    is_better = start_wer <= target_wer
    if is_better:
        points = sorted((p for p in wers.items() if p[0] < REFERENCE_SNR), reverse=True)
    else:
        points = sorted(p for p in wers.items() if p[0] > REFERENCE_SNR)
    points.insert(0, (REFERENCE_SNR, start_wer))
    for (snr, wer), (next_snr, next_wer) in itertools.pairwise(points):
        if (next_wer <= target_wer) != is_better:
            crossing_snr = snr + (next_snr - snr) * (target_wer - wer) / (next_wer - wer)
            return EffectiveSnrGain(REFERENCE_SNR - crossing_snr)
    return EffectiveSnrGain(REFERENCE_SNR - points[-1][0], "at least" if is_better else "below")


def _interpolate_reference_wer(wers: Mapping[float, float]) -> float | None:
    if not wers or not min(wers) <= REFERENCE_SNR <= max(wers):
        return None
    snrs = sorted(wers)
    return float(np.interp(REFERENCE_SNR, snrs, [wers[snr] for snr in snrs]))


def compute_gain_over_audio(
    split: SplitResults, system: SystemKey, noise: str
) -> EffectiveSnrGain | None:
    audio = next(iter(split.find_stream_baselines(system, "audio")), None)
    if audio is None or split.is_baseline(system):
        return None
    return compute_effective_snr_gain(*(split.get_wer_by_snr(s, noise) for s in (system, audio)))


@dataclass(frozen=True)
class WerDifference:
    points: float  # the system's WER minus the baseline's, so negative is better
    p_value: float
    baseline: str

    @classmethod
    def from_pairs(cls, pairs: Sequence[tuple[ScoredDecoding, ScoredDecoding]]) -> "WerDifference":
        """Pool (system, baseline) `pairs`, one per condition."""
        system, baseline = map(PooledWer, zip(*pairs, strict=True))
        names = " or ".join(sorted({result.decoding.system for result in baseline.results}))
        p_value = compute_paired_p_value(system.errors, baseline.errors)
        return cls(system.wer - baseline.wer, p_value, names)


@dataclass(frozen=True)
class BaselineComparison:
    """A system compared with its best baseline in each condition."""

    system: SystemKey
    overall: WerDifference
    by_condition: Mapping[EvalCondition, WerDifference]


def compare_with_single_streams(split: SplitResults) -> list[BaselineComparison]:
    """Compare each system with its own streams, or else with the audio and video baselines."""
    baselines = {}
    has_audio = any(system.name == split.config.audio_system for system in split.systems)
    for system in split.systems:
        audio, video = (split.find_stream_baselines(system, name) for name in ("audio", "video"))
        if not split.is_baseline(system) and (audio or not has_audio):
            baselines[system] = audio + video
    return _compare_with_baselines(split, baselines)


def compare_with_simpler_systems(split: SplitResults) -> list[BaselineComparison]:
    """Compare each of `SIMPLER_SYSTEMS` with its baseline, if they have the same features."""

    def get_features(system: SystemKey) -> set[str]:
        return {stream.features for streams in split.streams[system] for stream in streams}

    baselines = {}
    for system in (system for system in split.systems if system.name in SIMPLER_SYSTEMS):
        baseline = replace(system, name=SIMPLER_SYSTEMS[system.name])
        if get_features(system) == get_features(baseline):
            baselines[system] = [baseline]
    return _compare_with_baselines(split, baselines)


def _compare_with_baselines(
    split: SplitResults, baselines_by_system: Mapping[SystemKey, Sequence[SystemKey]]
) -> list[BaselineComparison]:
    comparisons = []
    for system, baselines in baselines_by_system.items():
        if pairs := _match_best_baseline(split, system, baselines):
            overall = WerDifference.from_pairs(list(pairs.values()))
            by_condition = {c: WerDifference.from_pairs([pair]) for c, pair in pairs.items()}
            comparisons.append(BaselineComparison(system, overall, by_condition))
    return comparisons


def _match_best_baseline(
    split: SplitResults, system: SystemKey, baselines: Sequence[SystemKey]
) -> dict[EvalCondition, tuple[ScoredDecoding, ScoredDecoding]]:
    """Pair results in the conditions in which `system` and all `baselines` were decoded."""
    pairs = {}
    for condition in split.conditions:
        result = split.get_result(system, condition)
        candidates = [r for baseline in baselines if (r := split.get_result(baseline, condition))]
        if result and candidates and len(candidates) == len(baselines):
            pairs[condition] = result, min(candidates, key=lambda r: r.scorer.wer)
    return pairs
