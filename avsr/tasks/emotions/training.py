"""Training of emotion models, with speaker-independent cross-validation."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from avsr.base import Bools, Floats, Ints, UserError, check_ranges, format_list, split_into_chunks
from avsr.corpus import Utterance
from avsr.corpus.text import read_keyed_lines
from avsr.features import AudioVisualInput
from avsr.features.level_normalization import add_level_normalization
from avsr.graph import GraphCompiler, LangConfig
from avsr.graph.grammar import IsolatedWordGrammar
from avsr.graph.units import WholeWords
from avsr.lips import Tracker
from avsr.media import CLEAN
from avsr.recognition import Recognizer
from avsr.tasks.emotions.model import Emotions, compute_emotion_scores, get_emotion_names
from avsr.tasks.score_fusion import (
    FusionSystem,
    TaskConfig,
    build_multistream_recognizer,
    fit_fusion_weights,
)
from avsr.training import StreamConfig, Trainer
from avsr.training.equal_align import compute_equal_alignment
from avsr.training.shards import Shard, write_shards

CUTS_PER_TASK = 24
NO_PREDICTION = -1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EmotionConfig(TaskConfig):
    """The first of `streams` provides the transition probabilities."""

    states: int = 3
    folds: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, states="[1, 5]", folds="[2, inf)")


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    model: Emotions  # trained on all folds
    cuts: Sequence[Utterance]
    labels: Ints  # (cuts,)
    predictions: Mapping[str, Ints]  # by system: (cuts,) from the model that held each cut out


def attach_labels(cuts: Sequence[Utterance], path: Path) -> list[Utterance]:
    """Select the cuts in a file of `id emotion` lines, with the emotion as their transcript."""
    labels = read_keyed_lines(path)
    if invalid_id := next((key for key, text in labels.items() if len(text.split()) != 1), None):
        raise UserError(f"{path}: {invalid_id} must have exactly one word, its emotion.")
    if unknown := sorted(labels.keys() - {cut.id for cut in cuts}):
        raise UserError(f"{path} names cuts that are in no split: remove {format_list(unknown)}.")
    if len({label.lower() for label in labels.values()}) < 2:
        raise UserError(f"{path} needs `id emotion` lines for at least two emotions.")
    labeled = sorted((cut for cut in cuts if cut.id in labels), key=lambda cut: cut.id)
    return [replace(cut, words=(labels[cut.id].lower(),), word_times=None) for cut in labeled]


def split_speaker_folds(cuts: Sequence[Utterance], fold_count: int) -> list[list[Utterance]]:
    """Split `cuts` into folds of alphabetically consecutive speakers."""
    names = sorted({cut.speaker for cut in cuts})
    if len(names) < fold_count:
        raise UserError(f"folds must be <= the {len(names)} labeled speakers, got {fold_count}.")
    groups = [set(group) for group in np.array_split(np.array(names), fold_count)]
    for emotion in sorted({cut.words[0] for cut in cuts}):
        speakers = {cut.speaker for cut in cuts if cut.words == (emotion,) and not cut.load_error}
        if any(speakers <= group for group in groups):
            raise UserError(f"`{emotion}` occurs in only one fold: label cuts of more speakers.")
    return [[cut for cut in cuts if cut.speaker in group] for group in groups]


def cross_validate(
    config: EmotionConfig,
    streams: Mapping[str, StreamConfig],
    tracker: Tracker,
    trainer: Trainer,
) -> CrossValidationResult:
    """Score each fold with a model of the others, then train a model on all of `trainer.cuts`.

    Clean features are extracted once, into `trainer.output_directory`, and shared by the models.
    Every audio extractor gets level normalization, so the results do not depend on the gain.
    """
    streams = {name: _normalize_stream_level(name, stream) for name, stream in streams.items()}
    folds, stream_masks = split_speaker_folds(trainer.cuts, config.folds), config.stream_masks
    lang_config = LangConfig(
        None, WholeWords(states=config.states), IsolatedWordGrammar(), silence_states=0
    )
    compiler = GraphCompiler.from_lang(lang_config.build_lang([cut.words for cut in trainer.cuts]))
    fold_shards = {
        name: _write_fold_shards(name, stream, folds, compiler, trainer)
        for name, stream in streams.items()
    }

    def train_recognizer(held_out_fold: int | None) -> Recognizer:
        results = []
        for name, stream in streams.items():
            by_fold = enumerate(fold_shards[name])
            shards = [shard for index, fold in by_fold if index != held_out_fold for shard in fold]
            results.append(trainer.train_stream(name, stream, compiler, shards))
        trained_streams, compilers = zip(*results, strict=True)
        return build_multistream_recognizer("emotions", trained_streams, compilers[0], tracker)

    scores: list[Floats] = []
    for index, fold in enumerate(folds):
        log.info("Fold %d of %d", index + 1, len(folds))
        score_chunk = partial(_score_cuts, train_recognizer(index), list(stream_masks.values()))
        scores += trainer.executor.map(score_chunk, split_into_chunks(fold, CUTS_PER_TASK))
    return _fuse_scores(train_recognizer(None), stream_masks, folds, np.concatenate(scores, axis=1))


def _normalize_stream_level(name: str, config: StreamConfig) -> StreamConfig:
    if config.extractor is None:
        raise UserError(f"The config of the stream `{name}` has no `extractor`: add one.")
    return replace(config, extractor=add_level_normalization(config.extractor))


def _write_fold_shards(
    name: str,
    config: StreamConfig,
    folds: Sequence[Sequence[Utterance]],
    compiler: GraphCompiler,
    trainer: Trainer,
) -> list[list[Shard]]:
    """Extract one stream's clean features, with equal alignments, separately for each fold."""
    assert config.extractor is not None
    return [
        write_shards(
            [(cut, [CLEAN]) for cut in fold],
            [config.extractor],
            partial(compute_equal_alignment, compiler.lexicon),
            trainer.output_directory / name / str(index),
            trainer.executor,
        )
        for index, fold in enumerate(folds)
    ]


def _score_cuts(recognizer: Recognizer, masks: list[Bools], cuts: Sequence[Utterance]) -> Floats:
    """Return (systems, cuts, emotions, streams) scores, with zeros for an unreadable cut."""
    emotion_count, stream_count = len(get_emotion_names(recognizer)), len(recognizer.streams)
    class_scores = np.zeros((len(masks), len(cuts), emotion_count, stream_count))
    for index, cut in enumerate(cuts):
        if not cut.load_error:
            scores = recognizer.compute_scores(AudioVisualInput.from_utterance(cut))
            class_scores[:, index] = compute_emotion_scores(recognizer, scores, masks)
    return class_scores


def _fuse_scores(
    recognizer: Recognizer,
    stream_masks: Mapping[str, Bools],
    folds: Sequence[Sequence[Utterance]],
    system_scores: Floats,
) -> CrossValidationResult:
    """Predict each fold with fusion weights fitted to the held-out scores of the other folds."""
    cuts = [cut for fold in folds for cut in fold]
    labels = np.array([get_emotion_names(recognizer).index(cut.words[0]) for cut in cuts])
    fold_indices = np.repeat(np.arange(len(folds)), [len(fold) for fold in folds])
    systems, predictions = [], {}
    for (name, stream_mask), scores in zip(stream_masks.items(), system_scores, strict=True):
        fused = np.zeros(scores.shape[:2])
        for is_test in fold_indices == np.arange(len(folds))[:, None]:
            weights = fit_fusion_weights(scores[~is_test], labels[~is_test], stream_mask)
            fused[is_test] = scores[is_test] @ weights
        predictions[name] = np.where(fused.any(axis=1), fused.argmax(axis=1), NO_PREDICTION)
        systems.append(FusionSystem(name, fit_fusion_weights(scores, labels, stream_mask)))
    return CrossValidationResult(Emotions(recognizer, tuple(systems)), cuts, labels, predictions)
