import pytest
import soundfile

from avsr.base.errors import UserError
from avsr.tasks.emotions import Emotions
from avsr.tasks.emotions.training import attach_labels, split_speaker_folds
from tests.tasks.helpers import (
    HAPPY,
    SAD,
    make_cut,
    read_csv,
    read_output_fields,
    run_avsr,
    write_ravdess_clip,
)


def test_split_speaker_folds_keeps_speakers_disjoint():
    cuts = [make_cut(name + word, name, word) for name in "badc" for word in ("sad", "happy")]
    folds = split_speaker_folds(cuts, 2)
    assert [{cut.speaker for cut in fold} for fold in folds] == [{"a", "b"}, {"c", "d"}]
    with pytest.raises(UserError, match="`angry` occurs in only one fold"):
        split_speaker_folds([*cuts, make_cut("x", "a", "angry")], 2)


def test_attach_labels_accepts_bom_crlf_and_upper_case(tmp_path):
    (tmp_path / "labels").write_bytes(b"\xef\xbb\xbfb\tSad \r\n\r\na happy")
    cuts = attach_labels([make_cut(cut_id, "s") for cut_id in "abc"], tmp_path / "labels")
    assert [(cut.id, *cut.words) for cut in cuts] == [("a", "happy"), ("b", "sad")]


@pytest.mark.parametrize(
    ("text", "message"), [("a sad\nz happy", "remove z"), ("a sad\nb", "b must have exactly one")]
)
def test_attach_labels_rejects_invalid_lines(tmp_path, text, message):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(UserError, match=message):
        attach_labels([make_cut(cut_id, "s") for cut_id in "abc"], tmp_path / "labels")


def test_train_emotions_is_accurate_only_with_informative_streams(emotion_model):
    totals = {r["system"]: float(r["total"]) for r in read_csv(emotion_model / "accuracy.csv")}
    assert totals["eyebrows"] == totals["pitch and energy"] == totals["face and voice"] == 100
    assert totals["outer lips"] < 80  # independent of the emotion, so more would be label leakage


def test_train_emotions_skips_up_to_date_model(emotion_model, emotion_arguments):
    modification_time = (emotion_model / "arrays.npz").stat().st_mtime_ns
    run_avsr("train-emotions", emotion_model, *emotion_arguments)
    assert (emotion_model / "arrays.npz").stat().st_mtime_ns == modification_time


@pytest.mark.parametrize("streams", ["audio", "video", "both"])
def test_recognise_emotion_classifies_unseen_actor(emotion_model, tmp_path, streams):
    clips = write_ravdess_clip(tmp_path, 8, HAPPY), write_ravdess_clip(tmp_path, 8, SAD)
    lines = read_output_fields("recognise-emotion", emotion_model, *clips, "--streams", streams)
    assert [fields[1] for fields in lines] == ["happy", "sad"]


@pytest.mark.parametrize("gain_db", [-40, 12])
def test_recognise_is_invariant_to_gain(emotion_model, tmp_path, gain_db):
    model, clip = Emotions.load(emotion_model), write_ravdess_clip(tmp_path, 8, HAPPY)
    samples, sample_rate = soundfile.read(clip)
    soundfile.write(tmp_path / "scaled.wav", samples * 10 ** (gain_db / 20), sample_rate, "FLOAT")
    expected = model.recognise(clip, "audio")
    assert model.recognise(tmp_path / "scaled.wav", "audio") == pytest.approx(expected, rel=0.01)
