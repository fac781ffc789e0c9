import numpy as np
import pytest
from click.testing import CliRunner
from make_demo_corpus import make_demo_corpus
from prepare_cuave import find_entries, main, make_cuave_splits

from avsr.base.errors import UserError
from avsr.corpus.manifests import find_manifests, read_cuts
from avsr.corpus.validation import validate_corpus
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.endpointing import detect_endpoints
from avsr.media.probe import probe_media
from tests.local.cuave_from_grid import write_cuave_from_grid

TICK_LABELS = "#Normal in 100ns\n7800000 14480000 zero\n16000000 20000000 one\n#Moving\n"
TICK_LABELS += "610000000 615000000 nine\n"
MINUTE_LABELS = "# Normal\n00:00.780 00:01.448 zero\n00:01.600\t00:02.000 One \n\n# Moving\n"
MINUTE_LABELS += "01:01.000 01:01.500 nine"


def write_labels(directory, speakers=2):
    for speaker_id in range(1, speakers + 1):
        labels = TICK_LABELS if speaker_id % 2 else MINUTE_LABELS
        (directory / f"S{speaker_id:02d}M.LAB").write_text(labels, newline="\r\n")
        (directory / f"s{speaker_id:02d}.mpg").touch()
    return directory


def run_prepare(corpus, directory, *options):
    assert CliRunner().invoke(main, [str(corpus), str(directory), *options]).exit_code == 0
    splits = {split: read_cuts(path) for split, path in find_manifests(directory).items()}
    assert validate_corpus(splits, speaker_independent=True).errors == []
    return [cut for cuts in splits.values() for cut in cuts]


def test_find_entries_reads_both_label_formats(tmp_path):
    entries = find_entries(write_labels(tmp_path), "all", "isolated")
    assert [entry.words for entry in entries] == [("zero",), ("one",), ("nine",)] * 2
    time_ranges = np.array([(entry.start, entry.end) for entry in entries])
    assert time_ranges == pytest.approx(np.array([(0.48, 1.524), (1.524, 2.3), (60.7, 61.8)] * 2))


@pytest.mark.parametrize("part, words", [("still", ("zero", "one")), ("moving", ("nine",))])
def test_find_entries_groups_connected_words_by_part(tmp_path, part, words):
    entries = find_entries(write_labels(tmp_path), part, "connected")
    assert [entry.words for entry in entries] == [words, words]


def test_find_entries_reports_line_of_invalid_label(tmp_path, caplog):
    (write_labels(tmp_path) / "S01M.LAB").write_text(TICK_LABELS.replace("16000000", "1600OOOO"))
    assert {entry.speaker for entry in find_entries(tmp_path, "all", "isolated")} == {"s02"}
    assert "S01M.LAB:3" in caplog.text


@pytest.mark.parametrize(
    "split, sizes",
    [("independent", (24, 6, 6)), ("even-odd", (15, 3, 18)), ("gurbuz-gowdy", (10, 5, 5))],
)
def test_make_cuave_splits_has_published_sizes(tmp_path, split, sizes):
    splits = make_cuave_splits(
        find_entries(write_labels(tmp_path, 36), "all", "isolated"), split, None, None
    )
    train, dev, test = ({int(e.speaker[1:]) for e in splits[s]} for s in ("train", "dev", "test"))
    assert (len(train), len(dev), len(test)) == sizes and len(train | dev | test) == sum(sizes)
    assert (test == set(range(1, 37, 2))) == (split == "even-odd")


def test_make_demo_corpus_synchronizes_audio_video_and_labels(tmp_path):
    make_demo_corpus(tmp_path / "corpus", speakers=3, rounds=1)
    cuts = run_prepare(tmp_path / "corpus", tmp_path / "data", "--part", "all")
    assert len(cuts) == 60 and (tmp_path / "data/generated").exists()
    errors = [np.subtract(detect_endpoints(cut.load_audio()), cut.speech_range) for cut in cuts]
    assert np.abs(np.median(errors, axis=0)).max() < 0.02
    for cut in (cut for cut in cuts if cut.words == ("five",)):
        [track] = DEFAULT_TRACKER.track_file(cut.video, cut.start, cut.end)
        max_opening_time = track.times[np.ptp(track.outer[..., 1], axis=1).argmax()] - cut.start
        assert (
            track.confidence.min() > 0
            and cut.speech_range[0] < max_opening_time < cut.speech_range[1]
        )


def test_make_demo_corpus_rejects_non_demo_directory(tmp_path):
    with pytest.raises(UserError, match="not a demo corpus"):
        make_demo_corpus(write_labels(tmp_path))


def test_main_reads_real_digits_in_cuave_layout(shared, tmp_path):
    digits = write_cuave_from_grid(shared / "data/grid", tmp_path / "corpus", moving=0)
    cuts = run_prepare(tmp_path / "corpus", tmp_path / "data")
    assert [cut.words[0] for cut in cuts] == digits * 3
    info = probe_media(cuts[0].video)
    assert (info.width, info.height, round(info.frame_rate, 2)) == (720, 480, 29.97)
    assert not (tmp_path / "data/generated").exists()
