"""`avsr transcribe`, `avsr sync` and noise compensation, with a model of a few real GRID clips."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from avsr.base.config import deserialize
from avsr.base.errors import UserError
from avsr.base.executor import Executor
from avsr.cli import main
from avsr.corpus.utterance import StoredArray, Utterance
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features.av_input import AudioVisualInput
from avsr.features.dct import Dct
from avsr.features.extraction import VisualFrontEnd
from avsr.features.pipeline import Concat
from avsr.graph.grammar import SlotGrammar
from avsr.graph.lang import LangConfig
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.audio import read_samples
from avsr.media.noise import CLEAN, NoiseCondition, WhiteNoise
from avsr.media.video import read_frames
from avsr.recognition.offsets import in_step
from avsr.recognition.recognizer import SystemInfo
from avsr.scoring.edit_distance import count_word_errors
from avsr.signals import synchrony
from avsr.training.trainer import FusionConfig, StreamConfig, Trainer
from tests.media.synthetic_clips import write_clip

ROUNDS = {"rounds": [{"align": "given"}]}
NOISY = NoiseCondition(WhiteNoise(), 5.0)


@pytest.fixture(scope="module")
def cuts(shared, tmp_path_factory):
    directory, grid = tmp_path_factory.mktemp("cuts"), shared / "data" / "grid"
    cuts = []
    for video in sorted((grid / "video" / "s1").glob("bb*.mp4"))[:16]:
        lines = (grid / "align" / "s1" / f"{video.stem}.align").read_text().splitlines()
        rows = [row for row in map(str.split, lines) if row[2] not in ("sil", "sp")]
        times = tuple((int(start) / 25000, int(end) / 25000) for start, end, _ in rows)
        audio = directory / f"{video.stem}.wav"
        soundfile.write(audio, read_padded_samples(video), 16000)
        words = tuple(row[2] for row in rows)
        cut, arrays = Utterance(video.stem, "s1", words, 0.0, 3.0, audio, video, times), {}
        for name, series in VisualFrontEnd(DEFAULT_TRACKER, (Dct(),)).extract(cut).items():
            np.save(path := directory / f"{cut.id}.{name}.npy", series.values)
            arrays[name] = StoredArray(path, series.values.shape, series.frame_shift, series.start)
        cuts.append(replace(cut, arrays=arrays))
    return cuts


@pytest.fixture(scope="module")
def train(cuts, tmp_path_factory):
    def train_recognizer(spec, start, conditions=(CLEAN,), **changes):
        examples, out = [(cut, conditions) for cut in cuts], tmp_path_factory.mktemp("m") / "model"
        config = replace(deserialize(StreamConfig, spec), **changes)
        trainer = Trainer(examples, out, NumbaEngine(), Executor())
        return trainer.train(SystemInfo("one"), config, start, DEFAULT_TRACKER)

    return train_recognizer


@pytest.fixture(scope="module")
def unimodal(cuts, train):
    """An audio and a video recognizer."""
    transcripts = [cut.words for cut in cuts]
    slots = SlotGrammar(tuple(" ".join(words) for words in zip(*transcripts, strict=True)))
    language = LangConfig(grammar=slots).build_lang(transcripts)
    spec = {"steps": ["normalise", "deltas"], "model": {"gaussians": ROUNDS}}
    return [train({"extractor": name, **spec}, language) for name in ("mfcc", "dct")]


@pytest.fixture(scope="module")
def recognizer(cuts, unimodal, tmp_path_factory):
    examples, out = [(cut, [CLEAN]) for cut in cuts], tmp_path_factory.mktemp("both")
    trainer = Trainer(examples, out, NumbaEngine(), Executor())
    return trainer.combine(SystemInfo("both"), FusionConfig(weights=(0.8, 0.2)), unimodal)


@pytest.fixture(scope="module")
def avsr(recognizer, tmp_path_factory):
    recognizer.save(model := tmp_path_factory.mktemp("model"))
    return lambda name, *rest: CliRunner().invoke(main, [name, *map(str, [model, *rest])])


def read_padded_samples(video):
    return np.pad(read_samples(video), (0, 48000), "reflect")[:48000]


def read_images(cut):
    return [frame.rgb for frame in read_frames(cut.video)]


def write_test_clip(path, images, samples):
    timed = zip(np.arange(len(images)) / 25, images, strict=True)
    audio = None if samples is None else samples[None].astype(np.float32)

    def set_fast_preset(stream):
        stream.codec_context.options = {"preset": "ultrafast", "crf": "18"}

    return write_clip(path, timed, audio, audio_codec="pcm_s16le", configure_video=set_fast_preset)


def format_line(name, *cuts):
    return " ".join([name, *(word for cut in cuts for word in cut.words)]) + "\n"


def test_train_fits_segmenter_and_only_bimodal_sync_model(unimodal, recognizer):
    assert [model.sync_model for model in unimodal] == [None, None]
    assert recognizer.segmenter.max_train_duration == 3.0
    assert 0.6 < recognizer.segmenter.margin < 1.0


def test_transcribe_clean_clip_has_no_warning(avsr, cuts, caplog):
    assert avsr("transcribe", cuts[0].video).stdout == format_line(cuts[0].id, cuts[0])
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_transcribe_corrects_late_audio(avsr, cuts, tmp_path, caplog):
    cut = cuts[0]
    late = write_test_clip(
        tmp_path / "late.mov", read_images(cut), np.roll(cut.load_audio(), 16 * 280)
    )
    original, shifted = map(
        json.loads, avsr("sync", cut.video, late, "--format=json").stdout.splitlines()
    )
    assert shifted["offset"] - original["offset"] == pytest.approx(0.28, abs=0.021)
    assert shifted["clear"] and shifted["information"] > 0.3
    avsr("transcribe", late, "--no-sync")
    assert "behind the video" not in caplog.text
    assert avsr("transcribe", late).stdout == format_line("late", cut)
    assert "behind the video" in caplog.text


def test_in_step_keeps_synchronous_noisy_clips(recognizer, cuts):
    for cut in cuts:
        clean = AudioVisualInput.from_utterance(cut)
        noisy = clean.add_noise(NoiseCondition(WhiteNoise(), -5.0), "dev", "")
        assert all(in_step(recognizer, av_input) is av_input for av_input in (clean, noisy))


def test_estimate_video_delay_verifies_unclear_offset_by_decoding(recognizer, cuts, monkeypatch):
    clip = AudioVisualInput.from_utterance(cuts[0])
    early = clip.delay_video(-0.2)
    monkeypatch.setattr(
        synchrony.SyncModel, "estimate_offset", lambda *_: synchrony.OffsetEstimate(0.2)
    )
    assert recognizer.create_offset_estimator(None).estimate_video_delay(early) == 0
    assert recognizer.create_offset_estimator(NumbaEngine()).estimate_video_delay(early) == 0.2
    assert recognizer.create_offset_estimator(NumbaEngine()).estimate_video_delay(clip) == 0


def test_transcribe_follows_active_speaker_unless_face_is_given(avsr, cuts, tmp_path, caplog):
    left, right = cuts[0], cuts[9]
    images = list(map(np.hstack, zip(read_images(left), read_images(right), strict=True)))
    first = write_test_clip(tmp_path / "first.mov", images, left.load_audio())
    second = write_test_clip(tmp_path / "second.mov", images, right.load_audio())
    assert "face 1 (match" in avsr("sync", first).stdout
    assert avsr("transcribe", second).stdout == format_line("second", right)
    assert "shows 2 faces: following face 2" in caplog.text
    assert avsr("transcribe", first, "--face=2", "--streams=video").stdout == format_line(
        "first", right
    )
    avsr("transcribe", first, "--face=3")
    assert "has no face 3" in caplog.text


def test_transcribe_long_recording_uses_file_timestamps(recognizer, cuts, tmp_path):
    references = cuts[:3]
    images = [image for cut in references for image in read_images(cut)]
    path = write_test_clip(
        tmp_path / "long.mov", images, np.concatenate([c.load_audio() for c in references])
    )
    transcript = recognizer.transcribe(path)
    assert f"long {transcript}\n" == format_line("long", *references)
    starts = [3 * n + start for n, cut in enumerate(references) for start, _ in cut.word_times]
    assert np.median(np.abs([word.start for word in transcript.words] - np.array(starts))) < 0.04


def test_transcribe_recognizes_sentences_without_pauses(unimodal, cuts):
    references = cuts[:4]
    time_ranges = [np.add(cut.speech_range, [-0.15, 0.15]) for cut in references]
    segments = [
        AudioVisualInput.from_utterance(cut).slice(*time_range)
        for cut, time_range in zip(references, time_ranges, strict=True)
    ]
    samples = np.concatenate([segment.samples for segment in segments])
    transcript = (
        unimodal[0]
        .create_transcriber()
        .transcribe_input(AudioVisualInput(len(samples) / 16000, samples))
    )
    assert count_word_errors(format_line("", *references).split(), str(transcript).split()) <= 2


def test_transcribe_warns_of_long_recording_without_speech(avsr, tmp_path, caplog):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 160000), 16000)
    assert avsr("transcribe", tmp_path / "hiss.wav").stdout == "hiss\n"
    assert "hiss.wav has no speech" in caplog.text


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda images, samples: (images, None), "has no audio"),
        (lambda images, samples: (images, 0 * samples), "has only digital silence"),
        (lambda images, samples: ([], samples), "has no video"),
        (lambda images, samples: ([0 * images[0]] * 75, samples), "has no face"),
        (lambda images, samples: (images[:50], samples), "3.0 s and its video at 2.0 s"),
    ],
)
def test_transcribe_warns_of_missing_or_short_stream(avsr, cuts, tmp_path, caplog, change, warning):
    path = write_test_clip(
        tmp_path / "clip.mov", *change(read_images(cuts[0]), cuts[0].load_audio())
    )
    assert avsr("transcribe", path).stdout == format_line("clip", cuts[0])
    assert warning in caplog.text


def test_transcribe_reports_bad_files_and_continues(avsr, cuts, tmp_path, caplog):
    cut = cuts[0]
    blank = write_test_clip(tmp_path / "blank.mov", [0 * read_images(cut)[0]] * 25, np.zeros(16000))
    content = write_test_clip(
        tmp_path / "whole.mkv", read_images(cut), cut.load_audio()
    ).read_bytes()
    (truncated := tmp_path / "truncated.mkv").write_bytes(content[: len(content) // 2])
    soundfile.write(short := tmp_path / "short.wav", cut.load_audio()[16000:17600], 16000)
    result = avsr("transcribe", blank, truncated, short, cut.video)
    assert (result.exit_code, result.stdout) == (0, format_line(cut.id, cut))
    assert "blank.mov has only digital silence and no face" in caplog.text
    assert "truncated.mkv is truncated" in caplog.text
    assert "short.wav is too short" in caplog.text
    assert avsr("transcribe", blank).exit_code == avsr("sync", blank, short).exit_code == 1


def count_errors_in_noise(recognizer, cuts):
    """Over five draws of the noise, so that no single word decides a comparison."""
    errors = 0
    for cut, draw in product(cuts, ("", "a", "b", "c", "d")):
        clean = AudioVisualInput.from_utterance(cut)
        noisy = clean.add_noise(NOISY, "test", cut.id + draw)
        errors += count_word_errors(
            cut.words, str(recognizer.create_transcriber().transcribe_input(noisy)).split()
        )
    return errors


def test_pmc_halves_errors_in_white_noise(unimodal, train, cuts):
    spec = {"extractor": "mfcc", "steps": ["normalise", "deltas"], "model": {"pmc": ROUNDS}}
    assert (
        count_errors_in_noise(train(spec, unimodal[0]), cuts)
        < count_errors_in_noise(unimodal[0], cuts) / 2
    )
    with pytest.raises(UserError, match="normalise, deltas"):
        train({**spec, "steps": ["normalise"]}, unimodal[0])


def test_linear_enhancement_fits_regression_and_halves_errors(unimodal, train, cuts):
    audio = unimodal[0].streams[0].pipeline
    both = Concat(tuple(model.streams[0].pipeline for model in unimodal))
    spec = {"model": {"enhancement": {"rescale": False}}}
    enhanced = train(spec, unimodal[0], [NOISY], extractor=both)
    assert count_errors_in_noise(enhanced, cuts) < count_errors_in_noise(unimodal[0], cuts) / 2
    # With no noise, the least-squares estimate of features that it is given is those features.
    estimate = train(spec, unimodal[0], extractor=both).streams[0].model.transform
    clip = AudioVisualInput.from_utterance(cuts[0])
    np.testing.assert_allclose(estimate(both.compute_features(clip)), audio(clip), atol=0.05)


def test_info_prints_streams_and_sizes(avsr, recognizer):
    rows = [line.split(":", 1) for line in avsr("info").stdout.splitlines()]
    values = [(key.strip(), value.strip()) for key, value in rows]
    pdf_count = recognizer.acoustic_model.lexicon.pdf_count
    assert ("type", "recognizer") in values
    assert ("features", "mfcc | normalise | deltas") in values
    assert ("gaussians", f"{pdf_count} of dimension 39") in values
    assert ("stream weights", "fixed [0.8 0.2]") in values
