"""Speaker adaptation. Word errors are counted on cuts that the adaptation did not use."""

from dataclasses import replace

import kaldi_native_fbank as knf
import numpy as np
import pytest

from avsr.base.config import deserialize
from avsr.base.executor import Executor
from avsr.experiments.adapted_decode import decode_split_with_adaptation
from avsr.features.av_input import CONFIDENCE_KEY, AudioVisualInput, TimeSeries
from avsr.features.dct import Dct
from avsr.features.pipeline import FeaturePipeline
from avsr.features.spectrum import get_mel_filters
from avsr.features.transforms import Affine
from avsr.graph.lang import LangConfig
from avsr.media.noise import CLEAN
from avsr.models.enhanced import EnhancedModel
from avsr.recognition.recognizer import Recognizer
from avsr.recognition.stream import Stream
from avsr.recognition.weights import DecodingParams, FixedWeights, ReliabilityWeights
from avsr.training import AdaptationUtterance, SpeakerAdapter, StreamConfig
from tests.training.helpers import NUMBA, count_errors, run_cli, train_recognizer
from tests.training.vowel_corpus import synthesize_cuts

STEPS = ["normalise", {"splice": {"context": 2}}, {"lda": {"dims": 8}}]
load_input = AudioVisualInput.from_utterance


def train_gmms(cuts, directory, trainer_name="gaussians"):
    lang = deserialize(LangConfig, {"grammar": "isolated"}).build_lang([c.words for c in cuts])
    trainer = {trainer_name: {"rounds": [{"align": "viterbi", "passes": 4}]}}
    config = deserialize(StreamConfig, {"extractor": "mfcc", "steps": STEPS, "model": trainer})
    return train_recognizer(cuts, directory, config, lang)


def adapt(model, cuts, supervised=False, **config):
    utterances = [AdaptationUtterance(load_input(c), c.words if supervised else None) for c in cuts]
    return deserialize(SpeakerAdapter, config).adapt(model, utterances, NUMBA)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("speakers")


@pytest.fixture(scope="module")
def model(directory):
    recognizer = train_gmms(synthesize_cuts(directory, "man", 8), directory)
    recognizer.save(directory / "model")
    return recognizer


@pytest.fixture(scope="module")
def child_cuts(directory):
    return synthesize_cuts(directory, "child", 6, formant_scale=1.25)


@pytest.fixture
def adaptation_cuts(child_cuts):
    return child_cuts[:18]


@pytest.fixture
def held_out_cuts(child_cuts):
    return child_cuts[18:]


@pytest.mark.parametrize("warp", [0.8, 1.15])
def test_warped_mel_filters_match_kaldi(warp):
    options = knf.MelBanksOptions()
    options.num_bins = 23
    kaldi = knf.MelBanks(options, knf.FrameExtractionOptions(), warp)
    power = np.random.default_rng(0).random(257, np.float32)
    actual = power @ get_mel_filters(23, 20, 8000, warp)
    np.testing.assert_allclose(actual, kaldi.compute(power), 1e-4)


@pytest.mark.parametrize("scale", [0.87, 1.0, 1.25])
def test_vtln_recovers_formant_scale(model, directory, scale):
    cuts = synthesize_cuts(directory, f"v{scale}", 1, scale)
    adapted = adapt(model, cuts, audio=["vtln"], passes=1)
    assert adapted.streams[0].pipeline.extractor.warp == pytest.approx(1 / scale, abs=0.04)


@pytest.mark.parametrize("method", ["map", "smoothed-map", "mllr", "fmllr", "raw-fmllr"])
def test_supervised_adaptation_halves_errors(model, adaptation_cuts, held_out_cuts, method):
    adapted = adapt(model, adaptation_cuts, supervised=True, audio=[{method: {"prior": 5}}])
    assert count_errors(adapted, held_out_cuts) < count_errors(model, held_out_cuts) / 2


def test_sat_removes_inter_speaker_variance(directory):
    scales = enumerate((0.9, 1, 1.12))
    cuts = [cut for i, scale in scales for cut in synthesize_cuts(directory, f"s{i}", 4, scale)]
    baseline, sat = (train_gmms(cuts, directory, name) for name in ("gaussians", "sat"))
    ratios = sat.streams[0].model.mixtures.variances / baseline.streams[0].model.mixtures.variances
    assert np.log(ratios).mean() < -0.1
    unseen = synthesize_cuts(directory, "unseen", 6, 1.06)
    adapted = adapt(sat, unseen[:18], audio=[{"fmllr": {"prior": 100}}])
    assert count_errors(adapted, unseen[18:]) == 0


@pytest.mark.parametrize("asynchrony", [0, 1])
def test_adapt_supervises_video_with_audio_alignment(model, directory, asynchrony):
    """The synthetic visual features are the audio features with their dimensions reversed."""
    [audio] = model.streams

    def load_audio_visual(cut):
        av_input = load_input(cut)
        visual = TimeSeries(audio.pipeline(av_input)[:, ::-1], 0.005, 0.01)
        confidence = TimeSeries(np.ones(1), 0, 10)
        return replace(av_input, series={"dct": visual, CONFIDENCE_KEY: confidence})

    def load_video_only(cut):
        return replace(load_audio_visual(cut), samples=np.zeros(0, np.float32))

    multi_stream = replace(model, params=DecodingParams(FixedWeights((0.5, 0.5))))
    multi_stream = multi_stream.replace_acoustic_model(
        streams=(Stream("video", FeaturePipeline(Dct()), audio.model), audio),
        graph_compiler=model.graph_compiler.to_multi_stream(2, asynchrony),
    )
    cuts = synthesize_cuts(directory, "twin", 5)
    utterances = [AdaptationUtterance(load_audio_visual(cut)) for cut in cuts[:18]]
    adapted = SpeakerAdapter(lip_odds=0.25).adapt(multi_stream, utterances, NUMBA)
    assert count_errors(multi_stream, cuts[18:], load_video_only) >= 6
    assert count_errors(adapted, cuts[18:], load_video_only) <= 1
    assert adapted.params.weighting.values == pytest.approx((0.2, 0.8), abs=1e-4)


def test_scale_reliability_weights_multiplies_odds(model, adaptation_cuts):
    scores = model.compute_scores(load_input(adaptation_cuts[0]))
    scores = replace(scores, stream_scores=[*scores.stream_scores] * 2)
    dims = scores.reliability_features.shape[1]
    coefficients = np.random.default_rng(0).normal(0, 0.1, (1 + dims, 2))
    weighting = ReliabilityWeights(coefficients, np.array([[-9] * dims, [9] * dims]))
    scaled = weighting.scale(np.array([1, 0.25]))
    ratios = scaled.compute_unmasked_weights(scores) / weighting.compute_unmasked_weights(scores)
    np.testing.assert_allclose(ratios[:, 1] / ratios[:, 0], 0.25, rtol=1e-4)


def test_adapt_leaves_non_gmm_stream_unchanged(model, adaptation_cuts, caplog):
    [audio] = model.streams
    streams = (replace(audio, model=EnhancedModel(Affine(np.eye(8), np.zeros(8)), audio.model)),)
    adapted = adapt(model.replace_acoustic_model(streams=streams), adaptation_cuts[:2])
    assert adapted.streams == streams
    assert "only GMMs can be adapted" in caplog.text


def test_adapt_segments_long_recording(model, adaptation_cuts, held_out_cuts):
    pause = np.random.default_rng(0).normal(0, 1e-3, 16000).astype(np.float32)
    samples = np.concatenate([x for cut in adaptation_cuts for x in (cut.load_audio(), pause)])
    recording = AudioVisualInput(len(samples) / 16000, samples)
    assert model.segmenter.needs_segmentation(recording.duration)
    adapted = SpeakerAdapter().adapt(model, [AdaptationUtterance(recording)], NUMBA)
    assert count_errors(adapted, held_out_cuts) < count_errors(model, held_out_cuts) / 2


def test_decode_with_adaptation_is_per_speaker_and_unsupervised(model, directory, held_out_cuts):
    """This mode adapts on the cuts that it decodes, so they are given wrong transcripts."""
    cuts = [*held_out_cuts, *synthesize_cuts(directory, "giant", 2, 0.85)]
    unreadable = replace(cuts[0], id="unreadable", speaker="nobody", load_error="It is empty.")
    mislabeled = [*(replace(cut, words=("aei",)) for cut in cuts), unreadable]
    [result] = decode_split_with_adaptation(
        SpeakerAdapter(), [model], "test", mislabeled, [CLEAN], NUMBA, Executor()
    )
    assert count_errors(model, cuts) >= 6
    assert result.hypotheses == {cut.id: cut.words for cut in cuts}
    assert (result.system, result.failures) == ("audio-adapted", {"unreadable": "It is empty."})


def test_adapt_command_skips_unreadable_file(
    model, directory, adaptation_cuts, held_out_cuts, tmp_path
):
    (tmp_path / "bad.wav").write_text("not audio")
    files = [tmp_path / "bad.wav", *(cut.audio for cut in adaptation_cuts)]
    assert run_cli("adapt", directory / "model", *files, "--out", tmp_path / "new").exit_code == 0
    assert count_errors(model, held_out_cuts) >= 6
    assert count_errors(Recognizer.load(tmp_path / "new"), held_out_cuts) == 0


def test_adapt_command_uses_transcripts(model, directory, tmp_path):
    """The transcripts swap two words, so only supervised adaptation can learn the labels."""
    swapped = {"aei": "uoe", "uoe": "aei"}
    cuts = [cut for cut in synthesize_cuts(directory, "swapped", 10) if cut.words[0] in swapped]
    cuts = [replace(cut, words=(swapped[cut.words[0]],)) for cut in cuts]
    train, test = cuts[:12], cuts[12:]
    (tmp_path / "text").write_text("".join(f"{c.id} {c.words[0].upper()}.\r\n" for c in train))
    (tmp_path / "adapt.yaml").write_text("audio: [map: {prior: 0.1}]")
    options = ["--text", tmp_path / "text", "--config", tmp_path / "adapt.yaml"]
    files = [cut.audio for cut in train]
    run_cli("adapt", directory / "model", *files, "--out", tmp_path / "new", *options)
    assert count_errors(model, test) == len(test)
    assert count_errors(Recognizer.load(tmp_path / "new"), test) < len(test) / 2


@pytest.mark.parametrize(
    ("line", "expected_message"), [("child-000 xyz", "xyz"), ("other aei", "names none")]
)
@pytest.mark.usefixtures("model")
def test_adapt_command_rejects_invalid_transcripts(
    directory, adaptation_cuts, tmp_path, line, expected_message
):
    (tmp_path / "text").write_text(line)
    options = ["--out", tmp_path / "new", "--text", tmp_path / "text"]
    result = run_cli("adapt", directory / "model", adaptation_cuts[0].audio, *options)
    assert expected_message in result.output
    assert not (tmp_path / "new").exists()


@pytest.mark.usefixtures("model")
def test_adapt_command_rejects_missing_input_and_overwrite(directory, adaptation_cuts, tmp_path):
    source = directory / "model"
    assert "No file has" in run_cli("adapt", source, "absent.wav", "--out", tmp_path / "new").output
    assert (
        "is an input of `adapt`"
        in run_cli("adapt", source, adaptation_cuts[0].audio, "--out", source).output
    )
