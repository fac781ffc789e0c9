"""CLI invocation and test data for the task tests."""

import csv
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
from click.testing import CliRunner

from avsr.cli import main
from avsr.corpus.utterance import Utterance
from avsr.features.av_input import AudioVisualInput
from avsr.media.noise import BabbleNoise, BabbleSource, NoiseCondition

RAVDESS_CONF = Path(__file__).parents[2] / "egs" / "ravdess" / "conf"
HAPPY, SAD = 3, 4  # RAVDESS's emotion codes
VIDEO_FRAME_COUNT = 30


def run_avsr(*arguments, exit_code=0):
    """Run a command in this process, assert its exit code, and return click's result."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def read_output_fields(*arguments):
    """Run a command, and split each line of its standard output into fields."""
    return [line.split() for line in run_avsr(*arguments).stdout.splitlines()]


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def make_cut(cut_id, speaker, word="hello"):
    return Utterance(cut_id, speaker, (word,), 0.0, 1.0, None, None)


def make_interferer(cuts):
    """Return the condition that adds speech from `cuts` at 0 dB."""
    sources = tuple(BabbleSource(cut.id, cut.audio, cut.start, cut.end) for cut in cuts)
    return NoiseCondition(BabbleNoise(sources, talkers=1), 0.0)


def iter_inputs_with_interferer(cuts):
    """Yield each cut and its input, mixed at 0 dB with speech from the other cuts."""
    condition = make_interferer(cuts)
    for cut in cuts:
        yield cut, AudioVisualInput.from_utterance(cut).add_noise(condition, "dev")


def synthesize_audio(actor, emotion, rng):
    """Filter a pulse train by two formants that depend on `actor`. HAPPY raises the pitch."""
    pulses = np.zeros(5000)
    pulses[:: int((70 if emotion == HAPPY else 130) * rng.normal(1, 0.03))] = 1
    formants = 300 + 350 * actor, 7400 - 400 * actor
    vowels = [scipy.signal.lfilter(*scipy.signal.iirpeak(f, 4, fs=16000), pulses) for f in formants]
    return np.pad(np.concatenate(vowels), 3000) + 1e-3 * rng.standard_normal(16000)


def synthesize_landmarks(actor, emotion, rng):
    """Return (frames, 136) landmarks at a random position and scale.

    The lip shape depends only on `actor`, and the eyebrow height only on `emotion`.
    """
    points = np.zeros((VIDEO_FRAME_COUNT, 68), complex)
    points[:, [36, 45]] = -0.5 - 0.55j, 0.5 - 0.55j
    points[:, 17:27] = np.linspace(-0.6, 0.6, 10) - 0.75j - 0.08j * (emotion == HAPPY)
    for first, count, scale in (48, 12, 1.0), (60, 8, 0.6):
        circle = np.exp(1j * np.pi * (1 + 2 * np.arange(count) / count))
        contour = 0.27j + scale * (0.28 * circle.real + 0.1j * circle.imag)
        actor_offsets = np.random.default_rng(actor).normal(0, 0.02, (count, 2)) @ [1, 1j]
        points[:, first : first + count] = contour + actor_offsets
    points += rng.normal(0, 0.005, (VIDEO_FRAME_COUNT, 68, 2)) @ [1, 1j]
    return (rng.uniform(60, 200) * points + rng.uniform(200, 500) * (1 + 1j)).view(float)


def write_ravdess_clip(directory, actor, emotion, sentence=1, repetition=1):
    """Write a synthetic WAV file and its landmark CSV, and return the path of the WAV file."""
    path = directory / f"03-01-0{emotion}-01-0{sentence}-0{repetition}-{actor:02}.wav"
    rng = np.random.default_rng([actor, emotion, sentence, repetition])
    soundfile.write(path, synthesize_audio(actor, emotion, rng), 16000)
    header = ",".join(f"{point + 1}{axis}" for point in range(68) for axis in "XY")
    landmarks = synthesize_landmarks(actor, emotion, rng)
    np.savetxt(path.with_suffix(".csv"), landmarks, "%.2f", ",", header=header, comments="")
    return path


def train_speakers(experiment, config_name):
    """Run `avsr train-speakers` with one of the RAVDESS configs, and return the model directory."""
    config, output = RAVDESS_CONF / f"{config_name}.yaml", experiment / config_name
    inputs = "--cuts", experiment / "cuts", "--sweep", experiment / "sweep.yaml"
    run_avsr("train-speakers", output, "--config", config, *inputs)
    return output
