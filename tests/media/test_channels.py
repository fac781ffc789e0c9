import numpy as np
import pytest
import soundfile

from avsr.media.audio import SAMPLE_RATE, read_samples
from avsr.media.container import MediaError

SPEECH, OTHER = np.random.default_rng(0).normal(0, 0.1, (2, 2 * SAMPLE_RATE)).astype(np.float32)


def write_channels(directory, channels):
    soundfile.write(directory / "a.wav", np.transpose(channels), SAMPLE_RATE, subtype="FLOAT")
    return directory / "a.wav"


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ([SPEECH, -SPEECH], SPEECH),
        ([SPEECH, -0.5 * SPEECH], 0.75 * SPEECH),
        ([SPEECH, OTHER - SPEECH], SPEECH - OTHER / 2),
        ([SPEECH + 0.5, 0.5 - SPEECH], SPEECH),
        ([SPEECH, -SPEECH, -SPEECH, SPEECH], SPEECH),
        ([3 * OTHER, SPEECH, -SPEECH], OTHER + SPEECH * 2 / 3),
        ([1e-4 * OTHER, SPEECH], SPEECH),
        ([0 * OTHER, 0 * OTHER, SPEECH, 0 * OTHER, -SPEECH, 0 * OTHER], SPEECH),
    ],
    ids=["inverted", "partial", "noisy", "dc", "quad", "loud-noise", "dead", "surround"],
)
def test_read_samples_corrects_inverted_and_silent_channels(tmp_path, channels, expected):
    path = write_channels(tmp_path, channels)
    np.testing.assert_allclose(read_samples(path), expected, atol=1e-6)
    np.testing.assert_allclose(read_samples(path, 1.0, 1.5), expected[16000:24000], atol=1e-6)


@pytest.mark.parametrize(
    "channels",
    [[SPEECH, SPEECH], [SPEECH, OTHER], [SPEECH, 0.1 * SPEECH], [0 * SPEECH, 0 * SPEECH]],
    ids=["identical", "unrelated", "panned", "silent"],
)
def test_read_samples_averages_ordinary_stereo(tmp_path, channels):
    assert np.array_equal(read_samples(write_channels(tmp_path, channels)), np.mean(channels, 0))


def test_read_samples_selects_channels(tmp_path):
    path = write_channels(tmp_path, [SPEECH, OTHER, -SPEECH])
    assert np.array_equal(read_samples(path, channels=[1]), OTHER)
    assert np.array_equal(read_samples(path, channels=[0, 2]), SPEECH)
    with pytest.raises(MediaError, match=r"a\.wav has 3 audio channel.*got \[3\]"):
        read_samples(path, channels=[3])
