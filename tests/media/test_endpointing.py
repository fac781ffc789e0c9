import numpy as np
import pytest
from prepare_grid import make_grid_splits

from avsr.media.audio import read_samples
from avsr.media.endpointing import compute_power, detect_endpoints


def test_detect_endpoints_ignores_clicks_and_breaths():
    rng = np.random.default_rng(0)
    samples = rng.normal(0, 0.001, 48000).astype(np.float32)
    samples[16000:28000] += 0.3 * np.sin(np.arange(12000) / 10)
    samples[28800:30400] += rng.normal(0, 0.03, 1600)  # a last consonant, after a closure
    samples[3000:3100] = 1  # a click
    samples[40000:45000] += rng.normal(0, 0.015, 5000)  # a breath
    assert detect_endpoints(samples) == pytest.approx((1.0, 1.9), abs=0.02)


@pytest.mark.parametrize("std", [0, 0.1])
def test_detect_endpoints_returns_all_of_stationary_signal(std):
    samples = np.random.default_rng(0).normal(0, std, 8000).astype(np.float32)
    assert detect_endpoints(samples) == (0, 0.5)


def test_detect_endpoints_matches_grid_word_times(shared):
    errors, power_errors_db = [], []
    for entry in make_grid_splits(shared / "data/grid", True, "seen")["dev"]:
        samples = read_samples(entry.recording)
        detected, reference = (
            detect_endpoints(samples),
            (entry.word_times[0][0], entry.word_times[-1][1]),
        )
        errors.append(np.subtract(detected, reference))
        power_errors_db.append(
            10 * np.log10(compute_power(samples, detected) / compute_power(samples, reference))
        )
    assert np.median(np.abs(errors), axis=0).max() < 0.07
    assert np.percentile(np.abs(power_errors_db), 95) < 1
