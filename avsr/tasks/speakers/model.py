"""GMM-UBM speaker recognition: a universal background model, MAP-adapted to each speaker.

A UBM with one state for all speech is text-independent (Reynolds, Quatieri and Dunn, 2000), and
one with word HMMs is text-dependent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from avsr.base import Floats, Ints, Storable, UserError, format_list
from avsr.media import CLEAN, NoiseCondition
from avsr.recognition import Recognizer
from avsr.recognition.input_loading import StreamSelection
from avsr.stats.adaptation import adapt_means_map
from avsr.tasks.score_fusion import FusionSystem, load_clip, select_available_system
from avsr.tasks.speakers.stats import (
    GmmStats,
    accumulate_enrollment_stats,
    accumulate_stats,
    count_frames,
    get_gmms,
    sum_stats,
)

MAX_DURATION = 300.0  # seconds


@dataclass(frozen=True, eq=False)
class VerificationSystem(FusionSystem):
    threshold: float


@dataclass(frozen=True)
class Match:
    speaker: str
    score: float  # the fused, cohort-normalized log-likelihood ratio
    accepted: bool

    def __str__(self) -> str:
        return f"{self.speaker} {self.score:.2f} {'accept' if self.accepted else 'reject'}"


@dataclass(frozen=True, eq=False)
class Speakers(Storable):
    type_tag = "speaker_model"

    ubm: Recognizer
    speaker_stats: Mapping[str, GmmStats]
    relevance_factor: float  # the weight of the UBM in MAP adaptation, in frames
    enrollment_conditions: tuple[NoiseCondition, ...] = (CLEAN,)  # for speakers added later
    systems: tuple[VerificationSystem, ...] = ()

    def with_tracker(self, name: str | None, face: int | None) -> Self:
        return replace(self, ubm=self.ubm.with_tracker(name, face))

    def with_speaker(self, name: str, file_stats: Sequence[GmmStats]) -> Self:
        """Return a copy in which `name` is enrolled from the sum of `file_stats`."""
        return replace(self, speaker_stats={**self.speaker_stats, name: sum_stats(file_stats)})

    def compute_enrollment_stats(self, path: Path, streams: StreamSelection = "both") -> GmmStats:
        """Compute the statistics of one media file. Its name seeds the enrollment noise."""
        clip = replace(load_clip(self.ubm, path, streams, MAX_DURATION), id=path.name)
        stats = accumulate_enrollment_stats(self.ubm, clip, self.enrollment_conditions)
        self._require_usable_stats(path, stats)
        return stats

    def identify(self, path: Path | str, streams: StreamSelection = "both") -> list[Match]:
        """Score each speaker who was enrolled with a stream that `path` has, best match first."""
        clip = load_clip(self.ubm, Path(path), streams, MAX_DURATION)
        [stats] = accumulate_stats(self.ubm, clip, [CLEAN], "test")
        self._require_usable_stats(Path(path), stats)
        llrs, has_stream, matches = self.compute_llrs(stats), count_frames(stats) > 0, []
        is_enrolled = np.array([count_frames(s) > 0 for s in self.speaker_stats.values()])
        for index, name in enumerate(self.speaker_stats):
            if system := select_available_system(self.systems, is_enrolled[index] & has_stream):
                cohort_mask = is_enrolled[:, system.weights > 0].all(axis=1)
                scores = normalize_by_cohort((llrs[cohort_mask] @ system.weights)[None])[0]
                score = float(scores[cohort_mask[:index].sum()])
                matches.append(Match(name, score, score >= system.threshold))
        return sorted(matches, key=lambda match: -match.score)

    def verify(self, name: str, path: Path | str, streams: StreamSelection = "both") -> Match:
        """Score the claim that the speaker in `path` is `name`."""
        self.require_enrolled(name)
        for match in self.identify(path, streams):
            if match.speaker == name:
                return match
        raise UserError(
            f"{path} lacks the streams that {name} was enrolled with: give audio and a face."
        )

    def require_enrolled(self, name: str) -> None:
        if name not in self.speaker_stats:
            raise UserError(
                f"{name} is not enrolled: choose from {format_list(list(self.speaker_stats))}."
            )

    def compute_llrs(self, stats: GmmStats) -> Floats:
        """Return (speakers, streams) mean per-frame log-likelihood ratios to the UBM.

        Gaussian posteriors are fixed to the UBM's, which makes the ratio linear in `stats`.
        """
        pairs = zip(self._parameter_offsets, stats, strict=True)
        totals = [offsets @ matrix.ravel() for offsets, matrix in pairs]
        return np.column_stack(totals) / np.maximum(count_frames(stats), 1)

    @cached_property
    def _parameter_offsets(self) -> list[Floats]:
        """For each stream, (speakers, parameters): adapted minus UBM natural parameters."""
        offsets = []
        for index, gmms in enumerate(map(get_gmms, self.ubm.streams)):
            adapted = (
                adapt_means_map(gmms, stats[index], self.relevance_factor).natural_params
                for stats in self.speaker_stats.values()
            )
            offsets.append(np.array([(params - gmms.natural_params).ravel() for params in adapted]))
        return offsets

    def _require_usable_stats(self, path: Path, stats: GmmStats) -> None:
        if select_available_system(self.systems, count_frames(stats) > 0) is None:
            raise UserError(
                f"{path} has too few frames with speech or a face: give a longer recording."
            )


def normalize_by_cohort(scores: Floats, excluded_speakers: Ints | None = None) -> Floats:
    """Subtract from each of (trials, speakers) `scores` the mean of the other speakers' scores.

    `excluded_speakers` (trials,) removes one more speaker from each trial's cohorts, to simulate
    an impostor who is not enrolled.
    """
    mask = np.ones_like(scores)
    if excluded_speakers is not None:
        mask[np.arange(len(scores)), excluded_speakers] = 0
    count, total = (terms.sum(axis=1, keepdims=True) - terms for terms in (mask, mask * scores))
    return scores - total / count
