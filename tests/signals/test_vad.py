from dataclasses import replace

import numpy as np
import pytest

from avsr.signals.bands import BAND_FRAME_SHIFT
from avsr.signals.vad import Segmenter
from tests.signals.synthetic_speech import synthesize_input

SPEECH_RANGES = [(2.0, 4.0), (6.0, 7.5), (58.0, 61.0), (66.0, 68.0)]
SEGMENTER = Segmenter(margin=0.5, max_train_duration=4.0)


def make_activity(speech_ranges, duration):
    times = (np.arange(round(duration / BAND_FRAME_SHIFT)) + 0.5) * BAND_FRAME_SHIFT
    return 2.0 * np.any([(start < times) & (times < end) for start, end in speech_ranges], axis=0)


@pytest.mark.parametrize(
    "degrade",
    [
        lambda clean: clean,
        lambda clean: replace(clean, series={}),
        lambda clean: replace(clean, samples=clean.samples[:0]),
        lambda clean: replace(
            clean, samples=synthesize_input(0, 70.0, speech_ranges=SPEECH_RANGES, noise=3.0).samples
        ),
    ],
    ids=["both", "audio only", "video only", "low SNR"],
)
def test_find_segments_returns_speech_with_margins(degrade):
    av_input = degrade(synthesize_input(0, 70.0, speech_ranges=SPEECH_RANGES))
    segments = SEGMENTER.find_segments(av_input)
    np.testing.assert_allclose(segments, np.add(SPEECH_RANGES, [-0.5, 0.5]), atol=SEGMENTER.margin)


def test_find_segments_ignores_stationary_noise():
    av_input = synthesize_input(0, 20.0, speech_ranges=[(-1, -1)], noise=0.1)
    assert SEGMENTER.find_segments(av_input) == []


def test_segment_clips_margins_at_midpoints_and_ends():
    activity = make_activity([(0.2, 3.0), (3.6, 5.8)], 6.0)
    assert SEGMENTER.segment(activity, 6.0) == [(0.0, 3.3), (3.3, 6.0)]


def test_segment_merges_pauses_up_to_max_train_duration():
    activity = make_activity([(1.0, 2.0), (3.0, 4.0), (5.0, 6.0)], 8.0)
    assert SEGMENTER.segment(activity, 8.0) == [(0.5, 4.5), (4.5, 6.5)]


def test_segment_splits_long_run_at_minimum_activity():
    activity = make_activity([(0.0, 50.0)], 50.0)
    activity[round(22 / BAND_FRAME_SHIFT)] = 1.5
    assert SEGMENTER.segment(activity, 50.0) == [(0.0, 22.0), (22.0, 50.0)]


def test_needs_segmentation_depends_on_max_train_duration():
    assert not SEGMENTER.needs_segmentation(5.0)
    assert SEGMENTER.needs_segmentation(7.0)
    assert not Segmenter(max_train_duration=60.0).needs_segmentation(60.0)
