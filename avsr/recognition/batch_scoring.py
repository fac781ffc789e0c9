"""Scoring one cut with several recognizers in several noise conditions, each stream only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from avsr.corpus import Utterance
from avsr.features import AudioVisualInput
from avsr.media.noise import CLEAN, NoiseCondition, NoisePartition
from avsr.recognition.recognizer import Recognizer
from avsr.recognition.stream import StreamScores
from avsr.recognition.weights import UtteranceScores


@dataclass(frozen=True)
class ScoredCondition:
    system_index: int
    condition: NoiseCondition
    scores: UtteranceScores


def select_conditions(
    recognizer: Recognizer, conditions: Sequence[NoiseCondition]
) -> list[NoiseCondition]:
    """Return the `conditions` that apply. A video-only system is independent of acoustic noise."""
    if recognizer.has_precomputed_audio:
        return [c for c in conditions if c == CLEAN]
    if not recognizer.uses_audio:
        return [CLEAN]
    return [c for c in conditions if recognizer.info.condition in (None, c.name)]


def score_conditions(
    recognizers: Sequence[Recognizer],
    cut: Utterance,
    conditions: Sequence[NoiseCondition],
    partition: NoisePartition,
) -> Iterator[ScoredCondition]:
    """Yield the scores of `cut` for each condition and each recognizer that it applies to."""
    clean_input = AudioVisualInput.from_utterance(cut)
    system_conditions = [select_conditions(recognizer, conditions) for recognizer in recognizers]
    visual_cache: dict[str, StreamScores] = {}
    for condition in dict.fromkeys(c for selected in system_conditions for c in selected):
        av_input = clean_input.add_noise(condition, partition)
        audio_cache: dict[str, StreamScores] = {}
        for index, recognizer in enumerate(recognizers):
            if condition not in system_conditions[index]:
                continue
            lexicon, stream_scores = recognizer.acoustic_model.lexicon, []
            for stream in recognizer.streams:
                cache = audio_cache if stream.uses_audio else visual_cache
                if stream.fingerprint not in cache:
                    cache[stream.fingerprint] = stream.compute_scores(av_input, lexicon)
                stream_scores.append(cache[stream.fingerprint])
            yield ScoredCondition(index, condition, UtteranceScores(av_input, stream_scores))
