import numpy as np
import pytest

from avsr.features.mfcc import Mfcc
from avsr.features.noise_suppression import SpectralSubtractionMfcc, WienerMfcc

TONE_BIN = 64  # 2 kHz
EXTRACTORS = [SpectralSubtractionMfcc(), WienerMfcc()]


def make_noisy_tone(amplitude):
    """Return 6 s of white noise with a tone in the last 2 s, and the clean tone."""
    times = np.arange(96000) / 16000
    tone = amplitude * np.sin(2 * np.pi * 2000 * times) * (times > 4)
    return tone + 0.1 * np.random.default_rng(0).standard_normal(len(times)), tone


def test_spectral_subtraction_matches_exponential_tail():
    """For an exponentially distributed power X with mean m, E[max(X - c, 0)] = m exp(-c / m)."""
    samples = np.random.default_rng(0).standard_normal(160000)
    samples[96000:] *= 2
    original, residual = (
        Mfcc().compute_spectra(samples),
        SpectralSubtractionMfcc(excess=2.0, floor=60.0).compute_spectra(samples),
    )
    assert residual[:590].sum() / original[:590].sum() == pytest.approx(np.exp(-2), rel=0.05)
    assert residual[610:].sum() / original[610:].sum() == pytest.approx(np.exp(-2 / 4), rel=0.05)


def test_wiener_gain_converges_to_fixed_point():
    # With memory 0.5 and a constant SNR of 9, the prior SNR obeys 2x = 9 (x / (x + 1))² + 8.
    prior_snr = np.roots([2, -13, -14, -8]).real.max()
    gains = WienerMfcc(memory=0.5).compute_gains(np.full((50, 1), 9, np.float32))
    assert gains[-1, 0] == pytest.approx((prior_snr / (prior_snr + 1)) ** 2, rel=1e-4)


@pytest.mark.parametrize("extractor", EXTRACTORS)
def test_compute_spectra_attenuates_noise_and_preserves_tone(extractor):
    noisy, _ = make_noisy_tone(1.0)
    original, denoised = Mfcc().compute_spectra(noisy), extractor.compute_spectra(noisy)
    assert 0.099 < denoised[:390].sum() / original[:390].sum() < 0.25
    np.testing.assert_allclose(denoised[420:590, TONE_BIN], original[420:590, TONE_BIN], rtol=0.01)


@pytest.mark.parametrize("extractor", EXTRACTORS)
def test_extract_preserves_noise_free_signal(extractor):
    _, tone = make_noisy_tone(1.0)
    np.testing.assert_allclose(extractor.extract(tone), Mfcc().extract(tone), atol=0.01)
    assert np.isfinite(extractor.extract(np.zeros(1600))).all()
