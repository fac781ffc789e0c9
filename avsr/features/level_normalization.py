"""Audio features that do not depend on the recording's gain."""

from dataclasses import dataclass, replace

import numpy as np

from avsr.base import Floats
from avsr.features.extractor import AudioExtractor, Extractor
from avsr.features.pipeline import Concat
from avsr.features.spectrum import to_waveform
from avsr.media.endpointing import compute_power, detect_endpoints

SPEECH_LEVEL_DBFS = -26.0


@dataclass(frozen=True)
class LevelNormalized(AudioExtractor, name="level_normalized"):
    """The features of `extractor`, after the speech is scaled to an RMS of `SPEECH_LEVEL_DBFS`."""

    extractor: AudioExtractor

    def extract(self, samples: Floats) -> Floats:
        samples = to_waveform(samples)
        if (peak := np.abs(samples).max(initial=0)) == 0:
            return self.extractor.extract(samples)
        samples = samples / peak  # endpointing has an absolute energy floor
        rms = compute_power(samples, detect_endpoints(samples)) ** 0.5
        return self.extractor.extract(samples * (10 ** (SPEECH_LEVEL_DBFS / 20) / (rms or 1)))


def add_level_normalization(extractor: Extractor) -> Extractor:
    """Wrap each audio extractor within `extractor` in `LevelNormalized`."""
    if isinstance(extractor, Concat):
        pipelines = extractor.pipelines
        return Concat(
            tuple(replace(p, extractor=add_level_normalization(p.extractor)) for p in pipelines)
        )
    if isinstance(extractor, AudioExtractor) and not isinstance(extractor, LevelNormalized):
        return LevelNormalized(extractor)
    return extractor
