from dataclasses import replace

import pytest

from avsr.base.config import deserialize, serialize
from avsr.features.av_input import CONFIDENCE_KEY
from avsr.signals.synchrony import OffsetEstimate, SyncModel
from tests.signals.synthetic_speech import FEATURE_KEY, synthesize_input


@pytest.fixture(scope="module")
def sync_model():
    return SyncModel.fit((synthesize_input(seed) for seed in range(100, 130)), FEATURE_KEY)


@pytest.mark.parametrize("audio_delay", [-0.4, -0.12, 0.0, 0.06, 0.4])
def test_estimate_offset_recovers_audio_delay(sync_model, audio_delay):
    estimate = sync_model.estimate_offset(synthesize_input(1, 8.0, audio_delay))
    assert estimate.offset == pytest.approx(audio_delay, abs=0.011)
    assert estimate.is_clear


def test_delay_video_by_offset_restores_synchrony(sync_model):
    delayed = synthesize_input(2, 8.0, 0.3)
    corrected = delayed.delay_video(sync_model.estimate_offset(delayed).offset)
    assert sync_model.estimate_offset(corrected).offset == 0
    assert sync_model.compute_mutual_information(
        corrected
    ) > 3 * sync_model.compute_mutual_information(delayed)


def test_estimate_offset_is_unclear_for_mismatched_video(sync_model):
    matched = synthesize_input(3, 12.0)
    for seed in range(4, 12):
        mismatched = sync_model.estimate_offset(
            replace(matched, series=synthesize_input(seed, 12.0).series)
        )
        assert not mismatched.is_clear
        assert mismatched.match < sync_model.estimate_offset(matched).match / 2


def test_estimate_offset_is_gain_invariant(sync_model):
    original = synthesize_input(4, audio_delay=0.2)
    attenuated = sync_model.estimate_offset(replace(original, samples=original.samples / 1000))
    assert vars(attenuated) == pytest.approx(vars(sync_model.estimate_offset(original)), rel=1e-3)


def test_estimate_offset_uses_only_frames_with_face(sync_model):
    recording = synthesize_input(5, 130.0, -0.24)
    recording.series[CONFIDENCE_KEY].values[: 25 * 100] = 0
    assert sync_model.estimate_offset(recording).offset == -0.24


def test_estimate_offset_is_zero_without_both_streams(sync_model):
    complete = synthesize_input(6)
    incomplete = [replace(complete, series={}), replace(complete, samples=0 * complete.samples)]
    for av_input in [*incomplete, complete.slice(0, 0.5)]:
        assert sync_model.estimate_offset(av_input) == OffsetEstimate()
        assert SyncModel.fit([av_input], FEATURE_KEY) is None


def test_sync_model_survives_serialization(sync_model):
    attachments, av_input = {}, synthesize_input(7)
    restored = deserialize(SyncModel, serialize(sync_model, attachments), attachments)
    assert restored.estimate_offset(av_input) == sync_model.estimate_offset(av_input)
