import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from avsr.base.config import deserialize
from avsr.base.errors import UserError
from avsr.media.degrade import (
    AudioVideoOffset,
    Blur,
    Degradation,
    FrameDrop,
    FrameRateReduction,
    Occlusion,
    PixelNoise,
)
from avsr.media.video import Frame

IMAGE = np.random.default_rng(0).integers(80, 170, (40, 50, 1), "u1").repeat(3, axis=2)
FRAMES = [Frame.from_rgb(index / 25, IMAGE) for index in range(100)]


def get_times(degradation, key="cut"):
    return [frame.time for frame in degradation.apply(FRAMES, key)]


def test_frame_rate_reduction_preserves_timestamps():
    assert get_times(FrameRateReduction(5)) == pytest.approx(np.arange(20) / 5)
    assert len(get_times(FrameRateReduction(10))) == 40
    assert len(get_times(FrameRateReduction(25))) == len(get_times(FrameRateReduction(60))) == 100


def test_pixel_noise_has_requested_std_and_differs_by_frame():
    first, second, *_ = PixelNoise(10).apply(FRAMES, "cut")
    noise, next_noise = (frame.gray - FRAMES[0].gray.astype(float) for frame in (first, second))
    assert noise.std() == pytest.approx(10, abs=0.5)
    assert abs(np.corrcoef(noise.ravel(), next_noise.ravel())[0, 1]) < 0.1
    assert np.array_equal(first.rgb[..., 1], first.gray)
    assert np.array_equal(next(PixelNoise(10).apply(FRAMES, "cut")).gray, first.gray)


def test_blur_matches_scipy():
    expected = gaussian_filter(FRAMES[0].gray.astype(float), 2, mode="mirror")
    assert next(Blur(2).apply(FRAMES, "cut")).gray == pytest.approx(expected, abs=1)


def test_frame_drop_is_seeded_by_key():
    assert 60 <= len(get_times(FrameDrop(0.3))) <= 80
    assert (
        get_times(FrameDrop(0.3)) == get_times(FrameDrop(0.3)) != get_times(FrameDrop(0.3), "other")
    )
    assert get_times(FrameDrop(1)) == [0]


def test_occlusion_covers_one_contiguous_segment():
    covered = np.flatnonzero(
        [frame.rgb.std() == 0 for frame in Occlusion(0.5).apply(FRAMES, "cut")]
    )
    assert len(covered) == 50 and np.ptp(covered) == 49


def test_audio_video_offset_shifts_all_frames():
    assert get_times(AudioVideoOffset(-0.12)) == pytest.approx(np.arange(-3, 97) / 25)


def test_deserialize_names_and_validates_degradation():
    assert deserialize(Degradation, {"offset": {"seconds": -0.12}}).name == "offset_-0.12"
    with pytest.raises(UserError, match=r"share must be in \[0, 1\], got 50"):
        deserialize(Degradation, {"covered": {"share": 50}})
