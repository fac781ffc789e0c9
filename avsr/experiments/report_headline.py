"""The figures at the top of the report, and the speakers to which they apply."""

from collections.abc import Iterator
from dataclasses import dataclass

from avsr.corpus.entry import UNKNOWN_SPEAKER
from avsr.experiments.significance import compute_gain_over_audio
from avsr.experiments.split_results import EvalCondition, Experiment, SplitResults
from avsr.experiments.tables import format_interval
from avsr.scoring import WerScorer


@dataclass(frozen=True)
class KeyMetric:
    value: str
    label: str
    detail: str


def compute_key_metrics(experiment: Experiment) -> list[KeyMetric]:
    """Return the final system's mean WER, clean WER, WER on new speakers and SNR gains."""
    split = experiment.splits[0]
    if (final := split.final) is None:
        return []
    wers = {
        f"mean {split.metric} over {len(split.conditions)} conditions": (
            split.mean_wers.get(final) if len(split.conditions) > 1 else None
        ),
        f"{split.metric} on clean speech": split.pool_conditions(final, [EvalCondition()]),
    }
    metrics = [
        KeyMetric(f"{pooled.wer:.1f}%", label, f"95% CI {format_interval(pooled.interval)}")
        for label, pooled in wers.items()
        if pooled
    ]
    for other, scorer in _score_new_speakers(experiment):
        label = f"{other.metric} on new speakers"
        detail = f"clean speech, in {other.name}; 95% CI {format_interval(scorer.interval)}"
        metrics.append(KeyMetric(f"{scorer.wer:.1f}%", label, detail))
    for noise in split.noises[:2]:
        if gain := compute_gain_over_audio(split, final, noise):
            [audio, *_] = split.find_stream_baselines(final, "audio")
            baseline = "audio only" if split.is_baseline(audio) else f"{audio.name} alone"
            detail = f"over {baseline}, in {noise} noise"
            value = str(gain).replace("at least", "≥").replace("below", "<")
            metrics.append(KeyMetric(f"{value} dB", "effective SNR gain", detail))
    return metrics


def describe_speakers(experiment: Experiment) -> str:
    """State whether the first split's speakers were trained on, and the result for new ones."""
    split, trained = experiment.splits[0], _get_training_speakers(experiment)
    speakers = set(split.utt2spk.values())
    if not trained:
        return ""
    if not (seen := speakers & trained):
        return f"No {split.name} speaker is a training speaker."
    if seen == {UNKNOWN_SPEAKER}:
        overlap = (
            f"The corpus does not name its speakers, so {split.name} may repeat those of training"
        )
    elif seen != speakers:
        overlap = f"Training includes {len(seen)} of the {len(speakers)} {split.name} speakers"
    elif len(speakers) > 1:
        overlap = f"All {len(speakers)} {split.name} speakers are training speakers"
    else:
        overlap = (
            f"The {split.name} speaker is {'a' if len(trained) > 1 else 'the'} training speaker"
        )
    figures = [
        f"{scorer.wer:.1f}% {other.metric} in {other.name}"
        for other, scorer in _score_new_speakers(experiment)
    ]
    if not figures:
        return f"{overlap}: these figures do not measure accuracy on new speakers."
    return f"{overlap}. On new speakers' clean speech, the final system has {', '.join(figures)}."


def _get_training_speakers(experiment: Experiment) -> set[str]:
    return {cut.speaker for cut in experiment.cuts.get(experiment.config.train_split, ())}


def _score_new_speakers(experiment: Experiment) -> Iterator[tuple[SplitResults, WerScorer]]:
    """Score the final system on each split's untrained speakers, if the first has trained ones."""
    trained = _get_training_speakers(experiment)
    if trained.isdisjoint(experiment.splits[0].utt2spk.values()):
        return
    for split in experiment.splits:
        references = {k: w for k, w in split.references.items() if split.utt2spk[k] not in trained}
        result = split.final and split.get_result(split.final, EvalCondition())
        if references and result and not split.is_dev:
            yield split, WerScorer(references, result.scorer.hypotheses)
