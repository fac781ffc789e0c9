"""Storage of the task models, and what speaker and emotion commands do with bad input files."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile

from avsr.base import storage
from avsr.recognition.recognizer import Recognizer
from tests.tasks.helpers import SAD, read_output_fields, run_avsr, write_ravdess_clip


@pytest.mark.parametrize(
    ("fixture_name", "package", "class_name"),
    [
        ("speaker_model", "speakers", "Speakers"),
        ("emotion_model", "emotions", "Emotions"),
        ("intent_model", "intent", "IntentDetector"),
        ("enhancer_model", "enhancement", "Enhancer"),
        ("head_model", "talking_head", "TalkingHead"),
    ],
)
def test_load_resolves_registry_names_in_fresh_process(request, fixture_name, package, class_name):
    code = (
        f"import sys, avsr.tasks.{package}\n"
        f"avsr.tasks.{package}.{class_name}.load(sys.argv[1])\n"
        "assert 'torch' not in sys.modules and 'matplotlib' not in sys.modules"
    )
    directory = request.getfixturevalue(fixture_name)
    subprocess.run([sys.executable, "-c", code, directory], check=True)


@pytest.mark.parametrize("command", ["index", "intent", "enhance", "animate"])
def test_task_command_refuses_to_overwrite_recognizer(
    command, grid_exp, grid_model, dev_cuts, tmp_path
):
    Recognizer.load(grid_model).save(tmp_path)
    if command == "index":
        arguments = command, tmp_path, grid_model, dev_cuts[0].video
    else:
        arguments = command, "fit", tmp_path, grid_model, "--cuts", grid_exp / "cuts/train.jsonl.gz"
    assert "is not replaced" in run_avsr(*arguments, exit_code=1).output
    assert storage.read_type_tag(tmp_path) == "recognizer"


def test_identify_names_type_of_wrong_model(emotion_model, tmp_path):
    clip = write_ravdess_clip(tmp_path, 1, SAD)
    output = run_avsr("identify", emotion_model, clip, exit_code=1).output
    assert "has the type `emotion_model`, expected `speaker_model`" in output


@pytest.mark.parametrize(
    ("command", "fixture_name", "expected"),
    [("identify", "speaker_model", "actor01"), ("recognise-emotion", "emotion_model", "sad")],
)
def test_command_logs_bad_files_and_continues(
    request, command, fixture_name, expected, tmp_path, caplog
):
    model = request.getfixturevalue(fixture_name)
    audio_only = write_ravdess_clip(tmp_path, 1, SAD).rename(tmp_path / "audio$only.WAV")
    waveforms = {"silent": np.zeros(16000), "short": np.full(400, 0.1), "long": np.zeros(5_000_000)}
    for name, samples in waveforms.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16000)
    (tmp_path / "text.wav").write_text("not media")
    bad_files = [tmp_path / f"{name}.wav" for name in [*waveforms, "text", "missing"]]
    [fields] = read_output_fields(command, model, *bad_files, audio_only)
    assert fields[:2] == [audio_only.stem, expected]
    assert all(str(path) in caplog.text for path in bad_files)
    assert "no video" in caplog.text
    run_avsr(command, model, *bad_files, exit_code=1)
