import shutil
from dataclasses import replace

import numpy as np

from avsr.base.executor import Executor
from avsr.corpus.manifests import read_cuts, write_cuts
from avsr.corpus.utterance import Utterance
from avsr.features.dct import Dct
from avsr.features.extraction import VisualFrontEnd, extract_corpus
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media import MediaError


def test_extract_corpus_tracks_only_new_or_changed_videos(shared, tmp_path):
    sources = sorted((shared / "data/grid/video/s1").glob("*.mp4"))[:3]
    videos = [shutil.copyfile(source, tmp_path / source.name) for source in sources]
    a, b, c = (Utterance(v.stem, "s1", ("bin",), 0.0, 1.0, None, v) for v in videos)

    def run_extraction(*cuts):
        write_cuts(tmp_path / "data/train.jsonl.gz", list(cuts))
        front_end = VisualFrontEnd(DEFAULT_TRACKER, (Dct(),))
        extract_corpus(tmp_path / "data", tmp_path / "cuts", front_end, Executor())
        stored = read_cuts(tmp_path / "cuts/train.jsonl.gz")
        return stored, [cut.arrays[Dct().key] for cut in stored]

    _, (old_a, old_b) = run_extraction(a, b)
    old_mtime = old_a.path.stat().st_mtime_ns
    shutil.copyfile(c.video, b.video)
    cuts, (new_c, new_a, new_b) = run_extraction(c, replace(a, words=("lay",)), b)
    assert (
        cuts[1].words == ("lay",) and new_a == old_a and old_a.path.stat().st_mtime_ns == old_mtime
    )
    assert np.array_equal(new_b.load(), new_c.load()) and not old_b.path.exists()


def test_extract_corpus_retries_unreadable_video(shared, tmp_path, monkeypatch):
    video = next((shared / "data/grid/video/s1").glob("*.mp4"))
    write_cuts(tmp_path / "data/train.jsonl.gz", [Utterance("a", "s1", (), 0.0, 1.0, None, video)])
    manifest, front_end = (
        tmp_path / "cuts/train.jsonl.gz",
        VisualFrontEnd(DEFAULT_TRACKER, (Dct(),)),
    )

    def run_extraction():
        extract_corpus(tmp_path / "data", tmp_path / "cuts", front_end, Executor())
        return read_cuts(manifest)[0], manifest.stat().st_mtime_ns

    def raise_media_error(*_):
        raise MediaError("Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(VisualFrontEnd, "extract", raise_media_error)
        failed_cut, mtime = run_extraction()
        assert failed_cut.load_error and run_extraction() == (failed_cut, mtime)
    cut, _ = run_extraction()
    assert cut.load_error is None and len(cut.arrays[Dct().key].load()) == 25
