import pytest
from click.testing import CliRunner
from prepare_grid import SLOTS, main, make_grid_splits

from avsr.corpus.manifests import find_manifests, read_cuts
from avsr.corpus.validation import validate_corpus

ALIGNMENT = "0 5000 sil\r\n5000 7500 bin\r\n7500 10000 blue\r\n10000 10500 sp\r\n" + "".join(
    f"{12500 + 2500 * n} {15000 + 2500 * n} {word}\r\n"
    for n, word in enumerate(["at", "f", "zero", "now", "sil"])
)


@pytest.fixture
def corpus(tmp_path):
    for speaker in ("s1", "s2", "s10"):
        (tmp_path / speaker).mkdir()
        for name in ("bbafzn.mpg", "swwz9s.MPG", "._bbafzn.mpg", "Thumbs.db"):
            (tmp_path / speaker / name).touch()
    return tmp_path


def get_entries_by_id(corpus, word_times=True):
    return {e.id: e for part in make_grid_splits(corpus, word_times, "seen").values() for e in part}


@pytest.mark.parametrize("directory", ["s2/align", "alignments/s2"])
def test_make_grid_splits_finds_alignments_in_both_layouts(corpus, directory):
    (corpus / directory).mkdir(parents=True)
    (corpus / directory / "bbafzn.align").write_text(ALIGNMENT)
    entries = get_entries_by_id(corpus)
    assert [name for name, entry in entries.items() if entry.word_times] == ["s2_bbafzn"]
    assert entries["s2_bbafzn"].word_times[:3] == ((0.2, 0.3), (0.3, 0.4), (0.5, 0.6))
    assert entries["s10_swwz9s"].words == ("set", "white", "with", "z", "nine", "soon")
    assert get_entries_by_id(corpus, word_times=False)["s2_bbafzn"].word_times is None


@pytest.mark.parametrize(
    "text, message", [("0 5000\n", "align:1"), ("0 9 lay\n", "does not match")]
)
def test_make_grid_splits_keeps_clip_with_invalid_alignment(corpus, caplog, text, message):
    (corpus / "s1/bbafzn.align").write_text(text)
    assert get_entries_by_id(corpus)["s1_bbafzn"].word_times is None
    assert message in caplog.text


def test_make_grid_splits_holds_out_unseen_speakers(corpus):
    parts = make_grid_splits(corpus, True, "unseen").values()
    assert [len({entry.speaker for entry in part}) for part in parts] == [1, 1, 1]


def test_make_grid_splits_uses_split_lists(shared):
    sizes = {k: len(v) for k, v in make_grid_splits(shared / "data/grid", True, "seen").items()}
    assert sizes == {"train": 650, "dev": 100, "test": 125, "unseen": 110}


def test_main_reads_original_mpeg_files(shared, tmp_path):
    assert CliRunner().invoke(main, [str(shared / "data/grid_mpg"), str(tmp_path)]).exit_code == 0
    corpus = {split: read_cuts(path) for split, path in find_manifests(tmp_path).items()}
    cuts = [cut for part in corpus.values() for cut in part]
    assert len(cuts) == 9 and all(cut.audio and cut.video and cut.word_times for cut in cuts)
    assert validate_corpus(corpus).errors == []


def test_make_grid_splits_matches_misfiled_alignments_by_sentences(tmp_path, caplog):
    sentences = {"s5": "z12", "s6": "z34", "s7": "z56"}  # the digit of each; all have bbafzn
    for index, (speaker, name) in enumerate({"s5": "s6", "s6": "s5", "s7": "s7"}.items(), start=1):
        for directory in (tmp_path / speaker, tmp_path / "alignments" / name):
            directory.mkdir(parents=True)
        for digit in sentences[speaker]:
            (tmp_path / speaker / f"bbaf{digit}n.mpg").touch()
            text = ALIGNMENT.replace("zero", SLOTS[4][digit])
            text = text.replace("5000 7500 bin", f"{5000 + 250 * index} 7500 bin")
            (tmp_path / "alignments" / name / f"bbaf{digit}n.align").write_text(text)
    starts = {(e.speaker, e.word_times[0][0]) for e in get_entries_by_id(tmp_path).values()}
    assert starts == {("s5", 0.21), ("s6", 0.22), ("s7", 0.23)}
    assert "s5 to s6, s6 to s5" in caplog.text
