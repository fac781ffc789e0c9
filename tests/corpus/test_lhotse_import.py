"""Import of manifests that Lhotse itself writes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from lhotse import CutSet, Fbank, FeatureSet, Recording, RecordingSet, SupervisionSet
from lhotse.supervision import AlignmentItem, SupervisionSegment

from avsr.corpus import prepare, read_corpus, read_cuts
from avsr.corpus.entry import UNSPLIT


@pytest.fixture
def recording(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.tile([0.125, 0.25], (64000, 1)), 16000)
    return Recording.from_file(tmp_path / "call.wav")


@pytest.fixture
def supervisions():
    """Two overlapping turns on channel 0, each with one word at an offset of 0.25 s."""
    return SupervisionSet.from_segments(
        SupervisionSegment(
            word, "call", start, 1.5, text=word, speaker=word,
            alignment={"word": [AlignmentItem(word, start + 0.25, 0.25)]},
        )
        for word, start in (("yes", 0.5), ("no", 1.5))
    )  # fmt: skip


@pytest.fixture
def cuts(recording, supervisions):
    cut = replace(recording.to_cut().to_mono()[0], supervisions=list(supervisions))
    return CutSet.from_cuts([cut]).trim_to_supervisions(keep_overlapping=True).to_eager()


def read_times(path):
    return {e.id: (e.start, e.end, e.word_times) for e in read_corpus(path)[UNSPLIT]}


EXPECTED_TIMES = {"yes": (0.5, 2.0, ((0.75, 1.0),)), "no": (1.5, 3.0, ((1.75, 2.0),))}


@pytest.mark.parametrize("name", ["cuts.json", "cuts.json.gz", "cuts.jsonl.gz"])
def test_read_corpus_reads_overlapping_supervisions_once(tmp_path, cuts, name):
    assert [len(cut.supervisions) for cut in cuts] == [2, 2]
    cuts.to_file(tmp_path / name)
    (tmp_path / "metadata.json").write_text('{"license": "CC0"}')
    assert read_times(tmp_path / name) == read_times(tmp_path) == EXPECTED_TIMES
    assert len(read_corpus(tmp_path)[UNSPLIT]) == 2


def test_read_corpus_ignores_features_manifest(tmp_path, cuts):
    stored = cuts.compute_and_store_features(Fbank(), tmp_path / "feats")
    FeatureSet.from_features(cut.features for cut in stored).to_file(tmp_path / "feats.jsonl.gz")
    cuts.to_file(tmp_path / "cuts_raw.jsonl.gz")
    stored.to_file(tmp_path / "cuts.jsonl.gz")
    assert read_times(tmp_path) == EXPECTED_TIMES and len(read_corpus(tmp_path)[UNSPLIT]) == 2


def test_read_corpus_reads_alignment_objects(tmp_path, cuts):
    record = cuts[0].to_dict()
    record["supervisions"][0]["alignment"]["word"] = [
        {"symbol": "yes", "start": 0.75, "duration": 0.25}
    ]
    (tmp_path / "cuts.jsonl").write_text(json.dumps(record))
    assert read_times(tmp_path) == EXPECTED_TIMES


def test_read_corpus_shifts_alignments_after_save_audios(tmp_path, cuts, supervisions, caplog):
    cuts.save_audios(tmp_path / "saved", progress_bar=False).to_file(tmp_path / "cuts.jsonl")
    assert read_times(tmp_path) == dict.fromkeys(("yes", "no"), (0, 1.5, None))
    assert "does not shift alignments" in caplog.text
    supervisions.to_file(tmp_path / "supervisions.jsonl")
    assert read_times(tmp_path) == dict.fromkeys(("yes", "no"), (0, 1.5, ((0.25, 0.5),)))


def test_read_corpus_shifts_alignment_that_spans_its_supervision(tmp_path, cuts):
    items = [("", 1.5, 0.25), ("no", 1.75, 0.25), ("", 2.0, 1.0)]
    cuts[1].supervisions[1].alignment = {"word": [AlignmentItem(*item) for item in items]}
    cuts.save_audios(tmp_path / "saved", progress_bar=False).to_file(tmp_path / "cuts.jsonl")
    assert read_times(tmp_path)["no"] == (0, 1.5, ((0.25, 0.5),))


def test_read_corpus_reads_cuts_of_grid_recipe(tmp_path, recording):
    labels = [("sil", 0, 1), ("bin", 1, 0.5), ("sp", 1.5, 0.5), ("blue", 2, 1), ("sil", 3, 1)]
    alignment = {"word": [AlignmentItem(*label) for label in labels]}
    cut = recording.to_cut()
    cut.supervisions = [
        SupervisionSegment("a", "call", 0, 4, [0, 1], "bin sp blue", alignment=alignment)
    ]
    CutSet.from_cuts([cut]).to_file(tmp_path / "grid_cuts_all.jsonl.gz")
    [entry] = read_corpus(tmp_path)[UNSPLIT]
    assert entry.words == ("bin", "blue") and entry.word_times == ((1, 1.5), (2, 3))
    assert entry.channels is None


@pytest.mark.parametrize("has_file_per_channel", [False, True])
def test_prepare_reads_channel_of_supervision(tmp_path, recording, has_file_per_channel):
    if has_file_per_channel:
        for channel, samples in enumerate(recording.load_audio()):
            soundfile.write(tmp_path / f"{channel}.wav", samples, 16000)
        recording.sources = [
            replace(recording.sources[0], channels=[i], source=str(tmp_path / f"{i}.wav"))
            for i in (0, 1)
        ]
    RecordingSet([recording]).to_file(tmp_path / "recordings.jsonl")
    channels = {"train": 0, "dev": 1, "test": 1}
    for split, channel in channels.items():
        supervision = SupervisionSegment(split, "call", 1, 1, channel, "yes")
        SupervisionSet([supervision]).to_file(tmp_path / f"supervisions_{split}.jsonl")
    prepare(read_corpus(tmp_path), tmp_path / "data")
    for split, channel in channels.items():
        [cut] = read_cuts(tmp_path / f"data/{split}.jsonl.gz")
        np.testing.assert_array_equal(cut.load_audio(), recording.load_audio(channel, 1, 1)[0])
