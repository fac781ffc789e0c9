import numpy as np
import pytest
import scipy.fft

from avsr.features.mfcc import Mfcc
from avsr.models.compensated import CompensatedModel
from avsr.stats.gmm import DiagGmmSet

BAND_COUNT = 6
MFCC = Mfcc(bands=BAND_COUNT, cepstra=BAND_COUNT, lifter=0.0)


def to_cepstra(log_energies):
    return scipy.fft.dct(log_energies, norm="ortho")


def to_log_energies(cepstra):
    return scipy.fft.idct(cepstra, norm="ortho")


@pytest.fixture
def model():
    """Four narrow Gaussians over cepstra and deltas, whose means average to zero."""
    rng = np.random.default_rng(0)
    means = np.hstack([rng.normal(0, 2, (4, BAND_COUNT)), rng.normal(0, 0.3, (4, BAND_COUNT))])
    variances = rng.uniform(0.002, 0.004, means.shape)
    gmms = DiagGmmSet(np.ones(4, int), np.ones(4), means - means.mean(axis=0), variances)
    return CompensatedModel(gmms, MFCC, 0.25)


def test_combine_with_noise_matches_monte_carlo(model):
    rng, time_step, shape = np.random.default_rng(1), 1e-4, (20000, 2 * BAND_COUNT)
    noise_mean, noise_variances = np.linspace(-1, 1, BAND_COUNT), np.full(2 * BAND_COUNT, 1e-4)
    combined = model.combine_with_noise(np.full(BAND_COUNT, 0.5), noise_mean, noise_variances)
    for index, mean in enumerate(model.mixtures.means):
        speech, speech_delta = np.hsplit(
            rng.normal(mean, model.mixtures.variances[index] ** 0.5, shape), 2
        )
        noise, noise_delta = np.hsplit(rng.normal(0, noise_variances**0.5, shape), 2)
        current, following = (
            to_cepstra(
                np.logaddexp(
                    to_log_energies(speech + time * speech_delta) + 0.5,
                    to_log_energies(noise + time * noise_delta) + noise_mean,
                )
            )
            for time in (0, time_step)
        )
        samples = np.hstack([current, (following - current) / time_step])
        np.testing.assert_allclose(combined.means[index], samples.mean(axis=0), atol=5e-3)
        np.testing.assert_allclose(combined.variances[index], samples.var(axis=0), rtol=0.1)


def test_combine_with_negligible_noise_returns_clean_model(model):
    noise_mean = np.full(BAND_COUNT, -30.0)
    channel = model.estimate_channel(noise_mean)
    combined = model.combine_with_noise(channel, noise_mean, np.ones(2 * BAND_COUNT))
    np.testing.assert_allclose(combined.means, model.mixtures.means, atol=1e-4)
    np.testing.assert_allclose(combined.variances, model.mixtures.variances, rtol=1e-3)


def test_estimate_channel_recovers_subtracted_mean(model):
    noise_mean = np.linspace(-1, 1, BAND_COUNT)
    speech = to_log_energies(model.mixtures.means[:, :BAND_COUNT])
    noisy_mean = np.logaddexp(speech, noise_mean).mean(axis=0)
    channel = model.estimate_channel(noise_mean - noisy_mean)
    np.testing.assert_allclose(channel, -noisy_mean, atol=0.05)


def test_scores_of_pdf_subset_match_full_scores(model):
    features = np.random.default_rng(2).normal(size=(30, 2 * BAND_COUNT))
    pdf_ids = np.array([3, 1])
    expected = model.scores(features)[:, pdf_ids]
    np.testing.assert_allclose(model.scores(features, pdf_ids), expected, rtol=1e-5)
