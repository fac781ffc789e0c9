"""`avsr compare` on a synthetic corpus, in which only the mouth's height distinguishes words."""

import csv
import random
from dataclasses import dataclass, replace

import numpy as np
import pytest
from click.testing import CliRunner

from avsr.base.config import read_config
from avsr.cli import main
from avsr.corpus.manifests import get_manifest_path, write_cuts
from avsr.corpus.utterance import Utterance
from avsr.experiments.comparison_config import ComparisonConfig, ConfigResolver, resolve_row_systems
from avsr.lips.tracker import Tracker
from avsr.recognition.recognizer import Recognizer
from tests.conftest import ROOT
from tests.features.synthetic_mouths import make_contour, make_images, make_mouths

LIP_HEIGHTS = {"ah": 20, "oh": 12, "mm": 4}
FRAMES_PER_WORD = 5
TRACKER_CALLS = []
CONFIG = """
columns:
  - {name: Test, split: test, interval: true}
  - {name: Last word, split: test, last_words: 1, speakers: [b]}
  - {name: Unseen, split: unseen}
tracker: text_stub
units: {words: {states: 2}}
silence_states: 0
lm_scales: [1]
penalties: [0, 30]
model: {gaussians: {rounds: [align: viterbi]}}
tables:
  - title: Lips
    rows:
      - {name: "=Height", <<: &height {extractor: {geometry: {measures: [height]}}}}
      - {name: Noise, extractor: dct, published: {Test: 21.6}}
      - {name: Both, streams: [extractor: dct, *height]}
      - name: Nested
        align_with: [aligner.yaml]
        extractor:
          concat:
            pipelines:
              - {extractor: points, steps: [pca: {dims: 1}, balance]}
              - {extractor: dct, steps: [pca: {dims: 4}, balance]}
      - {name: Other tracker, <<: *height, tracker: {text_stub: {bridge: 0}}}
"""


@dataclass(frozen=True)
class TextStubTracker(Tracker, name="text_stub"):
    """Reads a text file of words in key of a video, and synthesizes their lip contours."""

    def detect_landmarks(self, frames):
        raise AssertionError("no video is decoded")

    def track_file(self, path, start=0.0, end=None):
        TRACKER_CALLS.append((self, path))
        heights = np.repeat(
            [LIP_HEIGHTS[word] for word in path.read_text().split()], FRAMES_PER_WORD
        )
        seed = int(path.stem)
        outer = np.vstack([make_contour(lower=height) for height in heights])
        jitter = np.random.default_rng(seed).normal(0, 0.3, outer.shape) * 1j
        yield make_mouths(outer + jitter, make_images(len(heights), seed))


def write_corpus(directory):
    for split, indices in {"train": range(20), "dev": range(20, 26), "test": range(26, 32)}.items():
        cuts = []
        for index in indices:
            words, video = (
                random.Random(index).sample(list(LIP_HEIGHTS), 3),
                directory / f"{index}.mp4",
            )
            video.write_text(" ".join(words))
            cuts.append(Utterance(str(index), "ab"[index % 2], tuple(words), 0, 0.6, None, video))
        if split == "test":
            cuts[-1] = replace(cuts[-1], load_error="It is truncated.")
        write_cuts(get_manifest_path(directory, split), cuts)


@pytest.fixture
def run_compare(tmp_path):
    write_corpus(tmp_path)
    (tmp_path / "aligner.yaml").write_text("extractor: radii")

    def run(config=CONFIG, extra_options=()):
        TRACKER_CALLS.clear()
        (tmp_path / "tables.yaml").write_text(config)
        options = ["--data", tmp_path, "--config", tmp_path / "tables.yaml", *extra_options]
        return CliRunner().invoke(main, ["compare", *map(str, [tmp_path / "out", *options])])

    return run


def read_cells(directory):
    with (directory / "out" / "comparison.csv").open() as file:
        return {(cell["row"], cell["column"]): cell for cell in csv.DictReader(file)}


def test_compare_scores_rows_and_tracks_each_video_once(run_compare, tmp_path):
    result = run_compare()
    assert result.exit_code == 0, result.output
    assert len(TRACKER_CALLS) == len(set(TRACKER_CALLS)) == 2 * 31
    cells = read_cells(tmp_path)
    assert {column for _, column in cells} == {"Test", "Last word"}
    for row in "'=Height", "Both", "Nested", "Other tracker":  # only the unreadable cut is wrong
        assert (cells[row, "Test"]["wer"], cells[row, "Test"]["words"]) == ("16.67", "18")
        assert (cells[row, "Last word"]["wer"], cells[row, "Last word"]["words"]) == ("33.33", "3")
    assert float(cells["Noise", "Test"]["wer"]) > 50
    assert cells["Noise", "Test"]["published"] == "21.60"
    noise, height = map(float, cells["Both", "Test"]["weights"].split(":"))
    assert noise < height
    assert (tmp_path / "out" / "comparison.md").read_text() in result.output
    assert "GENERATED" not in result.output

    recognizers = map(Recognizer.load, (tmp_path / "out" / "models").glob("[!.]*"))
    [nested] = [r.streams[0].pipeline.extractor for r in recognizers if r.info.system == "concat"]
    assert [part.steps[0].matrix.shape for part in nested.pipelines] == [(48, 1), (44, 4)]


def test_compare_reruns_only_stale_steps(run_compare, tmp_path):
    def get_model_mtimes():
        return {p: p.stat().st_mtime_ns for p in tmp_path.glob("out/models/*/arrays.npz")}

    run_compare()
    before, wers = get_model_mtimes(), read_cells(tmp_path)
    (tmp_path / "generated").touch()
    assert "GENERATED DATA" in run_compare("measure: accuracy" + CONFIG).output
    assert (TRACKER_CALLS, get_model_mtimes()) == ([], before)
    for key, cell in read_cells(tmp_path).items():
        assert float(cell["accuracy"]) + float(wers[key]["wer"]) == pytest.approx(100)
        assert cell["data"] == "generated"

    without_radii = CONFIG[: CONFIG.index("      - name: Nested")]
    assert run_compare(without_radii).exit_code == 0
    assert TRACKER_CALLS == []  # although the set of extractors has changed

    (tmp_path / "aligner.yaml").write_text("{extractor: radii, steps: [deltas]}")
    run_compare()
    assert TRACKER_CALLS == []
    assert (
        len(get_model_mtimes().items() - before.items()) == 2
    )  # the aligner, and the row that it aligns

    (tmp_path / "26.mp4").write_text("mm mm mm\n")
    run_compare()
    assert {int(path.stem) for _, path in TRACKER_CALLS} == {26}
    assert float(read_cells(tmp_path)["Nested", "Test"]["wer"]) > 20


def test_compare_takes_split_names_from_options(run_compare, tmp_path):
    for old_name, new_name in ("train", "fit"), ("dev", "valid"):
        get_manifest_path(tmp_path, old_name).rename(get_manifest_path(tmp_path, new_name))
    config = CONFIG[: CONFIG.index("      - {name: Noise")]
    assert "has no `train` cuts" in str(run_compare(config).exception)
    run_compare(config, ["--train-split", "fit", "--dev-split", "valid"])
    assert read_cells(tmp_path)["'=Height", "Test"]["wer"] == "16.67"


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("name: Noise, extractor: dct,", "name: Noise,", "give `Noise`"),
        ("name: Noise", "name: Both", "two rows are named `Both`"),
        ("{Test: 21.6}", "{TS: 21.6}", "`TS`, which is not a column"),
        ("name: Both,", "name: Both, extractor: dct,", "both `streams` and an `extractor`"),
        ("aligner.yaml", "absent.yaml", "absent.yaml"),
        ("split: test", "split: eval", "a column on one of the splits"),
    ],
)
def test_compare_rejects_invalid_config_before_tracking(run_compare, old, new, expected_message):
    result = run_compare(CONFIG.replace(old, new))
    assert expected_message in str(result.exception)
    assert TRACKER_CALLS == []


@pytest.mark.parametrize("name", ["cuave/conf/table1.yaml", "grid/conf/features.yaml"])
def test_recipe_config_has_19_published_systems_and_the_default(name):
    resolver = ConfigResolver(ROOT / "egs" / name, ROOT / "utils" / "conf")
    config = read_config(ComparisonConfig, resolver.path)
    tables = [
        [resolve_row_systems(resolver, config, t, row) for row in t.rows] for t in config.tables
    ]
    *published_rows, [default_system] = tables[0]
    assert len({system for [system] in published_rows}) == 19
    assert {system.lang.units.states for [system] in published_rows} == {8}
    assert default_system.alignment_system.extractor.uses_audio
