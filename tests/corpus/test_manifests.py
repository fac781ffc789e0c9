import gzip
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from avsr.base.errors import UserError
from avsr.corpus.manifests import read_cuts, write_cuts
from avsr.corpus.utterance import StoredArray, Utterance, VideoInfo


@pytest.fixture
def cuts(tmp_path):
    soundfile.write(tmp_path / "talk.wav", np.linspace(-1, 1, 48000), 16000)
    np.save(tmp_path / "dct.npy", np.arange(50, dtype=np.float32).reshape(25, 2))
    full = Utterance(
        id="zoë_1",
        speaker="zoë",
        words=("один", "two"),
        start=1.5,
        duration=1.0,
        audio=tmp_path / "talk.wav",
        video=tmp_path / "talk.mp4",
        word_times=((0.1, 0.4), (0.5, 0.9)),
        arrays={"dct": StoredArray(tmp_path / "dct.npy", (25, 2), 0.04, 0.02)},
        video_info=VideoInfo(25.0, 75, 48, 64),
    )
    return [
        full,
        replace(
            full, id="no_video", video=None, video_info=None, arrays={}, word_times=None, words=()
        ),
        replace(full, id="no_audio", audio=None),
        Utterance("bad", "zoë", ("two",), 0.0, 0.0, None, None, load_error="it is truncated"),
    ]


def test_write_cuts_round_trips_deterministically(tmp_path, cuts):
    write_cuts(tmp_path / "a.jsonl.gz", cuts)
    write_cuts(tmp_path / "b.jsonl.gz", cuts)
    assert read_cuts(tmp_path / "a.jsonl.gz") == cuts
    assert (tmp_path / "a.jsonl.gz").read_bytes() == (tmp_path / "b.jsonl.gz").read_bytes()


def test_lhotse_loads_audio_alignments_and_features(tmp_path, cuts):
    import lhotse

    write_cuts(tmp_path / "cuts.jsonl.gz", cuts)
    cut, _, video_only, _ = lhotse.load_manifest(tmp_path / "cuts.jsonl.gz")
    lhotse.validate(cut)
    assert np.array_equal(cut.load_audio()[0], cuts[0].load_audio())
    assert np.array_equal(cut.load_dct(), cuts[0].arrays["dct"].load())
    assert video_only.load_dct().shape == (25, 2)
    words = [(item.symbol, item.start, item.end) for item in cut.supervisions[0].alignment["word"]]
    assert words == [("один", 1.6, 1.9), ("two", 2.0, 2.4)]


@pytest.mark.parametrize("content", [b"text", gzip.compress(b"{]\n"), gzip.compress(b'{"id": 1}')])
def test_read_cuts_reports_corrupt_manifest(tmp_path, content):
    (tmp_path / "dev.jsonl.gz").write_bytes(content)
    with pytest.raises(UserError, match=r"dev.jsonl.gz.*line 1"):
        read_cuts(tmp_path / "dev.jsonl.gz")
