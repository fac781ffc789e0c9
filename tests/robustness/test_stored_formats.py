"""Every fixture in formats/ opens, and gives the outputs of the release that wrote it.

formats/README.md describes the fixtures, and credits their training data.
"""

import json
import re
import shlex
import shutil
from collections import Counter
from contextlib import chdir
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from avsr import Recognizer
from avsr.base import storage
from avsr.base.cache import compute_fingerprint
from avsr.cli import main
from avsr.corpus.manifests import read_cuts
from avsr.experiments.results import read_decodings, read_diagnostics
from avsr.graph.lang import Lang
from avsr.lips.tracker import Tracker
from avsr.recognition import transcription
from avsr.tasks.emotions.model import Emotions
from avsr.tasks.enhancement.enhancer import Enhancer
from avsr.tasks.intent.detector import IntentDetector
from avsr.tasks.keyword_search.index import KeywordIndex
from avsr.tasks.speakers.model import Speakers
from avsr.tasks.talking_head.model import TalkingHead
from avsr.training.neural.checkpoint import Checkpoint
from tests.robustness.stored_fixtures import FORMATS_DIRECTORY, synthesize_av_input
from tests.robustness.synthetic_corpus import SAMPLE_RATE, SPLITS

FORMAT_1 = FORMATS_DIRECTORY / "1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
CLIP = "corpus/ann_7.mkv"
GRID_CLIP = "data/grid/video/s1/bbbm1s.mp4"
CLASSES_BY_PATTERN = {
    "model": Recognizer,
    "models/*": Recognizer,
    "experiment/final": Recognizer,
    "languages/*": Lang,
    "trackers/*": Tracker,
    "experiment/cuts/tracker": Tracker,
    "checkpoint": Checkpoint,
    "tasks/speakers": Speakers,
    "tasks/emotions": Emotions,
    "tasks/intent": IntentDetector,
    "tasks/enhancer": Enhancer,
    "tasks/talking-head": TalkingHead,
    "tasks/index*": KeywordIndex,
}
CLASSES = {
    str(path.relative_to(FORMAT_1)): cls
    for pattern, cls in CLASSES_BY_PATTERN.items()
    for path in sorted(FORMAT_1.glob(pattern))
}


@pytest.fixture(scope="module")
def fixtures_copy(tmp_path_factory):
    """A copy of the fixtures, with the clips and the audio that the test manifest refers to."""
    directory = shutil.copytree(FORMAT_1, tmp_path_factory.mktemp("formats") / "1")
    (directory / "experiment/data/audio").mkdir(parents=True)
    cuts = read_cuts(directory / "experiment/cuts/test.jsonl.gz")
    for cut, clip in zip(cuts, SPLITS["test"], strict=True):
        clip.write(directory / "corpus")
        soundfile.write(directory / cut.audio, clip.synthesize()[0], SAMPLE_RATE)
    return directory


@pytest.fixture(autouse=True)
def working_directory(fixtures_copy):
    with chdir(fixtures_copy):
        yield


def run_command(command):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def tokenize(text):
    """Split `text` into floats and other tokens, for a comparison with a tolerance."""
    parts = re.split(r"(-?\d+\.\d+(?:e-?\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def compute_mean_scores(recognizer, path):
    av_input = recognizer.create_transcriber(sync=False).load_input(Path(path))
    return [s.log_likelihoods.mean() for s in recognizer.compute_scores(av_input).stream_scores]


def count_stored_values(directory):
    """Count the scalars and arrays in `directory`, whatever fields hold them."""
    arrays = storage.read_arrays(directory / storage.ARRAYS_FILE)

    def iter_values(node):
        if isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from iter_values(child)
        else:
            yield arrays[node].tobytes() if node in arrays else node

    return Counter(iter_values(storage.read_description(directory)["value"]))


def test_fixtures_are_all_listed():
    directories = [path.parent for path in FORMAT_1.rglob(storage.DESCRIPTION_FILE)]
    assert {str(directory.relative_to(FORMAT_1)) for directory in directories} == CLASSES.keys()


@pytest.mark.parametrize("name", CLASSES)
def test_migration_keeps_every_value_and_round_trips(name, tmp_path):
    value = storage.load(CLASSES[name], Path(name))
    storage.save(value, tmp_path)
    assert storage.read_type_tag(Path(name)) == storage.read_type_tag(tmp_path)
    assert count_stored_values(Path(name)) <= count_stored_values(tmp_path)
    assert compute_fingerprint(storage.load(CLASSES[name], tmp_path)) == compute_fingerprint(value)


@pytest.mark.parametrize("command", EXPECTED["stdout"])
def test_command_prints_recorded_output(command, monkeypatch):
    if re.search("models/(audio-extractors|network-enhanced)", command):
        # The recorded words of these untrained models are wrong, and verification rejects them.
        monkeypatch.setattr(transcription, "verify_utterance", lambda model, *_: model)
        monkeypatch.setattr(transcription, "normalize_input", lambda _, scores: scores)
    expected = tokenize("".join(f"{line}\n" for line in EXPECTED["stdout"][command]))
    assert tokenize(run_command(command)) == pytest.approx(expected, abs=0.011)  # the last digit


@pytest.mark.parametrize("name", EXPECTED["mean_scores"])
def test_model_gives_recorded_scores(name):
    scores = compute_mean_scores(Recognizer.load(f"models/{name}"), CLIP)
    assert scores == pytest.approx(EXPECTED["mean_scores"][name], rel=1e-4)


@pytest.mark.parametrize("name", EXPECTED["graphs"])
def test_lang_exports_recorded_graph(name, tmp_path):
    run_command(f"graph languages/{name} --out-dir {tmp_path}")
    for file_name, text in EXPECTED["graphs"][name].items():
        actual = tokenize((tmp_path / file_name).read_text())
        assert actual == pytest.approx(tokenize(text), abs=1e-5)


def test_enhancer_gives_recorded_waveform(tmp_path):
    run_command(f"enhance apply tasks/enhancer {CLIP} --out-dir {tmp_path}")
    samples, _ = soundfile.read(tmp_path / "ann_7.wav")
    assert samples.reshape(10, -1).std(axis=1) == pytest.approx(EXPECTED["enhanced_rms"], rel=2e-3)


def test_talking_head_gives_recorded_frames(tmp_path):
    run_command(f"animate speech tasks/talking-head {CLIP} --out-dir {tmp_path}")
    with av.open(str(tmp_path / "ann_7.mp4")) as container:
        stds = [frame.to_ndarray(format="gray").std() for frame in container.decode(video=0)]
    assert stds == pytest.approx(EXPECTED["frame_std"], abs=0.2)  # the codec is lossy


def test_decode_reproduces_stored_decodings_from_stored_features(tmp_path):
    run_command(
        f"decode {tmp_path}/test.jsonl models/product experiment/final --engine numba "
        "--cuts experiment/cuts/test.jsonl.gz --sweep experiment/sweep.yaml"
    )
    stored = read_decodings(Path("experiment/decode/test.jsonl"))
    expected = [decoding for decoding in stored if decoding.system in ("product", "final")]
    for decoding, stored in zip(read_decodings(tmp_path / "test.jsonl"), expected, strict=True):
        audio_weight = pytest.approx(stored.audio_weight, abs=1e-4)
        provenance = {"streams": decoding.streams, "fingerprints": decoding.fingerprints}
        assert vars(decoding) == vars(stored) | provenance | {"audio_weight": audio_weight}


def test_inspect_reproduces_stored_diagnostics(tmp_path):
    run_command(
        f"inspect {tmp_path}/example.json experiment/final "
        "--cuts experiment/cuts/test.jsonl.gz --sweep experiment/sweep.yaml"
    )
    actual = read_diagnostics(tmp_path / "example.json")
    stored = read_diagnostics(Path("experiment/decode/example.json"))
    assert (actual.condition, actual.alignments) == (stored.condition, stored.alignments)
    for stream, weights in stored.weights.items():
        np.testing.assert_allclose(actual.weights[stream], weights, atol=2e-3)


def test_report_writes_recorded_results():
    run_command("report experiment")
    expected = (FORMAT_1 / "experiment/results.csv").read_bytes()
    assert Path("experiment/results.csv").read_bytes() == expected


def test_visual_extractors_keep_their_manifest_keys():
    extractors = Recognizer.load("models/visual-extractors").visual_extractors
    assert [extractor.key for extractor in extractors] == EXPECTED["visual_feature_keys"]


def test_visual_extractors_give_recorded_scores(shared):
    scores = compute_mean_scores(Recognizer.load("models/visual-extractors"), shared / GRID_CLIP)
    assert scores == pytest.approx(EXPECTED["grid_mean_scores"], rel=1e-2)


def test_grid_model_gives_recorded_scores_and_weights():
    recognizer, expected = Recognizer.load("model"), json.loads(Path("scores.json").read_text())
    scores = recognizer.compute_scores(synthesize_av_input(recognizer))
    means = [stream.log_likelihoods.mean() for stream in scores.stream_scores]
    assert means == pytest.approx(expected["streams"], rel=1e-3)
    vars(scores)["visual_reversal_ratio"] = 0.0  # open the gate, as this input is no face
    weights = recognizer.params.weighting.compute_weights(scores).mean(axis=0)
    assert weights == pytest.approx(expected["weights"], abs=1e-3)


def test_grid_model_transcribes_recording(shared):
    assert Recognizer.load("model").transcribe(shared / GRID_CLIP).text == "bin blue by m one soon"


def test_grid_manifest_has_features_of_grid_model():
    cut, _ = read_cuts("cuts.jsonl")
    [extractor] = Recognizer.load("model").visual_extractors
    assert (cut.speaker, cut.words[3], cut.word_times[3]) == ("s1", "m", (1.12, 1.27))
    assert cut.arrays[extractor.key].shape == (75, 90)
