import tracemalloc
from fractions import Fraction

import cv2
import numpy as np
import pytest
import soundfile

from avsr.media import container
from avsr.media.audio import SAMPLE_RATE, read_samples
from avsr.media.container import MediaError
from avsr.media.probe import probe_media
from avsr.media.video import Frame, read_frames
from tests.media.synthetic_clips import (
    FLASH_TIME,
    find_onset,
    make_beep,
    make_flash_frames,
    write_clip,
    write_flash_and_beep,
)

FORMATS = {
    "one.mpg": ("mpeg1video", "mp2", 44100, 2),
    "two.MPG": ("mpeg2video", "mp2", 48000, 2),
    "clip.ts": ("libx264", "mp2", 32000, 1),
    "clip.mp4": ("libx264", "aac", 22050, 1),
    "clip.mov": ("libx264", "pcm_s16le", 8000, 2),
    "clip.mkv": ("libx264", "flac", 96000, 1),
    "clip.webm": ("libvpx", "libopus", 48000, 2),
    "clip.avi": ("mpeg4", "pcm_s16le", 11025, 1),
    "clip.flv": ("flv", "aac", 44100, 1),
}


def write_format_clip(directory, name, **kwargs):
    keys = ("video_codec", "audio_codec", "rate", "channels")
    formats = dict(zip(keys, FORMATS[name], strict=True))
    return write_flash_and_beep(directory / name, **formats, **kwargs)


def find_flash_time(path):
    return next(frame.time for frame in read_frames(path) if frame.gray.mean() > 128)


@pytest.mark.parametrize("name", FORMATS)
def test_audio_and_video_are_synchronized_in_each_container(tmp_path, name):
    path = write_format_clip(tmp_path, name)
    samples, info = read_samples(path), probe_media(path)
    assert find_onset(samples) == pytest.approx(find_flash_time(path), abs=0.004)
    assert np.percentile(np.abs(samples), 98) == pytest.approx(0.48, abs=0.05)
    assert len(list(read_frames(path))) == 50
    assert (info.width, info.height, info.frame_rate) == (64, 48, 25)
    assert info.duration == pytest.approx(2, abs=0.11)
    assert info.length_warning is None


@pytest.mark.parametrize("name", FORMATS)
def test_seeking_matches_sequential_decoding(tmp_path, name):
    video_codec, audio_codec, rate, _ = FORMATS[name]
    texture = cv2.blur(np.random.default_rng(0).integers(0, 255, (96, 400, 3), "u1"), (3, 3))
    frames = [(n / 25, texture[:, n : n + 128].copy()) for n in range(125)]
    codecs = {"video_codec": video_codec, "audio_codec": audio_codec, "rate": rate}

    def enable_b_frames(stream):
        stream.codec_context.gop_size, stream.codec_context.bit_rate = 15, 2_000_000
        stream.codec_context.max_b_frames = (
            2 if name.lower().endswith(("mpg", "mp4", "mkv", "ts")) else 0
        )

    samples = make_beep(rate, 5, at=3.3)
    path = write_clip(tmp_path / name, frames, samples, configure_video=enable_b_frames, **codecs)
    all_frames = list(read_frames(path))
    for start in (0.05, 0.61, 1.23, 2.45, 3.01, 4.7):
        expected = [frame for frame in all_frames if start <= frame.time < start + 0.5]
        segment = list(read_frames(path, start, start + 0.5))
        assert [f.time for f in segment] == pytest.approx([f.time for f in expected], abs=1e-3)
        assert np.array_equal([f.gray for f in segment], [f.gray for f in expected])
    samples = read_samples(path, 3.0, 4.0)
    assert len(samples) == SAMPLE_RATE
    assert 3 + find_onset(samples) == pytest.approx(find_onset(read_samples(path)), abs=0.002)
    assert not list(read_frames(path, 9.0)) and not len(read_samples(path, 9.0))


def test_read_frames_preserves_variable_frame_times(tmp_path):
    times = [0, 0.02, 0.05, 0.3, 0.31, 0.9, 1.2, 1.25, 1.9]
    path = write_clip(
        tmp_path / "phone.mp4", make_flash_frames(times), frame_period=Fraction(1, 100)
    )
    assert [frame.time for frame in read_frames(path)] == pytest.approx(times)


def test_ntsc_frame_rate_does_not_drift(tmp_path):
    frame_period = Fraction(1001, 30000)
    times = np.arange(3600) * float(frame_period)
    frames = [(time, np.full((16, 16, 3), 220 * (time > 119), "u1")) for time in times]
    at = times[times > 119][0]
    kwargs = {"video_codec": "mpeg2video", "audio_codec": "mp2", "frame_period": frame_period}
    kwargs["options"] = {"packetsize": "128"}  # as in real video, most frames have a timestamp
    path = write_clip(tmp_path / "long.mpg", frames, make_beep(16000, 120, at=at), **kwargs)
    assert find_onset(read_samples(path)) == pytest.approx(find_flash_time(path), abs=0.004)


def test_read_samples_pads_delayed_start_and_gaps(tmp_path):
    frames, samples = (
        make_flash_frames(np.arange(50) / 25),
        make_beep(16000, 1.5, at=FLASH_TIME - 0.5),
    )
    kwargs = {"audio_codec": "pcm_s16le", "audio_start": 0.5, "audio_gap": (0.2, 0.5)}
    path = write_clip(tmp_path / "late.mkv", frames, samples, **kwargs)
    assert find_onset(read_samples(path)) == pytest.approx(FLASH_TIME, abs=0.002)


def test_timeline_starts_at_earlier_stream(tmp_path):
    frames = [(time + 10, image) for time, image in make_flash_frames(np.arange(10, 50) / 25)]
    kwargs = {"audio_codec": "pcm_s16le", "audio_start": 10}
    path = write_clip(tmp_path / "late.mkv", frames, make_beep(16000), **kwargs)
    assert next(read_frames(path)).time == pytest.approx(0.4)
    assert find_flash_time(path) == pytest.approx(FLASH_TIME)
    assert probe_media(path).duration == pytest.approx(2)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_read_frames_applies_rotation(tmp_path, turns):
    upright = np.zeros((64, 32, 3), "u1")
    upright[:16, :16] = 255
    stored = np.rot90(upright, -turns).copy()
    path = write_clip(
        tmp_path / "phone.mov",
        [(0, stored)],
        configure_video=lambda s: s.set_display_rotation(90 * turns),
    )
    [frame] = read_frames(path)
    assert np.abs(frame.rgb.astype(int) - upright).mean() < 3
    assert frame.gray.shape == (probe_media(path).height, probe_media(path).width) == (64, 32)
    with container.open_container(path) as opened:
        assert opened.display_size == (64, 32)


def test_read_frames_corrects_pixel_aspect_ratio(tmp_path):
    def set_wide_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    [frame] = read_frames(
        write_clip(tmp_path / "wide.mp4", make_flash_frames([0]), configure_video=set_wide_pixels)
    )
    assert frame.gray.shape == frame.rgb.shape[:2] == (48, 96)
    with container.open_container(tmp_path / "wide.mp4") as opened:
        assert opened.display_size == (48, 96)


def test_read_frames_deinterlaces(tmp_path):
    def enable_interlacing(stream):
        stream.codec_context.options = {"flags": "+ildct+ilme"}

    combed = np.zeros((64, 64, 3), "u1")
    combed[::2] = 200
    frames = [(n / 25, combed) for n in range(3)]
    path = write_clip(
        tmp_path / "tv.mpg", frames, video_codec="mpeg2video", configure_video=enable_interlacing
    )
    assert np.abs(next(read_frames(path)).gray.astype(int) - 100).max() < 6


def test_gray_from_luma_matches_gray_from_rgb(tmp_path):
    ramp = np.tile(np.linspace(0, 255, 70).astype("u1")[None, :, None], (38, 1, 3))
    [frame] = read_frames(write_clip(tmp_path / "ramp.mp4", [(0, ramp)]))
    assert np.abs(frame.gray.astype(int) - Frame.from_rgb(0, frame.rgb).gray).max() <= 3
    assert np.abs(frame.gray.astype(int) - ramp[..., 0]).mean() < 2


@pytest.mark.parametrize("name", ["photo.png", "100%d.JPG"])
def test_read_frames_reads_still_image(tmp_path, name):
    cv2.imwrite(str(tmp_path / name), np.full((31, 45, 3), (200, 100, 50), "u1"))
    [frame] = read_frames(tmp_path / name)
    assert frame.rgb[5, 5] == pytest.approx((50, 100, 200), abs=3)
    assert frame.gray.shape == (31, 45)
    assert frame.gray[5, 5] == pytest.approx(96, abs=2)


def test_missing_stream_decodes_as_empty(tmp_path):
    video_only = write_clip(tmp_path / "video.mp4", make_flash_frames([0, 0.04]))
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 8000)
    assert not probe_media(video_only).has_audio and len(read_samples(video_only)) == 0
    assert not probe_media(tmp_path / "empty.wav").has_video
    assert len(read_samples(tmp_path / "empty.wav")) == 0
    assert list(read_frames(tmp_path / "empty.wav")) == []


def test_probe_media_reports_length_mismatch(tmp_path):
    path = write_clip(
        tmp_path / "short.mp4", make_flash_frames(np.arange(25) / 25), make_beep(16000, 3)
    )
    assert probe_media(path).length_warning == "its audio ends at 3.0 s and its video at 1.0 s"


def test_probe_media_measures_missing_duration(tmp_path):
    path = write_format_clip(tmp_path, "clip.webm", options={"live": "1"})
    assert probe_media(path).duration == pytest.approx(2, abs=0.05)


def test_read_frames_ignores_non_utf8_metadata(tmp_path):
    path = write_format_clip(tmp_path, "clip.avi")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert find_flash_time(path) == pytest.approx(FLASH_TIME)


def test_read_frames_accepts_special_characters_in_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ['l\'été "$HOME" $(x).MP4', "concat:take 1.mp4"]:
        write_flash_and_beep(tmp_path / name)
        assert find_flash_time(name) == pytest.approx(FLASH_TIME)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mov", "clip.mkv", "clip.avi", "clip.flv"])
def test_decoding_rejects_truncated_file(tmp_path, name):
    options = {"movflags": "faststart"} if name == "clip.mov" else None
    path = write_format_clip(tmp_path, name, seconds=6, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MediaError, match=f"{name} is truncated"):
        read_samples(path)
    with pytest.raises(MediaError, match=f"{name} is truncated"):
        list(read_frames(path))


@pytest.mark.parametrize("name", ["notes.txt", "notes.mp4", "notes.mpg", "notes.wav", "absent.mp4"])
def test_probe_media_rejects_non_media_file(tmp_path, name):
    if name != "absent.mp4":
        (tmp_path / name).write_text("not a recording\n" * 200)
    with pytest.raises(MediaError, match=name):
        probe_media(tmp_path / name)


def test_decoding_skips_corrupt_packets(tmp_path):
    path = write_format_clip(tmp_path, "two.MPG", seconds=6)
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    path.write_bytes(content)
    assert list(read_frames(path))[-1].time == pytest.approx(6, abs=0.1)
    assert len(read_samples(path)) / SAMPLE_RATE == pytest.approx(6, abs=0.1)


def test_probe_media_enforces_duration_and_size_limits(tmp_path, monkeypatch):
    path = write_clip(tmp_path / "long.mkv", make_flash_frames([0, 4 * 3600]))
    with pytest.raises(MediaError, match="longer than 3 hours"):
        probe_media(path)
    monkeypatch.setattr(container, "MAX_PIXELS", 1000)
    with pytest.raises(MediaError, match="64x48"):
        probe_media(write_flash_and_beep(tmp_path / "large.mp4"))


def test_read_frames_streams_long_video(tmp_path):
    image = np.zeros((48, 64, 3), "u1")
    frames = [(second, image) for second in range(0, 3600, 2)]
    path = write_clip(tmp_path / "hour.mkv", frames, video_codec="mpeg4")
    tracemalloc.start()
    total = sum(frame.rgb.nbytes + frame.gray.nbytes for frame in read_frames(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 1800 * 48 * 64 * 4 and peak < total / 50


def test_decoding_ignores_flv_data_stream(shared):
    path = shared / "data/emotion/1001_DFA_ANG_XX.flv"
    assert probe_media(path).frame_rate == pytest.approx(29.97, abs=0.001)
    assert len(list(read_frames(path))) == 67
    assert len(read_samples(path)) / SAMPLE_RATE == pytest.approx(2.27, abs=0.02)


def test_read_frames_decodes_original_grid_mpeg(shared):
    clips = (shared / "data/grid_mpg").glob("*/*.mpg")
    counts = {path.stem: len(list(read_frames(path))) for path in clips}
    assert counts.pop("lrae3s") == 74
    assert set(counts.values()) == {75}
