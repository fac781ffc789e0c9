from collections import Counter
from pathlib import Path

import pytest

from avsr.base.errors import UserError
from avsr.corpus import splits
from avsr.corpus.entry import UNSPLIT, Entry


def make_entries(speaker_count, utterance_count=10):
    return [
        Entry(f"s{s}_{n}", f"s{s}", ("a",), Path())
        for s in range(speaker_count)
        for n in range(utterance_count)
    ]


def get_speakers(result):
    return {name: {entry.speaker for entry in entries} for name, entries in result.items()}


def get_ids(result):
    return {name: sorted(entry.id for entry in entries) for name, entries in result.items()}


@pytest.mark.parametrize("count", [1, 2, 4, 5, 36])
def test_default_splits_partition_corpus_independently_of_order(count):
    entries = make_entries(count)
    result = splits.add_missing_splits({UNSPLIT: entries})
    assert Counter(e for split in result.values() for e in split) == Counter(entries)
    assert all(result[name] for name in splits.MAIN_SPLITS)
    assert get_ids(result) == get_ids(splits.add_missing_splits({UNSPLIT: entries[::-1]}))
    assert sum(map(len, get_speakers(result).values())) == (count if count >= 5 else 3 * count)


def test_make_splits_tests_each_speaker_in_one_fold():
    folds = [
        get_speakers(splits.make_splits(make_entries(11), "independent", 4, fold))
        for fold in (1, 2, 3, 4)
    ]
    assert sorted(s for fold in folds for s in fold["test"]) == sorted(f"s{n}" for n in range(11))
    assert all(fold["dev"] and sum(map(len, fold.values())) == 11 for fold in folds)


@pytest.mark.parametrize("folds, fold", [(4, 0), (4, 5), (12, 1), (1, 1), (4, None)])
def test_make_splits_rejects_invalid_fold(folds, fold):
    with pytest.raises(UserError, match="fold"):
        splits.make_splits(make_entries(11), "independent", folds, fold)


def test_make_splits_parses_speaker_lists_with_comments(tmp_path):
    (tmp_path / "train.txt").write_bytes(b"\xef\xbb\xbfs0 \r\n\r\n# the others\r\ns1\t\r\ns1")
    (tmp_path / "Test.txt").write_text("s2\n")
    result = get_speakers(splits.make_splits(make_entries(4), str(tmp_path)))
    assert result["train"] == {"s0", "s1"} and result["test"] == {"s2"}
    assert result["dev"] and result["dev"] <= result["train"]


@pytest.mark.parametrize("test, message", [("s0", "s0 is in both"), ("s9", "s9 is not in the")])
def test_make_splits_rejects_invalid_speaker_lists(tmp_path, test, message):
    (tmp_path / "train.txt").write_text("s0\ns1\n")
    (tmp_path / "test.txt").write_text(test)
    with pytest.raises(UserError, match=message):
        splits.make_splits(make_entries(4), str(tmp_path))
