"""Time of the commands that take files, on one core, for several input types.

    python -m benchmarks.commands EXP WORK

EXP is a finished GRID experiment, and WORK a new directory. Times include process start-up, and
are measured after a warm-up run that compiles the kernels.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import cv2
import numpy as np
import soundfile
from scipy.signal import resample_poly

from avsr.base.arrays import Pixels
from avsr.base.executor import Executor
from avsr.corpus.manifests import get_manifest_path, read_cuts
from avsr.corpus.utterance import Utterance
from avsr.media.audio import SAMPLE_RATE
from avsr.media.video_writer import write_video
from avsr.recognition.recognizer import Recognizer
from avsr.scoring.edit_distance import compute_error_rate, count_word_errors
from benchmarks.synchrony import FRAME_RATE, iter_clip_images, pad_clip_samples, write_repeated
from benchmarks.timing import pin_to_one_core, time_avsr

SHORT_CLIP_COUNT, MINUTE_CLIP_COUNT = 4, 20


def resize_and_pad(images: Iterator[Pixels], width: int, height: int) -> Iterator[Pixels]:
    """Scale `images` to `height`, and pad them to `width` by repeating the edge pixels."""
    for image in images:
        scaled_width = 2 * (image.shape[1] * height // image.shape[0] // 2)
        margin = (width - scaled_width) // 2
        resized = cv2.resize(image, (scaled_width, height), interpolation=cv2.INTER_CUBIC)
        yield np.pad(resized, ((0, 0), (margin, margin), (0, 0)), "edge")


def list_videos(cuts: Sequence[Utterance]) -> list[Path]:
    return [cut.video for cut in cuts if cut.video]


def iter_inputs(
    cuts: Sequence[Utterance], work: Path
) -> Iterator[tuple[str, list[Path], list[str]]]:
    """Yield the name, files and reference words of each type of input."""

    def list_words(clips: Sequence[Utterance]) -> list[str]:
        return [word for cut in clips for word in cut.words]

    short_cuts, minute_cuts = cuts[:SHORT_CLIP_COUNT], cuts[:MINUTE_CLIP_COUNT]
    audio = np.concatenate([pad_clip_samples(cut.load_audio()) for cut in minute_cuts])
    short_audio = audio[: len(audio) * SHORT_CLIP_COUNT // MINUTE_CLIP_COUNT]
    yield "One clip, 3 s", list_videos(cuts[:1]), list_words(cuts[:1])
    yield f"{len(cuts)} clips", list_videos(cuts), list_words(cuts)
    for width, height in (720, 576), (1920, 1080):
        path = work / f"{height}.mp4"
        write_video(
            path,
            resize_and_pad(iter_clip_images(short_cuts), width, height),
            FRAME_RATE,
            short_audio,
        )
        yield f"{width}x{height}, 12 s", [path], list_words(short_cuts)
    for rate in 8000, 48000:
        path = work / f"{rate}.wav"
        soundfile.write(path, resample_poly(short_audio, rate, SAMPLE_RATE), rate, "FLOAT")
        yield f"Audio only, {rate // 1000} kHz, 12 s", [path], list_words(short_cuts)
    write_repeated(work / "long.mkv", iter_clip_images(minute_cuts), audio, 10)
    yield "One video of ten minutes", [work / "long.mkv"], 10 * list_words(minute_cuts)


def time_transcription(model: Path, cuts: Sequence[Utterance], work: Path) -> None:
    recognizer = Recognizer.load(model)
    click.echo("| Input | Command, s | Python, s | WER |\n|---|---:|---:|---:|")
    with Executor():
        recognizer.transcribe(list_videos(cuts)[0])
        for name, files, reference in iter_inputs(cuts, work):
            command, start = time_avsr("transcribe", model, *files), time.perf_counter()
            words = [word.word for file in files for word in recognizer.transcribe(file).words]
            click.echo(
                f"| {name} | {command.seconds:.1f} "
                f"| {time.perf_counter() - start:.2f} "
                f"| {compute_error_rate(count_word_errors(reference, words), len(reference)):.1f} |"
            )


def time_file_commands(exp: Path, cuts: Sequence[Utterance], work: Path) -> None:
    model, text = exp / "final", work / "text"
    text.write_text(
        "".join(f"{cut.video.stem} {' '.join(cut.words)}\n" for cut in cuts if cut.video)
    )
    commands: dict[str, tuple[object, ...]] = {
        "track": (),
        "sync": (model,),
        "align": (model, "--text", text),
        "transcribe --confidence": (model, "--format", "ctm"),
        "adapt": (model, "--out", work / "adapted"),
        "index": (work / "index", model),
        "intent find": (work / "intent",),
        "enhance apply": (work / "enhance", "--out-dir", work / "out"),
        "animate speech": (work / "animate", "--out-dir", work / "out"),
    }
    train, test = (get_manifest_path(exp / "cuts", split) for split in ("train", "test"))
    corpus_commands: dict[str, tuple[object, ...]] = {
        "--help": (),
        "doctor": (),
        "init": (work / "recipe", "--recipe", "grid"),
        "score": (text, text),
        "validate": (exp / "data",),
        "graph": (model, "--out-dir", work / "graph"),
        "export": (test, work / "kaldi"),
        **{
            f"{task} fit": (work / task, model, "--cuts", train)
            for task in ("intent", "enhance", "animate")
        },
    }
    rows = {
        name: f"| {time_avsr(*name.split(), *arguments).seconds:.2f}"
        for name, arguments in corpus_commands.items()
    }
    for name, arguments in commands.items():
        _, single, batch = (
            time_avsr(*name.split(), *arguments, *list_videos(cuts[:n])) for n in (1, 1, None)
        )
        rows[name] = f"{single.seconds:.2f} | {batch.seconds:.2f}"
    rows["search"] = f"| {time_avsr('search', work / 'index', 'blue').seconds:.2f}"
    click.echo("\n| Command | One clip, s | Whole job, s |\n|---|---:|---:|")
    for name, cells in rows.items():
        click.echo(f"| `{name}` | {cells} |")


@click.command(help=__doc__)
@click.argument("exp", type=Path)
@click.argument("work", type=Path)
def main(exp: Path, work: Path) -> None:
    pin_to_one_core()
    work.mkdir()
    cuts = read_cuts(get_manifest_path(exp / "cuts", "test"))
    time_transcription(exp / "final", cuts, work)
    time_file_commands(exp, cuts, work)


if __name__ == "__main__":
    main()
