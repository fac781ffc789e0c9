"""The `avsr` command. Each subcommand is a module that is imported only when it runs."""

import importlib
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from avsr import __version__
from avsr.base import reported_errors
from avsr.base.gc_tuning import tune_gc

COMMANDS = {
    "Main commands": {
        "transcribe": "Recognize the words in video or audio files.",
        "adapt": "Adapt a model to a new speaker, with optional transcripts.",
        "track": "Track the lips in videos or photos.",
        "sync": "Estimate the audio-video offset and detect the active speaker.",
        "align": "Force-align a transcript with a recording.",
        "score": "Compare hypotheses with references.",
        "info": "Print the streams, sizes and parameters of a model.",
        "init": "Write a recipe into a new directory.",
        "doctor": "Check the installation.",
    },
    "Recipe steps": {
        "validate": "Check a corpus's manifests.",
        "lang": "Compile units, lexicon and grammar.",
        "vocabulary": "Replace a trained model's vocabulary or grammar.",
        "extract": "Track the lips and store visual features.",
        "attach": "Add an external model's arrays to the cuts.",
        "train": "Train a one-stream recognizer.",
        "combine": "Fuse one-stream recognizers.",
        "tune": "Tune stream weights, LM scale and word penalty on dev.",
        "decode": "Decode a split in each noise condition.",
        "choose": "Select the final system on dev.",
        "inspect": "Record one cut's alignments and weights for the report.",
        "report": "Write the tables and the report.",
        "compare": "Train and score several feature sets, into tables.",
        "graph": "Export a decoding graph for OpenFst and k2, or draw it.",
        "export": "Write a manifest as a Kaldi data directory.",
    },
    "Other tasks": {
        "enrol": "Enroll a speaker in a speaker model.",
        "identify": "Identify which enrolled speaker is in a recording.",
        "verify": "Accept or reject a speaker's claimed identity.",
        "recognise-emotion": "Classify emotion from audio and video.",
        "train-speakers": "Train, tune and test a speaker model.",
        "train-emotions": "Train an emotion model, and test it on unseen speakers.",
        "intent": "Detect speech from a person who faces the camera.",
        "index": "Index the word lattices of recordings.",
        "search": "Search an index for a word or phrase.",
        "enhance": "Enhance noisy speech using the video.",
        "animate": "Animate a talking head from a recording or a text.",
    },
}


@contextmanager
def _terminate_on_interrupt() -> Iterator[None]:
    """Let Ctrl-C end the process: an extension module turns KeyboardInterrupt into ImportError."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if (
        is_default := is_main_thread
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    ):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if is_default:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        with _terminate_on_interrupt():
            from avsr.cli.path_types import guard_command  # not needed by `avsr --help`

            module = importlib.import_module(f"avsr.cli.{cmd_name.replace('-', '_')}")
        return guard_command(module.command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def invoke(self, ctx: click.Context) -> Any:
        tune_gc()
        with reported_errors():
            return super().invoke(ctx)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Audio-visual speech recognition."""
