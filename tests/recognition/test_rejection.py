"""Unreliable video, rejection and alignment scores, with the GRID recipe's final model."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from avsr import Recognizer
from avsr.cli import main
from avsr.corpus import read_cuts
from avsr.features import AudioVisualInput
from avsr.media import NoiseCondition, WhiteNoise, read_frames, read_samples
from avsr.media.degrade import parse_degradation
from avsr.recognition.offsets import in_step
from avsr.recognition.rejection import Rejection
from avsr.scoring import count_word_errors
from benchmarks import rejection as inputs

WHITE_0_DB = NoiseCondition(WhiteNoise(), 0.0)


@pytest.fixture(scope="module")
def evaluator(grid_exp):
    return inputs.Evaluator(Recognizer.load(grid_exp / "final"))


@pytest.fixture(scope="module")
def cuts(grid_exp):
    return [cut for cut in read_cuts(grid_exp / "cuts/test.jsonl.gz") if not cut.load_error][:12]


@pytest.fixture(scope="module")
def other_face(shared, cuts):
    return replace(cuts[0], video=shared / "data/grid/video/s3/bbaf1s.mp4")


@pytest.fixture
def run_avsr(grid_exp):
    return lambda name, *rest: CliRunner().invoke(
        main, [name, *map(str, [grid_exp / "final", *rest])]
    )


def count_errors(recognize, av_inputs, cuts):
    return sum(
        count_word_errors(c.words, recognize(x)) for x, c in zip(av_inputs, cuts, strict=True)
    )


def read_words(shared, path):
    lines = (shared / f"data/grid/align/{path.parent.name}/{path.stem}.align").read_text()
    return [word for word in lines.split()[2::3] if word not in ("sil", "sp")]


def remove_audio(av_input):
    return replace(av_input, samples=av_input.samples[:0])


@pytest.mark.parametrize("fault", ["other face", "scene cut", "pixel noise", "frozen"])
def test_blind_weights_ignore_wrong_video(evaluator, cuts, other_face, fault):
    read_faulty_frames = {
        "other face": lambda cut: read_frames(other_face.video),
        "scene cut": lambda cut: inputs.cut_to_other_face(cut, other_face),
        "pixel noise": lambda cut: parse_degradation("pixel_noise_30").apply(
            read_frames(cut.video), ""
        ),
        "frozen": inputs.freeze_frames,
    }[fault]
    noisy = [evaluator.track(c, read_faulty_frames(c)).add_noise(WHITE_0_DB, "test") for c in cuts]
    audio_errors = count_errors(evaluator.decode, [replace(x, series={}) for x in noisy], cuts)
    assert count_errors(evaluator.decode, noisy, cuts) <= audio_errors + 1


def test_transcribe_keeps_known_video_in_noise(evaluator, cuts):
    noisy = [AudioVisualInput.from_utterance(cut).add_noise(WHITE_0_DB, "test") for cut in cuts]
    audio_errors = count_errors(evaluator.decode, [replace(x, series={}) for x in noisy], cuts)
    assert count_errors(evaluator.transcribe, noisy, cuts) < audio_errors


def test_transcribe_reads_mirrored_video(evaluator, cuts):
    originals = [remove_audio(AudioVisualInput.from_utterance(cut)) for cut in cuts]
    mirrored = [remove_audio(evaluator.track(cut, inputs.mirror_frames(cut))) for cut in cuts]
    expected = count_errors(evaluator.transcribe, originals, cuts)
    assert count_errors(evaluator.transcribe, mirrored, cuts) <= expected + 3
    assert count_errors(evaluator.decode, mirrored, cuts) > expected + 15  # without the correction


def test_transcribe_warps_voice_with_shorter_vocal_tract(evaluator, shared):
    paths = sorted((shared / "data/grid/video/s4").glob("*.mp4"))[:12]
    cuts = [SimpleNamespace(words=read_words(shared, path)) for path in paths]
    clips = [inputs.make_clip(read_samples(path)) for path in paths]
    unwarped_errors = count_errors(evaluator.decode, clips, cuts)
    assert count_errors(evaluator.transcribe, clips, cuts) < 0.8 * unwarped_errors


def test_transcribe_gives_no_words_without_speech(evaluator, cuts, shared):
    noises = [read_samples(path)[-48000:] for path in (shared / "data/noise").glob("*.flac")]
    hiss = np.random.default_rng(0).normal(0, 0.005, 48000)
    clips = [*map(inputs.make_clip, [*noises, hiss, 0.1 * np.sin(0.17 * np.arange(48000))])]
    clips.append(
        replace(evaluator.track(cuts[0], inputs.freeze_frames(cuts[0])), samples=clips[3].samples)
    )
    assert [evaluator.transcribe(clip) for clip in clips] == [[]] * 6


def test_transcribe_names_speech_outside_grammar(run_avsr, shared, caplog):
    paths = sorted((shared / "data/librispeech").rglob("*.flac"))[1::4]
    lines = run_avsr("transcribe", *paths).stdout.splitlines()
    assert sum(len(line.split()) == 1 for line in lines) >= 9
    assert Rejection.OUT_OF_GRAMMAR in caplog.text


def test_transcribe_rejects_sentence_that_is_cut_off(evaluator, cuts):
    halves = [AudioVisualInput.from_utterance(c).slice(0, c.word_times[2][1]) for c in cuts]
    transcripts = map(evaluator.recognizer.create_transcriber().transcribe_input, halves)
    reasons = [segment.reason for t in transcripts for segment in t.rejected_segments]
    assert len(reasons) >= 11 and reasons.count(Rejection.INCOMPLETE) >= 8


def test_transcribe_rejects_half_sentence_padded_with_digital_silence(evaluator, cuts):
    halves = [cut.load_audio()[: round(16000 * cut.word_times[2][1])] for cut in cuts]
    clips = [inputs.make_clip(np.pad(half, (0, 48000 - len(half)))) for half in halves]
    assert sum(not evaluator.transcribe(clip) for clip in clips) >= 11
    whole = [inputs.make_clip(np.pad(cut.load_audio(), (0, 16000))) for cut in cuts]
    assert sum(len(evaluator.transcribe(clip)) == 6 for clip in whole) >= 11


def test_transcribe_replaces_lattices_of_earlier_segmentation(run_avsr, cuts, tmp_path):
    path, directory = tmp_path / "a.wav", tmp_path / "lattices"
    for count in 4, 1:
        soundfile.write(path, np.concatenate([c.load_audio() for c in cuts[:count]]), 16000)
        run_avsr("transcribe", path, "--lattice-dir", directory)
        assert ([p.name for p in directory.glob("*.slf")] == ["a.slf"]) == (count == 1)


def test_transcribe_ends_textgrid_with_recording(run_avsr, cuts):
    textgrid = run_avsr("transcribe", cuts[0].video, "--format=textgrid").stdout
    assert float(textgrid.split("xmax = ")[1].split()[0]) == pytest.approx(3, abs=0.05)


def test_align_skips_transcript_with_unspoken_sentence(run_avsr, cuts, tmp_path, caplog):
    speech = cuts[0].load_audio()
    soundfile.write(tmp_path / "a.wav", np.append(speech, np.tile(speech[:3200], 12)), 16000)
    for words, exit_code in (cuts[0].words, 0), (cuts[0].words + cuts[-1].words, 1):
        (tmp_path / "a.txt").write_text(" ".join(words))
        assert run_avsr("align", tmp_path / "a.wav").exit_code == exit_code
    assert "does not match its transcript" in caplog.text


def test_transcribe_recognizes_two_sentences_in_short_clip(evaluator, cuts):
    examples = [inputs.join_sentences(cuts[index : index + 2]) for index in range(0, 12, 2)]
    assert sum(count_word_errors(words, evaluator.transcribe(x)) for x, words in examples) <= 5


def test_confidences_predict_accuracy_on_new_speakers(evaluator, shared):
    rows = []
    for path in sorted((shared / "data/grid/video/s3").glob("*.mp4")):
        references = read_words(shared, path)
        words = evaluator.recognizer.transcribe(path, "audio", lattices=True).words
        rows += [(w.word == r, w.confidence) for w, r in zip(words, references, strict=False)]
    accuracy, confidence = np.mean(rows, axis=0)
    assert len(rows) > 30 and confidence == pytest.approx(accuracy, abs=0.12)


def test_offset_is_not_corrected_for_unknown_face_or_dubbed_clip(evaluator, cuts, other_face):
    unknown = evaluator.track(cuts[0], read_frames(other_face.video)).series
    for cut, other in zip(cuts, cuts[::-1], strict=True):
        for series in unknown, AudioVisualInput.from_utterance(other).series:
            av_input = replace(AudioVisualInput.from_utterance(cut), series=series)
            assert in_step(evaluator.recognizer, av_input, inputs.NumbaEngine()) is av_input


def test_align_scores_transcript_and_skips_wrong_one(run_avsr, cuts, tmp_path, caplog):
    right, wrong = cuts[0], cuts[-1]
    lines = [f"{cut.video.stem} {' '.join(right.words)}\n" for cut in (right, wrong)]
    (text := tmp_path / "text").write_text("".join(lines))
    result = run_avsr("align", right.video, wrong.video, "--text", text, "--format=json")
    [record] = map(json.loads, result.stdout.splitlines())
    assert record["file"] == right.video.stem and record["score"] > 0.9
    assert f"{wrong.video} does not match its transcript" in caplog.text


def test_align_finds_words_after_long_silence(run_avsr, shared, tmp_path):
    silence = np.random.default_rng(0).normal(0, 0.001, 20 * 16000)
    speech = read_samples(shared / "data/grid/video/s1/bbal9a.mp4")
    soundfile.write(tmp_path / "late.wav", np.append(silence, speech), 16000)
    (tmp_path / "late.txt").write_text("bin blue at l nine again")
    words = json.loads(run_avsr("align", tmp_path / "late.wav", "--format=json").stdout)["words"]
    times = words[0]["start"], words[0]["end"], words[-1]["end"]
    assert times == pytest.approx((20.70, 20.92, 22.01), abs=0.08)  # from GRID's alignment


def test_adapt_skips_unrecognized_files_and_refuses_without_any(
    run_avsr, cuts, shared, tmp_path, caplog
):
    soundfile.write(
        noise := tmp_path / "cafe.wav",
        read_samples(shared / "data/noise/cafe.flac")[-48000:],
        16000,
    )
    bad_files = noise, shared / "data/emotion/1001_DFA_NEU_XX.flv"
    assert run_avsr("adapt", *bad_files, "--out", tmp_path / "refused").exit_code == 1
    assert not (tmp_path / "refused/description.json").exists()
    assert all(f"Skipped {path}" in caplog.text for path in bad_files)
    run_avsr("adapt", cuts[0].video, "--out", tmp_path / "clean")
    run_avsr("adapt", cuts[0].video, *bad_files, "--out", tmp_path / "mixed")
    clean, mixed = (Recognizer.load(tmp_path / name).streams[1] for name in ("clean", "mixed"))
    assert clean.fingerprint == mixed.fingerprint
