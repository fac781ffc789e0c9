"""UBM training, enrollment of a corpus's speakers, and tuning of fusion weights and thresholds."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from avsr.base import (
    Executor,
    Floats,
    Ints,
    UserError,
    check_ranges,
    format_list,
    split_into_chunks,
)
from avsr.base.files import create_temporary_directory
from avsr.corpus import Utterance
from avsr.features import AudioVisualInput, FeaturePipeline
from avsr.graph import LangConfig
from avsr.graph.units import SingleSpeechUnit
from avsr.lips import Tracker
from avsr.media.noise import CLEAN, NoiseCondition, NoisePartition, WhiteNoise
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.scoring import VerificationScores
from avsr.tasks.score_fusion import TaskConfig, build_multistream_recognizer, fit_fusion_weights
from avsr.tasks.speakers.model import Speakers, VerificationSystem, normalize_by_cohort
from avsr.tasks.speakers.stats import (
    GmmStats,
    accumulate_enrollment_stats,
    accumulate_stats,
    count_frames,
    get_gmms,
    sum_stats,
)
from avsr.training import NoiseSweep, StreamConfig, Trainer
from avsr.training.shards import write_shards
from avsr.training.transform_estimation import fit_pipeline, needs_fitting

CUTS_PER_TASK = 30
MIN_SPEAKERS = 3  # a claimed speaker, an impostor and a cohort

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SpeakerConfig(TaskConfig):
    """The first of `streams` provides the training alignments of the others."""

    language: LangConfig = LangConfig(units=SingleSpeechUnit(), silence_states=1)
    prior: float = 16.0  # the MAP relevance factor, in frames

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, prior="(0, inf)")


@dataclass(frozen=True, eq=False)
class Trials:
    """The scores of every cut of a split against every enrolled speaker."""

    conditions: Sequence[str]
    llrs: Floats  # (conditions, cuts, speakers, streams)
    labels: Ints  # (cuts,) speaker indices

    def find_identification_errors(self, weights: Floats, condition_index: int = 0) -> Ints:
        """Return (cuts,): 0 where the true speaker has strictly the highest score, or else 1."""
        scores = self.llrs[condition_index] @ weights
        target_scores = scores[np.arange(len(scores)), self.labels]
        return np.asarray((scores >= target_scores[:, None]).sum(axis=1) > 1, int)

    def compute_verification_scores(
        self,
        weights: Floats,
        condition_index: int = 0,
        cohort: Literal["open_set", "closed_set", "none"] = "open_set",
    ) -> VerificationScores:
        """Split the fused scores into target and non-target trials.

        A `closed_set` cohort excludes the claimed speaker; `open_set` also excludes the impostor.
        """
        scores = self.llrs[condition_index] @ weights
        if cohort != "none":
            scores = normalize_by_cohort(scores, self.labels if cohort == "open_set" else None)
        is_target = self.labels[:, None] == np.arange(scores.shape[1])
        return VerificationScores(scores[is_target], scores[~is_target])


def require_closed_set(train: Sequence[Utterance], held_out: Sequence[Utterance]) -> None:
    """Check that `held_out` has only speakers of `train`, and none of its cuts."""
    speakers = {cut.speaker for cut in train if not cut.load_error}
    if len(speakers) < MIN_SPEAKERS:
        raise UserError(f"train must have at least {MIN_SPEAKERS} speakers, got {len(speakers)}.")
    if unknown := sorted({cut.speaker for cut in held_out} - speakers):
        raise UserError(f"train has no cuts to enroll {format_list(unknown)} from: add some.")
    if repeated := sorted({cut.id for cut in train} & {cut.id for cut in held_out}):
        raise UserError(
            f"{format_list(repeated)} would be both enrolled and tested: keep each in one split."
        )


def train_speaker_model(
    config: SpeakerConfig,
    streams: Mapping[str, StreamConfig],
    tracker: Tracker,
    trainer: Trainer,
    sweep: NoiseSweep,
) -> tuple[Speakers, Trials]:
    """Return a model of the speakers of `trainer`, and the dev trials that it was tuned on."""
    ubm, executor = _train_ubm(config, streams, tracker, trainer), trainer.executor
    train, dev = trainer.cuts, trainer.dev_cuts
    speaker_stats = enroll_speakers(ubm, train, sweep.make_conditions(train, "train"), executor)
    # Later enrollments use only white noise, so that the stored model needs no noise files.
    conditions = (CLEAN, *(NoiseCondition(WhiteNoise(), snr) for snr in sweep.config.snrs))
    model = Speakers(ubm, speaker_stats, config.prior, conditions)
    trials = score_trials(model, dev, sweep.make_conditions(dev, "dev"), "dev", executor)
    return replace(model, systems=_tune_systems(config, trials)), trials


def enroll_speakers(
    ubm: Recognizer,
    cuts: Sequence[Utterance],
    conditions: Sequence[NoiseCondition],
    executor: Executor,
) -> dict[str, GmmStats]:
    """Sum each speaker's statistics over the same `conditions`, so noise is no speaker feature."""
    totals: dict[str, GmmStats] = {}
    chunks = split_into_chunks([cut for cut in cuts if not cut.load_error], CUTS_PER_TASK)
    for results in executor.map(partial(_enroll_cuts, ubm, conditions), chunks, "Enrolling"):
        for speaker, stats in results:
            totals[speaker] = sum_stats([totals[speaker], stats]) if speaker in totals else stats
    if incomplete := [name for name, stats in totals.items() if not count_frames(stats).all()]:
        raise UserError(
            f"{format_list(incomplete)} lack audio or a face in every cut of train: "
            "add cuts that have both."
        )
    return dict(sorted(totals.items()))


def score_trials(
    model: Speakers,
    cuts: Sequence[Utterance],
    conditions: Sequence[NoiseCondition],
    partition: NoisePartition,
    executor: Executor,
) -> Trials:
    """Score `cuts`. An unreadable cut scores 0 for every speaker, and so counts as an error."""
    if unreadable := [cut.id for cut in cuts if cut.load_error]:
        log.warning("Unreadable, so counted as errors: %s", format_list(unreadable))
    score_chunk, speakers = (
        partial(_score_cuts, model, conditions, partition),
        list(model.speaker_stats),
    )
    llrs = list(
        executor.map(score_chunk, split_into_chunks(cuts, CUTS_PER_TASK), f"Scoring {partition}")
    )
    labels = np.array([speakers.index(cut.speaker) for cut in cuts])
    return Trials([c.name for c in conditions], np.concatenate(llrs, axis=1), labels)


def _train_ubm(
    config: SpeakerConfig, streams: Mapping[str, StreamConfig], tracker: Tracker, trainer: Trainer
) -> Recognizer:
    lang = config.language.build_lang([cut.words for cut in trainer.cuts])
    clean_trainer = replace(trainer, examples=[(cut, [CLEAN]) for cut in trainer.cuts])
    recognizers: list[Recognizer] = []
    for name, stream in streams.items():
        uses_audio = stream.extractor is not None and stream.extractor.uses_audio
        stream_trainer = trainer if uses_audio else clean_trainer
        fitted = _fit_speaker_projections(stream, stream_trainer)
        start = recognizers[0] if recognizers else lang
        recognizers.append(stream_trainer.train(SystemInfo(name), fitted, start, tracker))
        get_gmms(recognizers[-1].streams[0])  # rejects other models before more are trained
    ubm_streams, graph_compiler = [r.streams[0] for r in recognizers], recognizers[0].graph_compiler
    return build_multistream_recognizer("world", ubm_streams, graph_compiler, tracker)


def _fit_speaker_projections(config: StreamConfig, trainer: Trainer) -> StreamConfig:
    """Fit the projections in `config.steps` with speakers, instead of pdfs, as the classes."""
    if config.extractor is None or not needs_fitting(
        pipeline := FeaturePipeline(config.extractor, config.steps)
    ):
        return config
    speakers = sorted({cut.speaker for cut in trainer.cuts})
    aligner, executor = partial(_get_speaker_labels, speakers), trainer.executor
    with create_temporary_directory(".shards-", trainer.output_directory.parent) as shard_directory:
        shards = write_shards(
            trainer.examples, [config.extractor], aligner, shard_directory / "features", executor
        )
        return replace(config, steps=fit_pipeline(pipeline, shards, len(speakers), executor).steps)


def _get_speaker_labels(speakers: list[str], cut: Utterance, av_input: AudioVisualInput) -> Ints:
    return np.full(av_input.frame_count, speakers.index(cut.speaker))


def _enroll_cuts(
    ubm: Recognizer, conditions: Sequence[NoiseCondition], cuts: Sequence[Utterance]
) -> list[tuple[str, GmmStats]]:
    return [
        (av_input.speaker, accumulate_enrollment_stats(ubm, av_input, conditions))
        for av_input in map(AudioVisualInput.from_utterance, cuts)
    ]


def _score_cuts(
    model: Speakers,
    conditions: Sequence[NoiseCondition],
    partition: NoisePartition,
    cuts: Sequence[Utterance],
) -> Floats:
    llrs = np.zeros((len(conditions), len(cuts), len(model.speaker_stats), len(model.ubm.streams)))
    for index, cut in enumerate(cuts):
        if not cut.load_error:
            av_input = AudioVisualInput.from_utterance(cut)
            stats = accumulate_stats(model.ubm, av_input, conditions, partition)
            llrs[:, index] = list(map(model.compute_llrs, stats))
    return llrs


def _tune_systems(config: TaskConfig, dev: Trials) -> tuple[VerificationSystem, ...]:
    """Fit each system's weights and EER threshold on `dev`, pooled over its conditions."""
    labels, systems = np.tile(dev.labels, len(dev.conditions)), []
    trials = Trials(["all"], np.concatenate(dev.llrs)[None], labels)
    for name, stream_mask in config.stream_masks.items():
        weights = fit_fusion_weights(trials.llrs[0], labels, stream_mask)
        threshold = trials.compute_verification_scores(weights).equal_error_threshold
        systems.append(VerificationSystem(name, weights, threshold))
    return tuple(systems)
