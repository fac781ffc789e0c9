import numpy as np
import pytest

from avsr.base.errors import UserError
from avsr.features.av_input import AudioVisualInput
from avsr.features.shape import Geometry
from avsr.features.visual_features import extract_visual_features
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.audio import read_samples
from avsr.media.probe import probe_media
from avsr.media.video import read_frames
from avsr.media.video_writer import write_video
from avsr.tasks.talking_head import TalkingHead, animation
from avsr.tasks.talking_head.eigenlips import HEIGHT, MOUTH, MOUTH_DIM, WIDTH, Eigenlips
from avsr.tasks.talking_head.model import compute_shape_ids
from avsr.tasks.talking_head.state_sequencer import PAUSE
from avsr.tasks.talking_head.tts import has_tts, synthesize_speech
from tests.tasks.helpers import run_avsr

requires_tts = pytest.mark.skipif(not has_tts(), reason="needs espeak-ng")


def measure_lip_openings(video):
    extractor = Geometry(contours=("inner",), measures=("height",))
    series = extract_visual_features(DEFAULT_TRACKER.track_file(video), [extractor])
    return series[extractor.key].values[:74, 0]


def test_write_video_keeps_audio_in_sync(tmp_path):
    onset, path = 1.2, tmp_path / "video.mp4"
    images = [np.full((48, 64, 3), 255 * (i >= onset * 25), np.uint8) for i in range(50)]
    times = np.arange(32000) / 16000
    tone = (0.5 * np.sin(2 * np.pi * 1000 * times) * (times >= onset)).astype(np.float32)
    write_video(path, images, 25, tone)
    video_onset = next(frame.time for frame in read_frames(path) if frame.gray.mean() > 128)
    audio_onset = np.argmax(abs(read_samples(path)) > 0.25) / 16000
    assert (video_onset, audio_onset) == pytest.approx((onset, onset), abs=0.01)


def test_eigenlips_reconstructs_mouth_and_preserves_portrait():
    mouths = np.random.default_rng(0).integers(256, size=(5, MOUTH_DIM)).astype(np.float32)
    eigenlips = Eigenlips.fit(np.full((HEIGHT, WIDTH, 3), 7, np.uint8), mouths)
    image = eigenlips.render(eigenlips.project(mouths)[2])
    expected = mouths[2].reshape(image[MOUTH].shape)
    np.testing.assert_allclose(image[MOUTH][25:-25, 25:-25], expected[25:-25, 25:-25], atol=1)
    image[MOUTH][1:-1, 1:-1] = 7
    assert (image == 7).all()


def test_compute_shape_ids_separates_onset_speech_and_offset():
    shape_ids = compute_shape_ids(np.array([PAUSE] * 100 + [0, 1] + [PAUSE] * 100))
    before, during, after = set(shape_ids[:100]), set(shape_ids[100:102]), set(shape_ids[102:])
    assert shape_ids[0] == shape_ids[-1] == 0
    assert before & after == {0} and len(before) == len(after) > 2
    assert len(during - before - after) == 2
    assert not compute_shape_ids(np.full(9, PAUSE)).any()


@requires_tts
def test_synthesize_speech_treats_options_and_shell_syntax_as_text(tmp_path):
    assert len(synthesize_speech(f"--version $(touch {tmp_path}/x) -w {tmp_path}/y")) > 16000
    assert not list(tmp_path.iterdir())


@requires_tts
def test_synthesize_speech_rejects_unknown_voice():
    with pytest.raises(UserError, match="lists its voices"):
        synthesize_speech("hello", "zzzz")


def test_animate_speech_matches_lip_opening_of_same_sentence(
    head_model, dev_cuts, edge_cases, tmp_path
):
    videos = [cut.video for cut in dev_cuts[:3]]
    bad_files = [edge_cases / name for name in ("corrupt.mp4", "no_audio.mp4", "short.wav")]
    result = run_avsr("animate", "speech", head_model, *bad_files, *videos, "--out-dir", tmp_path)
    openings = [measure_lip_openings(path) for path in (*videos, *result.stdout.splitlines())]
    correlations = np.corrcoef(openings)[:3, 3:]  # (real, rendered)
    is_same_sentence = np.eye(3, dtype=bool)
    matched, mismatched = correlations[is_same_sentence], correlations[~is_same_sentence]
    assert matched.mean() > max(0.55, mismatched.mean() + 0.1)


def test_animate_text_without_tts_writes_silent_video(head_model, tmp_path, monkeypatch):
    monkeypatch.setattr(animation, "has_tts", lambda: False)
    run_avsr("animate", "text", head_model, "Bin blue, now!", "--out", tmp_path / "video.mp4")
    info = probe_media(tmp_path / "video.mp4")
    assert info.has_video and not info.has_audio and 1.5 < info.duration < 3.5


@pytest.mark.parametrize(("text", "message"), [("hello", "out-of-vocabulary"), ("...", "no word")])
def test_animate_text_without_tts_rejects_unknown_words(head_model, tmp_path, text, message):
    arguments = "animate", "text", head_model, text, "--silent", "--out", tmp_path / "video.mp4"
    assert message in run_avsr(*arguments, exit_code=1).output


@requires_tts
@pytest.mark.parametrize("text", ["place green with b five again", "what lovely weather"])
def test_align_tts_spans_synthesized_speech(head_model, text, tmp_path):
    samples = np.pad(synthesize_speech(text), 9600)
    audio = AudioVisualInput(len(samples) / 16000, samples)
    pdf_ids = TalkingHead.load(head_model).sequencer.align_tts(audio, text.split())
    speech_frames, nonzero_frames = np.flatnonzero(pdf_ids != PAUSE), np.flatnonzero(samples) / 160
    assert speech_frames[[0, -1]] == pytest.approx(nonzero_frames[[0, -1]], abs=20)
    assert np.bincount(pdf_ids[speech_frames]).max() < 45
    run_avsr("animate", "text", head_model, text, "--out", tmp_path / "video.mp4")
    assert probe_media(tmp_path / "video.mp4").has_audio
