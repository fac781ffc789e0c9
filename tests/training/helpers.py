"""Training and decoding shortcuts for the tests of this package."""

from click.testing import CliRunner

from avsr.base.executor import Executor
from avsr.cli import main
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features.av_input import AudioVisualInput
from avsr.graph.lang import LangConfig
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.noise import CLEAN
from avsr.recognition.recognizer import SystemInfo
from avsr.training import Trainer

NUMBA = NumbaEngine()


def make_trainer(cuts, directory, engine=NUMBA, executor=None, conditions=(CLEAN,), **options):
    examples = [(cut, conditions) for cut in cuts]
    return Trainer(examples, directory / "model", engine, executor or Executor(), **options)


def train_recognizer(cuts, directory, config, start=None, **options):
    start = start or LangConfig().build_lang([cut.words for cut in cuts])
    trainer = make_trainer(cuts, directory, **options)
    return trainer.train(SystemInfo("audio"), config, start, DEFAULT_TRACKER)


def count_errors(recognizer, cuts, load_input=AudioVisualInput.from_utterance):
    """Return the number of `cuts` that are misrecognized."""
    return sum(
        recognizer.decode(recognizer.compute_scores(load_input(cut)), NUMBA).words != cut.words
        for cut in cuts
    )


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
