"""The RAVDESS layout that the speaker and emotion tests rely on."""

import pytest
from prepare_ravdess import find_entries

from avsr.base.errors import UserError
from avsr.corpus.manifests import read_cuts


def test_write_corpus_splits_by_sentence_and_repetition(ravdess_exp):
    suffixes = {
        split: {cut.id[-5:] for cut in read_cuts(ravdess_exp / "data" / f"{split}.jsonl.gz")}
        for split in ("train", "dev", "test")
    }
    assert suffixes == {"train": {"s1_r1", "s2_r1"}, "dev": {"s1_r2"}, "test": {"s2_r2"}}


def test_find_entries_prefers_video_and_ignores_songs(tmp_path):
    with pytest.raises(UserError, match="no RAVDESS speech"):
        find_entries(tmp_path)
    for prefix in "01-01", "02-01", "01-02":
        (tmp_path / f"{prefix}-05-02-02-01-24.MP4").touch()
    (tmp_path / "03-01-05-02-02-01-24.wav").touch()
    [entry] = find_entries(tmp_path).values()
    assert (entry.id, entry.words[0]) == ("actor24_angry2_s2_r1", "dogs")
    assert entry.recording.name == "01-01-05-02-02-01-24.MP4"
