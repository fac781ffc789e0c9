"""An experiment's decodings, scored and indexed by split, system and condition."""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from avsr.base import UserError, format_list, read_text
from avsr.corpus import GENERATED_MARKER, Utterance, find_manifests, read_cuts
from avsr.experiments.normalization import select_score_function
from avsr.experiments.results import NO_NOISE, SELECTION_FILE, Decoding, StreamInfo
from avsr.experiments.staleness import CurrentDecodings, read_current_decodings
from avsr.scoring import WerScorer, compute_error_rate, compute_wer_interval, score_transcripts

# The order of table rows. Other names follow alphabetically.
SYSTEM_ORDER = ("audio", "video", "concat", "hilda", "multistream", "product", "late", "hybrid")
TRAINING_ORDER = ("clean", "multi", "matched")
WEIGHTS_ORDER = ("", "blind", "fixed", "oracle")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReportConfig:
    """The options of `avsr report`: which systems and splits have a special role."""

    final_system: str = "final"  # the primary system; EXP/<final_system> holds its choice.json
    audio_system: str = "audio"  # the audio-only baseline
    video_system: str = "video"  # the video-only baseline
    test_split: str = "test"  # is reported first and in full
    dev_split: str = "dev"  # was tuned on, so is reported last
    all_details: bool = False  # write wer_details for every system and split
    train_split: str = "train"  # whose speakers are not new to the systems


def _get_rank(name: str, order: Sequence[str]) -> tuple[int, str]:
    return (order.index(name) if name in order else len(order), name)


@dataclass(frozen=True)
class SystemKey:
    """A system with one type of training and of stream weights: a row of the tables."""

    name: str
    training: str
    weights: str

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.training, self.weights)))
        return f"{self.name} ({details})" if details else self.name

    @property
    def sort_key(self) -> tuple:
        names = self.name, self.training, self.weights
        return tuple(map(_get_rank, names, (SYSTEM_ORDER, TRAINING_ORDER, WEIGHTS_ORDER)))


@dataclass(frozen=True)
class EvalCondition:
    """The added noise and the video degradation: a column of the tables."""

    noise: str = NO_NOISE
    snr: float | None = None
    degradation: str = ""

    def __str__(self) -> str:
        audio = self.noise if self.snr is None else f"{self.noise} {self.snr:g} dB"
        return f"{audio}, {self.degradation}" if self.degradation else audio

    @property
    def sort_key(self) -> tuple:
        """By noise, then by descending SNR, then by degradation in natural order."""
        padded = re.sub(r"(?<![\d.])\d+", lambda digits: digits[0].zfill(9), self.degradation)
        return (_get_rank(self.noise, (NO_NOISE, "white")), -(self.snr or 0), padded)

    @property
    def without_degradation(self) -> "EvalCondition":
        return EvalCondition(self.noise, self.snr)


@dataclass(frozen=True)
class ScoredDecoding:
    decoding: Decoding
    scorer: WerScorer

    @property
    def absent_ids(self) -> list[str]:
        """Ids with neither a hypothesis nor a recorded failure."""
        return [key for key in self.scorer.missing_ids if key not in self.decoding.failures]


@dataclass(frozen=True)
class PooledWer:
    """The WER over several conditions of one split.

    An utterance's errors are summed over the conditions before bootstrap resampling, because its
    noisy copies are not independent.
    """

    results: Sequence[ScoredDecoding]

    @cached_property
    def errors(self) -> list[int]:
        return list(map(sum, zip(*(r.scorer.errors for r in self.results), strict=True)))

    @cached_property
    def reference_lengths(self) -> list[int]:
        return [length * len(self.results) for length in self.results[0].scorer.reference_lengths]

    @property
    def wer(self) -> float:
        return compute_error_rate(sum(self.errors), sum(self.reference_lengths))

    @cached_property
    def interval(self) -> tuple[float, float]:
        if len(self.results) == 1:
            return self.results[0].scorer.interval  # which the scorer caches
        return compute_wer_interval(self.errors, self.reference_lengths)


class SplitResults:
    """The scored decodings of one split.

    `results` has every decoding, in table order. `systems`, `conditions`, `noises` and `mean_wers`
    cover only those with undegraded video.
    """

    def __init__(
        self,
        name: str,
        cuts: Sequence[Utterance],
        decodings: Iterable[Decoding],
        config: ReportConfig,
    ) -> None:
        self.name, self.config, self.is_dev = name, config, name == config.dev_split
        self.utt2spk = {cut.id: cut.speaker for cut in cuts}
        decodings = sorted(decodings, key=self._get_sort_key)
        references = {cut.id: cut.words for cut in cuts}
        # Another program's hypotheses are always normalized, and all systems must be scored alike.
        has_external = any(decoding.is_external for decoding in decodings)
        score = score_transcripts if has_external else select_score_function(references)
        empty = score(references, {})
        self.references = empty.references
        self.metric, self.token_note = empty.metric_name, empty.token_note
        self.results = {
            _get_result_key(d): ScoredDecoding(d, score(references, d.hypotheses))
            for d in decodings
        }
        # A matched system has another model in each condition.
        self.streams: dict[SystemKey, set[tuple[StreamInfo, ...]]] = defaultdict(set)
        for (system, condition), result in self.results.items():
            if result.decoding.streams and not condition.degradation:
                self.streams[system].add(result.decoding.streams)
        keys = [key for key in self.results if not key[1].degradation]
        self.systems = list(dict.fromkeys(system for system, _ in keys))
        self.conditions = sorted({condition for _, condition in keys}, key=lambda c: c.sort_key)
        self.noises = list(dict.fromkeys(c.noise for c in self.conditions if c.snr is not None))
        self.mean_wers = {
            s: mean for s in self.systems if (mean := self.pool_conditions(s, self.conditions))
        }
        self.final = next(filter(self.is_final, self.systems), None)
        self.final_streams = [
            system
            for modality in ("audio", "video")
            for system in (self.find_stream_baselines(self.final, modality) if self.final else ())
        ]
        # The final system, its streams and the baselines, or every system if there is no final one.
        self.summary_systems = [
            s
            for s in self.systems
            if self.is_baseline(s) or s in self.final_streams or self.final in (s, None)
        ]

    def is_final(self, system: SystemKey) -> bool:
        return system.name == self.config.final_system

    def is_baseline(self, system: SystemKey) -> bool:
        return system.name in (self.config.audio_system, self.config.video_system)

    def is_video_only(self, system: SystemKey) -> bool:
        """Return whether `system` ignores the audio. Without recorded streams, its name decides."""
        modalities = {stream.modality for streams in self.streams[system] for stream in streams}
        return modalities == {"video"} if modalities else system.name == self.config.video_system

    def get_result(self, system: SystemKey, condition: EvalCondition) -> ScoredDecoding | None:
        """Look up one cell. A baseline's result is reused where only the other stream differs."""
        equivalent = condition
        if system.name == self.config.audio_system:
            equivalent = condition.without_degradation
        elif system.name == self.config.video_system and self.is_video_only(system):
            equivalent = EvalCondition(degradation=condition.degradation)
        return self.results.get((system, condition)) or self.results.get((system, equivalent))

    def pool_conditions(
        self, system: SystemKey, conditions: Sequence[EvalCondition]
    ) -> PooledWer | None:
        """Return None if one of `conditions` is missing, as the mean would not be comparable."""
        results = [result for c in conditions if (result := self.get_result(system, c))]
        return PooledWer(results) if len(results) == len(conditions) else None

    def get_wer_by_snr(self, system: SystemKey, noise: str) -> dict[float, float]:
        return {
            c.snr: result.scorer.wer
            for c in self.conditions
            if c.noise == noise and c.snr is not None and (result := self.get_result(system, c))
        }

    def find_baseline(self, name: str, training: str) -> SystemKey | None:
        """Find the system `name` with this `training`.

        The video baseline may have any training, because acoustic noise does not affect it.
        """
        candidates = [system for system in self.systems if system.name == name]
        fallback = candidates[0] if candidates and name == self.config.video_system else None
        return next((system for system in candidates if system.training == training), fallback)

    def find_stream_baselines(self, system: SystemKey, modality: str) -> list[SystemKey]:
        """Find the one-stream systems of `modality` that `system` was built from, the best first.

        They have the model of one of its streams or, failing that, its features and training. If
        none was decoded, the result is the baseline that the config names for `modality`.
        """
        name = self.config.audio_system if modality == "audio" else self.config.video_system
        named = self.find_baseline(name, system.training)
        parts = [s for streams in self.streams[system] if len(streams) > 1 for s in streams]
        models = {stream.model for stream in parts}
        features = {stream.features for stream in parts}
        features |= {key for streams in self.streams[system] for s in streams for key in s.inputs}
        candidates = [
            (other, stream)
            for other in self.systems
            for stream, *other_streams in self.streams[other]
            if stream.modality == modality and not other_streams and not self.is_final(other)
        ]
        matches = {other for other, stream in candidates if stream.model in models}
        if not matches:
            matches = {
                other
                for other, stream in candidates
                if stream.features in features
                and (modality == "video" or other.training == system.training)
            }
        if not matches - {system}:
            return [named] if named else []
        wers = {s: self.mean_wers[s].wer if s in self.mean_wers else math.inf for s in matches}
        return sorted(matches - {system}, key=lambda s: (wers[s], s != named, s.sort_key))

    def _get_sort_key(self, decoding: Decoding) -> tuple:
        system, condition = _get_result_key(decoding)
        return bool(decoding.video), self.is_final(system), system.sort_key, condition.sort_key


def _get_result_key(decoding: Decoding) -> tuple[SystemKey, EvalCondition]:
    return (
        SystemKey(decoding.system, decoding.training, decoding.weights),
        EvalCondition(decoding.noise, decoding.snr, decoding.video),
    )


@dataclass(frozen=True)
class Experiment:
    directory: Path
    config: ReportConfig
    cuts: Mapping[str, Sequence[Utterance]]  # by split, including those with no decodings
    splits: Sequence[SplitResults]  # the test split first, and the dev split last
    decodings: CurrentDecodings
    is_generated: bool
    selected_system: SystemKey | None  # that `avsr choose` stored as the final system
    selected_dev_wer: float | None


def read_experiment(directory: Path, config: ReportConfig) -> Experiment:
    cuts = {split: read_cuts(path) for split, path in find_manifests(directory / "cuts").items()}
    current = read_current_decodings(directory, cuts, config.test_split, config.dev_split)
    if not (decodings := _remove_duplicates(current)):
        raise UserError(f"{directory / 'decode'} has no decodings: run `avsr decode` first.")
    names = sorted(
        {decoding.split for decoding in decodings},
        key=lambda name: (name != config.test_split, name == config.dev_split, name),
    )
    splits = [
        SplitResults(name, cuts[name], (d for d in decodings if d.split == name), config)
        for name in names
    ]
    for split in splits:
        _log_unmatched_ids(split)
    is_generated = (directory / "data" / GENERATED_MARKER).exists()
    selection = _read_selection(directory / config.final_system / SELECTION_FILE)
    return Experiment(directory, config, cuts, splits, current, is_generated, *selection)


def _log_unmatched_ids(split: SplitResults) -> None:
    for (system, condition), result in split.results.items():
        name = f"{system} on {split.name}, {condition}"
        if ids := result.absent_ids:
            log.warning("%s: no hypothesis, so counted as deletions: %s", name, format_list(ids))
        if ids := result.scorer.unexpected_ids:
            log.warning("%s: no reference, so not scored: %s", name, format_list(ids))


def _remove_duplicates(current: CurrentDecodings) -> list[Decoding]:
    """Return one decoding per cell of the tables. Raise if duplicates have other hypotheses."""
    unique: dict[tuple, tuple[Path, Decoding]] = {}
    for path, decodings in current.by_path.items():
        for decoding in decodings:
            split, (system, condition) = decoding.split, _get_result_key(decoding)
            first_path, first = unique.setdefault((split, system, condition), (path, decoding))
            if first.hypotheses != decoding.hypotheses:
                raise UserError(
                    f"{first_path} and {path} have different hypotheses for {system}, "
                    f"{condition}: delete the stale file."
                )
    return [decoding for _, decoding in unique.values()]


def _read_selection(path: Path) -> tuple[SystemKey | None, float | None]:
    if not path.exists():
        return None, None
    try:
        record = json.loads(read_text(path))
        system = SystemKey(record["system"], record["training"], record["weights"])
        return system, float(record["dev_wer"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is corrupt: run `avsr choose` again.") from None
