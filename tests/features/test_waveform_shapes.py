import numpy as np
import pytest

from avsr.base.config import deserialize
from avsr.base.errors import UserError
from avsr.features.extractor import Extractor

NAMES = ["fbank", "mfcc", "subtracted-mfcc", "wiener-mfcc", "lpc", "lpcc", "log_energy", "prosody"]


@pytest.mark.parametrize("name", NAMES)
def test_extract_accepts_mono_with_channel_axis(name):
    extractor = deserialize(Extractor, name)
    samples = np.random.default_rng(0).normal(0, 0.1, 4000).astype(np.float32)
    for reshaped in (samples[None], samples[:, None]):
        np.testing.assert_array_equal(extractor.extract(reshaped), extractor.extract(samples))
    with pytest.raises(UserError, match=r"mono.*got \(2, 4000\)"):
        extractor.extract(np.stack([samples, samples]))
