import numpy as np
import pytest

from avsr.features.head import HeadMotion
from avsr.features.prosody import Prosody
from avsr.lips.mouths import CROP_SIZE, INTEROCULAR_DISTANCE, Mouths


def synthesize_harmonics(frequencies, harmonics=range(1, 8)):
    phase = 2 * np.pi * np.cumsum(frequencies) / 16000
    return (0.1 * sum(np.sin(n * phase) / n for n in harmonics)).astype(np.float32)


@pytest.mark.parametrize(
    "harmonics", [range(1, 8), range(2, 8)], ids=["all harmonics", "no fundamental"]
)
def test_prosody_tracks_pitch_sweep(harmonics):
    frequencies = np.geomspace(85, 500, 48000)
    _, pitch, periodicity = Prosody().extract(synthesize_harmonics(frequencies, harmonics))[5:-5].T
    np.testing.assert_allclose(100 * 2 ** (pitch / 12), frequencies[80::160][5:-5], rtol=0.02)
    assert periodicity.min() > 0.8


def test_prosody_holds_pitch_in_unvoiced_frames():
    noise = 0.05 * np.random.default_rng(0).standard_normal(8000)
    _, pitch, periodicity = (
        Prosody().extract(np.r_[synthesize_harmonics(np.full(8000, 200)), noise]).T
    )
    assert periodicity[55:].max() < 0.5
    np.testing.assert_allclose(pitch[5:], 12, atol=0.3)


def test_prosody_energy_is_in_dbfs():
    sine = np.sin(2 * np.pi * 200 * np.arange(8000) / 16000)
    np.testing.assert_allclose(Prosody().extract(0.1 * sine)[5:-5, 0], -23.01, atol=0.05)


@pytest.mark.parametrize(("count", "frames"), [(0, 0), (100, 1), (16000, 100)])
def test_prosody_is_finite_on_silence(count, frames):
    features = Prosody().extract(np.zeros(count, np.float32))
    assert features.shape == (frames, 3)
    assert np.isfinite(features).all()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (3, 200)])
def test_head_motion_is_invariant_to_face_size_and_position(scale, offset):
    times = np.arange(20) / 25
    to_source = np.tile([[scale, 0.0, offset], [0, scale, offset]], (20, 1, 1))
    to_source[:, 1, 2] += 0.5 * scale * INTEROCULAR_DISTANCE * times
    images = np.zeros((20, CROP_SIZE, CROP_SIZE), np.uint8)
    mouths = Mouths(times, np.ones(20), images, None, None, None, to_source)
    np.testing.assert_allclose(HeadMotion().extract(mouths), [[0, 0.5, 0, 0]] * 20, atol=1e-5)
