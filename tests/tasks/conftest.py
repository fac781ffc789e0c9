"""Each task's model: trained on a synthetic RAVDESS corpus, or on the small GRID experiment."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import soundfile
from prepare_ravdess import find_entries, write_corpus

from avsr.base.executor import Executor
from avsr.corpus.manifests import read_cuts
from avsr.media.video import read_frames
from avsr.media.video_writer import write_video
from avsr.recognition.recognizer import Recognizer
from avsr.tasks.enhancement import Enhancer
from avsr.tasks.intent import IntentDetector
from avsr.training.conditions import NoiseSweep, SweepConfig
from tests.tasks.helpers import (
    HAPPY,
    RAVDESS_CONF,
    SAD,
    run_avsr,
    train_speakers,
    write_ravdess_clip,
)


@pytest.fixture(scope="session")
def ravdess_exp(tmp_path_factory):
    """Manifests and features of six synthetic actors."""
    exp = tmp_path_factory.mktemp("ravdess")
    (corpus := exp / "the corpus").mkdir()
    for fields in product(range(1, 7), (HAPPY, SAD), (1, 2), (1, 2)):
        write_ravdess_clip(corpus, *fields)
    write_corpus(find_entries(corpus), exp / "data", Executor())
    configs, tracker = RAVDESS_CONF.glob("*/*.yaml"), exp / "data" / "tracker.yaml"
    run_avsr("extract", exp / "data", exp / "cuts", *configs, "--tracker", tracker)
    (exp / "sweep.yaml").write_text("{snrs: [10], babble: false}")
    return exp


@pytest.fixture(scope="session")
def speaker_model(ravdess_exp):
    return train_speakers(ravdess_exp, "text-independent")


@pytest.fixture(scope="session")
def emotion_arguments(ravdess_exp):
    """The options of `avsr train-emotions`, for two folds."""
    config = shutil.copytree(RAVDESS_CONF, ravdess_exp / "conf") / "emotions.yaml"
    config.write_text(config.read_text().replace("folds: 6", "folds: 2"))
    labels = ravdess_exp / "data" / "utt2emotion"
    return "--cuts", ravdess_exp / "cuts", "--labels", labels, "--config", config


@pytest.fixture(scope="session")
def emotion_model(ravdess_exp, emotion_arguments):
    run_avsr("train-emotions", ravdess_exp / "emotions", *emotion_arguments)
    return ravdess_exp / "emotions"


@pytest.fixture(scope="session")
def grid_model(grid_exp):
    return grid_exp / "tuned/multistream.multi"


@pytest.fixture(scope="session")
def dev_cuts(grid_exp):
    return read_cuts(grid_exp / "cuts/dev.jsonl.gz")[:10]


@pytest.fixture(scope="session")
def unseen_clips(shared, grid_model):
    """The speech time range and the input of six clips of a speaker who is not in training."""
    transcriber, clips = Recognizer.load(grid_model).create_transcriber(sync=False), []
    for alignment in sorted((shared / "data/grid/align/s2").iterdir())[:6]:
        times = np.loadtxt(alignment, usecols=(0, 1)) / 25_000  # the first and last rows are `sil`
        av_input = transcriber.load_input(shared / f"data/grid/video/s2/{alignment.stem}.mp4")
        clips.append(((times[0, 1], times[-1, 0]), replace(av_input, id=alignment.stem)))
    return clips


def fit_and_save(cls, grid_exp, grid_model, directory):
    cuts = read_cuts(grid_exp / "cuts/train.jsonl.gz")[::4]
    sweep = NoiseSweep(SweepConfig(snrs=(5, 0), noisy_copies=1))
    cls.fit(Recognizer.load(grid_model), cuts, sweep, Executor()).save(directory)
    return directory


@pytest.fixture(scope="session")
def intent_model(grid_exp, grid_model, tmp_path_factory):
    return fit_and_save(IntentDetector, grid_exp, grid_model, tmp_path_factory.mktemp("intent"))


@pytest.fixture(scope="session")
def enhancer_model(grid_exp, grid_model, tmp_path_factory):
    return fit_and_save(Enhancer, grid_exp, grid_model, tmp_path_factory.mktemp("enhancer"))


@pytest.fixture(scope="session")
def head_model(grid_exp, grid_model, tmp_path_factory):
    directory, manifest = tmp_path_factory.mktemp("head"), grid_exp / "cuts/train.jsonl.gz"
    run_avsr("animate", "fit", directory, grid_model, "--cuts", manifest, "--most-cuts", 16)
    return directory


@pytest.fixture(scope="session")
def edge_cases(dev_cuts, tmp_path_factory):
    """A directory of degenerate media files, derived from the first dev cut."""
    directory, samples = tmp_path_factory.mktemp("edge_cases"), dev_cuts[0].load_audio()
    images = [frame.rgb for frame in read_frames(dev_cuts[0].video)]
    write_video(directory / "no_audio.mp4", images, 25, samples[:0])
    write_video(directory / "quiet.mp4", images, 25, samples / 1000)
    write_video(directory / "static face.mp4", images[5:6] * 75, 25, samples)
    write_video(directory / "no_face.mp4", [np.zeros((48, 64, 3), np.uint8)] * 75, 25, samples)
    soundfile.write(directory / "audio $é.wav", samples, 16000)
    soundfile.write(directory / "short.wav", samples[16000:16020], 16000)
    (directory / "corrupt.mp4").write_text("not a video")
    return directory
