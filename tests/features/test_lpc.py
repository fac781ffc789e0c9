import numpy as np
import pytest
import scipy.linalg
import scipy.signal

from avsr.features.lpc import LogEnergy, Lpc, Lpcc
from avsr.features.mfcc import Mfcc
from avsr.features.spectrum import windowed_frames

NOISE = np.random.default_rng(0).normal(0, 0.1, 4000)
VOWEL = scipy.signal.lfilter([1], [1, -1.2, 0.7], NOISE).astype(np.float32)


def test_lpc_solves_normal_equations():
    for frame, coefficients in zip(windowed_frames(VOWEL), Lpc().extract(VOWEL), strict=True):
        autocorrelation = scipy.signal.correlate(frame, frame)[len(frame) - 1 :]
        assert coefficients == pytest.approx(
            scipy.linalg.solve_toeplitz(autocorrelation[:14], autocorrelation[1:15]), abs=0.01
        )


@pytest.mark.parametrize("order", [8, 14])
def test_lpcc_matches_all_pole_cepstrum(order):
    responses = [
        scipy.signal.freqz([1], [1, *-row], 8192, whole=True)[1]
        for row in Lpc(order).extract(VOWEL)
    ]
    expected = 2 * np.fft.ifft(np.log(np.abs(responses))).real[:, 1:13]
    assert Lpcc(order, lifter=0).extract(VOWEL) == pytest.approx(expected, abs=1e-4)


def test_lpcc_lifter_matches_mfcc_lifter():
    lpcc_weights = Lpcc().extract(VOWEL) / Lpcc(lifter=0).extract(VOWEL)
    mfcc_weights = Mfcc().extract(VOWEL) / Mfcc(lifter=0).extract(VOWEL)
    assert np.median(lpcc_weights, axis=0) == pytest.approx(
        np.median(mfcc_weights, axis=0)[1:], rel=1e-4
    )


def test_log_energy_is_relative_to_maximum():
    tone = np.sin(np.arange(8000) * 2 * np.pi / 16) * np.repeat([0.8, 0.08], 4000)
    log_energies = LogEnergy().extract(tone.astype(np.float32))[:, 0]
    assert log_energies[[10, 40]] == pytest.approx([1, 1 - np.log(100)], abs=0.02)


@pytest.mark.parametrize("extractor", [Lpc(), Lpcc(), LogEnergy()])
def test_extract_is_gain_invariant_and_finite_on_silence(extractor):
    samples = np.append(np.zeros(2000, np.float32), VOWEL)
    assert extractor.extract(samples / 50) == pytest.approx(extractor.extract(samples), abs=1e-3)
    assert np.isfinite(extractor.extract(samples[:2000])).all()
