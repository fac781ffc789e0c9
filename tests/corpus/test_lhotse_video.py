"""Lhotse's video API on manifests prepared from real clips."""

import pickle
from dataclasses import replace

import av
import lhotse
import numpy as np
import pytest
from lhotse.dataset.collation import collate_audio, collate_video

from avsr.corpus import Entry, load_cut_set, prepare, read_cuts
from avsr.media import write_video


def decode_reference(path):
    """Decode every frame to (frames, 3, height, width) with PyAV alone."""
    with av.open(path) as file:
        images = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    return np.stack(images).transpose(0, 3, 1, 2)


@pytest.fixture(scope="module")
def data_directory(shared, tmp_path_factory):
    """train has whole GRID clips, dev has 29.97 fps segments, and test has GRID edge cases."""
    directory = tmp_path_factory.mktemp("video")

    def make_entries(pattern, count):
        paths = sorted((shared / "data").glob(pattern))[:count]
        return [Entry(path.stem, "s1", ("word",), path) for path in paths]

    *train, clip = make_entries("grid/video/s1/*.mp4", 3)
    images = decode_reference(clip.recording).transpose(0, 2, 3, 1).copy()
    write_video(directory / "mute.mp4", images[:30], 25, np.zeros(0, np.float32))
    dev = [
        replace(entry, start=0.1 * index, end=1.0 + 0.137 * index)
        for index, entry in enumerate(make_entries("emotion/*.flv", 4))
    ]
    test = [
        replace(clip, id="a_segment", start=1.0, end=2.03),
        replace(clip, id="b_mute", recording=directory / "mute.mp4"),
        replace(clip, id="c_whole"),
    ]
    prepare({"train": train, "dev": dev, "test": test}, directory / "data")
    return directory / "data"


def load_with_torchcodec(path):
    try:
        from torchcodec.decoders import VideoDecoder

        VideoDecoder(read_cuts(path)[0].video)
    except (ImportError, RuntimeError):
        pytest.skip("needs torchcodec and FFmpeg's shared libraries")
    return lhotse.load_manifest(path).to_eager()


def test_load_manifest_describes_video_and_loads_audio(data_directory):
    cut_set = lhotse.load_manifest(data_directory / "train.jsonl.gz")
    for cut in cut_set:
        lhotse.validate(cut, read_data=True)
        assert cut.has_video
        assert cut.video == lhotse.audio.VideoInfo(fps=25, num_frames=75, height=288, width=360)
    expected = [cut.load_audio() for cut in read_cuts(data_directory / "train.jsonl.gz")]
    assert np.array_equal(collate_audio(cut_set)[0], expected)


@pytest.mark.parametrize("load", [load_cut_set, load_with_torchcodec])
def test_collate_video_returns_frames_and_audio_of_each_cut(data_directory, load):
    path = data_directory / "train.jsonl.gz"
    videos, frame_counts, audios, sample_counts = collate_video(load(path))
    assert frame_counts.tolist() == [75, 75] and sample_counts.tolist() == [48000, 48000]
    for cut, video, audio in zip(read_cuts(path), videos, audios, strict=True):
        assert np.abs(video.numpy().astype(np.int16) - decode_reference(cut.video)).mean() < 0.1
        assert np.array_equal(audio[0], cut.load_audio())


def test_collate_video_pads_segments_and_video_only_cuts(data_directory):
    path = data_directory / "test.jsonl.gz"
    cut_set = pickle.loads(pickle.dumps(load_cut_set(path)))  # as for a DataLoader worker
    videos, frame_counts, audios, _ = collate_video(cut_set)
    segment, _, whole = read_cuts(path)
    assert frame_counts.tolist() == [25, 30, 75]
    assert np.array_equal(videos[0, :25], decode_reference(segment.video)[25:50])
    assert np.array_equal(audios[0, 0, :16000], whole.load_audio()[16000:32000])
    assert videos[1, :30].any() and not videos[1, 30:].any() and not audios[1].any()


def test_collate_video_accepts_fractional_frame_rate(data_directory):
    videos, frame_counts, _, _ = collate_video(load_cut_set(data_directory / "dev.jsonl.gz"))
    assert frame_counts.tolist() == [29, 31, 32, 33]
    assert videos.shape[:2] == (4, 33)
