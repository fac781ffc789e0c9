import numpy as np
import pytest

from avsr.features import AudioVisualInput, Concat, Dct, FeaturePipeline, Mfcc
from avsr.features.level_normalization import LevelNormalized, add_level_normalization
from avsr.features.prosody import Prosody

TONE = np.sin(2 * np.pi * 200 * np.arange(8000) / 16000).astype(np.float32)


@pytest.mark.parametrize(("gain", "padding"), [(1, 0), (1e-6, 0), (0.1, 32000)])
def test_level_normalized_gives_reference_level_for_any_gain_and_padding(gain, padding):
    energies = LevelNormalized(Prosody()).extract(np.pad(gain * TONE, padding))[:, 0]
    assert energies[len(energies) // 2] == pytest.approx(-26, abs=0.1)


def test_level_normalized_is_finite_for_digital_silence():
    assert np.isfinite(LevelNormalized(Prosody()).extract(np.zeros(8000))).all()


def test_add_level_normalization_covers_concatenated_extractors():
    extractor = add_level_normalization(Concat(tuple(map(FeaturePipeline, (Mfcc(), Prosody())))))
    loud, quiet = (extractor.compute_features(AudioVisualInput(0.5, g * TONE)) for g in (1, 1 / 64))
    np.testing.assert_allclose(quiet, loud, atol=1e-3)
    assert add_level_normalization(extractor) == extractor
    assert add_level_normalization(Dct()) == Dct()
