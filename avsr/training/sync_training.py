"""Estimation of a recognizer's segmenter and audio-video sync model from its training cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from avsr.corpus import Utterance
from avsr.features import AudioVisualInput
from avsr.media import BabbleNoise, Noise, NoiseCondition, WhiteNoise, detect_endpoints
from avsr.recognition import Recognizer
from avsr.signals import Segmenter, SyncModel
from avsr.training.conditions import list_babble_sources

MAX_SAMPLE_SECONDS = 600.0
BABBLE_SOURCE_COUNT = 40
SNRS = (10.0, 5.0, 0.0, -5.0)


def fit_segmenter_and_sync_model(recognizer: Recognizer, cuts: Sequence[Utterance]) -> Recognizer:
    """Set `segmenter`, and also `sync_model` if `recognizer` uses both audio and video."""
    cuts = [cut for cut in cuts if not cut.load_error]
    sample = cuts[:: int(sum(cut.duration for cut in cuts) / MAX_SAMPLE_SECONDS) + 1]
    sync_model = None
    if recognizer.uses_audio and recognizer.visual_extractors:
        sync_model = SyncModel.fit(_iter_augmented(sample), recognizer.visual_extractors[0].key)
    segmenter = Segmenter(_compute_median_margin(sample), max(cut.duration for cut in cuts))
    return replace(recognizer, sync_model=sync_model, segmenter=segmenter)


def _compute_median_margin(cuts: Sequence[Utterance]) -> float:
    """Return the median duration, in seconds, of the silence on each side of the speech."""
    margins = [
        (cut.duration - np.ptp(cut.speech_range or detect_endpoints(cut.load_audio()))) / 2
        for cut in cuts
        if cut.speech_range or cut.audio
    ]
    return round(float(np.median(margins)), 2) if margins else Segmenter.margin


def _iter_augmented(cuts: Sequence[Utterance]) -> Iterator[AudioVisualInput]:
    """Yield each cut clean and in noise: a clean-trained model must also find offsets in noise."""
    noises: list[Noise] = [WhiteNoise()]
    if len(sources := list_babble_sources(cuts)) >= BABBLE_SOURCE_COUNT:
        noises.append(BabbleNoise(tuple(sources[:BABBLE_SOURCE_COUNT])))
    for index, cut in enumerate(cuts):
        yield (clean := AudioVisualInput.from_utterance(cut))
        for noise in noises:
            yield clean.add_noise(NoiseCondition(noise, SNRS[index % len(SNRS)]), "train")
