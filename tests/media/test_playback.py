"""Files are read as a player presents them. The ffmpeg program writes them, and is the reference.

The two HEIC files are a white square on black, 192x128, encoded by libheif: one as 64x64 tiles,
and the other with a thumbnail.
"""

import shutil
import struct
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from avsr.media.audio import read_samples
from avsr.media.container import MediaError
from avsr.media.probe import probe_media
from avsr.media.video import read_frames
from tests.media.synthetic_clips import write_clip, write_flash_and_beep

IMAGE = cv2.resize(np.random.default_rng(0).integers(30, 200, (3, 4, 3), "u1"), (64, 48))


@pytest.fixture
def run_ffmpeg(tmp_path, monkeypatch):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    monkeypatch.chdir(tmp_path)
    return lambda arguments: subprocess.run(f"ffmpeg -v error {arguments}".split(), check=True)


def compute_error(image, expected):
    assert image.shape == expected.shape
    return np.abs(image.astype(int) - expected).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_frames_applies_exif_orientation(tmp_path, orientation):
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 274, 3, 1, orientation, 0, 0)
    jpeg = cv2.imencode(".jpg", IMAGE)[1].tobytes()
    path = tmp_path / "photo.jpg"
    path.write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:])
    [frame] = read_frames(path)
    assert compute_error(frame.rgb, cv2.imread(str(path))[..., ::-1]) < 4
    assert compute_error(frame.gray, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) < 4


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_read_frames_applies_display_matrix(run_ffmpeg, degrees, hflip):
    def set_matrix(stream):
        stream.set_display_rotation(degrees, hflip=hflip)

    write_clip("selfie.mp4", [(0, IMAGE)], configure_video=set_matrix)
    run_ffmpeg("-i selfie.mp4 expected.png")
    [frame] = read_frames("selfie.mp4")
    assert compute_error(frame.rgb, cv2.imread("expected.png")[..., ::-1]) < 4


@pytest.mark.parametrize(
    ("transfer", "pixel_format"),
    [("smpte2084", "yuv420p10le"), ("arib-std-b67", "yuv420p10le"), ("arib-std-b67", "yuv420p")],
)
def test_read_frames_converts_hdr_to_sdr(run_ffmpeg, transfer, pixel_format):
    cv2.imwrite("sdr.png", IMAGE[..., ::-1])
    to_hdr = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    run_ffmpeg(f"-i sdr.png -vf {to_hdr},format={pixel_format} {tags} -c:v ffv1 hdr.mkv")
    [frame] = read_frames("hdr.mkv")
    assert compute_error(frame.rgb, IMAGE) < 5
    assert compute_error(frame.gray, cv2.cvtColor(IMAGE, cv2.COLOR_RGB2GRAY)) < 3


def test_probe_media_rejects_only_tiled_heic():
    directory = Path(__file__).parent
    assert probe_media(directory / "untiled.heic").width == 192
    with pytest.raises(MediaError, match=r"tiled\.heic is a tiled HEIC"):
        probe_media(directory / "tiled.heic")


@pytest.mark.parametrize(
    ("name", "first", "second", "expected_index"),
    [
        ("a.mkv", "0", "default", 1),
        ("a.mp4", "0", "default", 1),
        ("a.mkv", "default", "default", 0),
        ("a.mkv", "0", "0", 0),
        ("a.mkv", "comment", "0", 1),
    ],
)
def test_decoding_selects_default_tracks(run_ffmpeg, name, first, second, expected_index):
    # The first tracks are longer, which must not be mistaken for truncation.
    sources = "color=s=32x32:d=2[out0];color=s=64x64:d=1[out1];anullsrc=d=2[out2];sine=d=1[out3]"
    flags = [f"-disposition:{index} {flag}" for index, flag in enumerate([first, second] * 2)]
    run_ffmpeg(f"-f lavfi -i {sources} -map 0 {' '.join(flags)} {name}")
    assert probe_media(name).width == (32, 64)[expected_index]
    assert read_samples(name).any() == bool(expected_index)


@pytest.mark.parametrize("subtitle_end", ["00:00:20", "04:00:00"])
def test_decoding_accepts_subtitles_that_outlast_video(run_ffmpeg, subtitle_end):
    write_flash_and_beep("clip.mkv", seconds=6)
    Path("a.srt").write_text(f"1\n00:00:00,100 --> {subtitle_end},000\nhello\n")
    run_ffmpeg("-i clip.mkv -i a.srt -c copy a.mkv")
    assert probe_media("a.mkv").duration == pytest.approx(6, abs=0.2)
    assert list(read_frames("a.mkv", 5.0))[-1].time == pytest.approx(6, abs=0.2)
    content = Path("a.mkv").read_bytes()
    Path("a.mkv").write_bytes(content[: len(content) // 2])
    with pytest.raises(MediaError, match=r"truncated|longer than"):
        read_samples("a.mkv")
