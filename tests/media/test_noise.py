import pickle

import numpy as np
import pytest
import soundfile

from avsr.base.config import deserialize
from avsr.base.errors import UserError
from avsr.media.noise import (
    CLEAN,
    BabbleNoise,
    BabbleSource,
    IntermittentNoise,
    NoiseCondition,
    NoiseFile,
    WhiteNoise,
    load_noises,
)

SPEECH_RANGE = (1.0, 2.0)


def make_tone(frequency, seconds, rate=16000):
    return (0.8 * np.sin(2 * np.pi * frequency * np.arange(seconds * rate) / rate)).astype(
        np.float32
    )


SPEECH = np.pad(make_tone(200, 1), 16000)


def get_added_noise(noise, snr=0, key="cut", partition="dev", speech_range=SPEECH_RANGE):
    return NoiseCondition(noise, snr).apply(SPEECH, key, partition, speech_range) - SPEECH


def compute_snr(noise):
    return 10 * np.log10(0.8**2 / 2 / np.mean(noise.astype(float) ** 2))


def compute_power_fraction(frequency, samples):
    spectrum = np.abs(np.fft.rfft(samples)) ** 2
    is_in_band = np.abs(np.fft.rfftfreq(len(samples), 1 / 16000) - frequency) < 100
    return spectrum[is_in_band].sum() / spectrum.sum()


def write_noise_file(path, samples, rate=16000):
    soundfile.write(path, samples, rate)
    return NoiseFile(path)


@pytest.mark.parametrize("snr", [20, 0, -5])
@pytest.mark.parametrize("speech_range", [SPEECH_RANGE, None])
def test_apply_measures_snr_over_speech(snr, speech_range):
    assert compute_snr(
        get_added_noise(WhiteNoise(), snr, speech_range=speech_range)
    ) == pytest.approx(snr, abs=0.1)


def test_apply_does_not_clip():
    mixed = NoiseCondition(WhiteNoise(), -5).apply(SPEECH, "cut", "test", SPEECH_RANGE)
    assert mixed.dtype == np.float32 and np.abs(mixed).max() > 2


def test_noise_file_is_looped_and_resampled(tmp_path):
    noise = get_added_noise(
        write_noise_file(tmp_path / "hum.wav", make_tone(1000, 0.3, 44100), 44100), -5
    )
    assert compute_snr(noise) == pytest.approx(-5, abs=0.1)
    assert compute_power_fraction(1000, noise) > 0.98
    assert noise.reshape(30, -1).std(axis=1).min() > 0.9 * noise.std()


def test_noise_file_skips_silent_blocks(tmp_path):
    padded_noise = write_noise_file(
        tmp_path / "padded.wav", np.pad(make_tone(1000, 1), (0, 20 * 16000))
    )
    for partition in ("dev", "test"):
        assert compute_snr(get_added_noise(padded_noise, 10, partition=partition)) == pytest.approx(
            10, abs=0.1
        )


def test_noise_file_partitions_are_disjoint(tmp_path):
    noise = write_noise_file(
        tmp_path / "two.wav", np.concatenate([make_tone(1000, 2), make_tone(3000, 2)])
    )
    for partition, frequency in ("train", 1000), ("dev", 1000), ("test", 3000):
        assert compute_power_fraction(frequency, get_added_noise(noise, partition=partition)) > 0.98


def test_apply_is_seeded_only_by_key():
    first = get_added_noise(WhiteNoise(), key="a")
    other = get_added_noise(WhiteNoise(), key="b")
    copy = pickle.loads(pickle.dumps(NoiseCondition(WhiteNoise(), 0)))
    assert np.array_equal(copy.apply(SPEECH, "a", "dev", SPEECH_RANGE) - SPEECH, first)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.05
    assert get_added_noise(WhiteNoise(), 20, key="a") == pytest.approx(first / 10, abs=1e-6)


def test_babble_excludes_target_utterance(tmp_path):
    frequencies = range(500, 4500, 500)
    files = [
        write_noise_file(tmp_path / f"{frequency}.wav", make_tone(frequency, 0.5)).path
        for frequency in frequencies
    ]
    babble = BabbleNoise(tuple(BabbleSource(path.stem, path) for path in files))
    detected = {
        partition: {
            frequency
            for frequency in frequencies
            if compute_power_fraction(frequency, noise) > 0.01
        }
        for partition in ("dev", "test")
        for noise in [get_added_noise(babble, key="500", partition=partition)]
    }
    assert detected == {"dev": {1500, 2500, 3500}, "test": {1000, 2000, 3000, 4000}}
    assert compute_snr(get_added_noise(babble, 5)) == pytest.approx(5, abs=0.1)


def test_intermittent_noise_has_snr_while_on():
    noises = [get_added_noise(IntermittentNoise(), 5, key=str(key)) for key in range(20)]
    assert [compute_snr(noise[noise != 0]) for noise in noises] == pytest.approx([5] * 20, abs=0.1)
    assert np.mean(np.array(noises) != 0) == pytest.approx(0.5, abs=0.1)


def test_condition_name_combines_noise_and_snr(tmp_path):
    for name in ("cafe.FLAC", "white.wav"):
        write_noise_file(tmp_path / name, make_tone(1000, 0.1))
    (tmp_path / "._cafe.FLAC").write_text("metadata")
    cafe, white = load_noises(tmp_path)
    bursts = deserialize(NoiseCondition, {"noise": "bursts", "snr": 2.5})
    conditions = {
        CLEAN,
        NoiseCondition(WhiteNoise(), 0),
        NoiseCondition(cafe, -5.0),
        NoiseCondition(white, 10),
        bursts,
    }
    expected = {"clean", "white_0", "cafe_-5", "white-file_10", "white-bursts_2.5"}
    assert {condition.name for condition in conditions} == expected


def test_apply_leaves_silent_or_empty_speech_unchanged():
    for samples in np.zeros(0, np.float32), np.zeros(800, np.float32):
        assert np.array_equal(NoiseCondition(WhiteNoise(), 0).apply(samples, "cut", "dev"), samples)


def test_load_noises_rejects_silent_file_and_empty_directory(tmp_path):
    with pytest.raises(UserError, match="no audio files"):
        load_noises(tmp_path)
    write_noise_file(tmp_path / "zeros.wav", np.zeros(16000))
    with pytest.raises(UserError, match=r"zeros.wav is silent"):
        load_noises(tmp_path)
