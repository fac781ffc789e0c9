"""Measure EXP/final on unreliable video, on clips without speech, and on other speech.

    python -m benchmarks.rejection EXP NOISE_DIR OTHER_SPEECH_DIR...

EXP is a finished GRID experiment with an `unseen` split. Everything goes through the transcriber,
so a rejected sentence counts as deletions. `Audio` and `Video` are the same model on one stream,
without VTLN, mirroring or rejection. New speakers are all but s2 and s30.
"""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

from avsr import Recognizer
from avsr.base import Executor
from avsr.corpus import Utterance, read_cuts
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features import AudioVisualInput, extract_visual_features
from avsr.media import (
    AUDIO_SUFFIXES,
    SAMPLE_RATE,
    VIDEO_SUFFIXES,
    Frame,
    find_files,
    read_frames,
    read_samples,
)
from avsr.media.degrade import parse_degradation
from avsr.scoring import compute_paired_p_value, count_word_errors
from avsr.training import read_sweep

TUNING_SPEAKERS = ("s2", "s30")
CLIP_SECONDS, FRAME_RATE = 3, 25
MAX_FILES = 100  # of each directory of other speech, evenly spaced
Example = tuple[AudioVisualInput, Sequence[str]]


@dataclass(frozen=True)
class Evaluator:
    recognizer: Recognizer

    def transcribe(self, av_input: AudioVisualInput) -> list[str]:
        transcript = self.recognizer.create_transcriber().transcribe_input(av_input)
        return [word.word for word in transcript.words] if transcript else []

    def decode(self, av_input: AudioVisualInput) -> Sequence[str]:
        hypothesis = self.recognizer.decode(self.recognizer.compute_scores(av_input), NumbaEngine())
        return hypothesis.words if hypothesis else ()

    def track(self, cut: Utterance, frames: Iterable[Frame]) -> AudioVisualInput:
        mouths = self.recognizer.tracker.track(frames)
        series = extract_visual_features(mouths, self.recognizer.visual_extractors)
        return replace(AudioVisualInput.from_utterance(cut), series=series)

    def print_wers(self, name: str, examples: Iterable[Example]) -> None:
        rows = []
        for av_input, words in examples:
            audio = self.decode(replace(av_input, series={}))
            video = self.decode(replace(av_input, samples=av_input.samples[:0]))
            final = self.transcribe(av_input)
            errors = [
                count_word_errors(words, h) for h in (audio, video, final, self.decode(av_input))
            ]
            rows.append([len(words), *errors, not final])
        counts, *errors_by_system, unverified, rejected = np.array(rows).T
        best_stream = min(errors_by_system[:2], key=np.sum)
        is_half_right = 2 * unverified <= counts
        wers = " | ".join(f"{100 * e.sum() / counts.sum():.1f}" for e in errors_by_system)
        p_value = compute_paired_p_value(errors_by_system[2].tolist(), best_stream.tolist())
        lost = f"{rejected[is_half_right].sum()} of {is_half_right.sum()}"
        click.echo(f"| {name} | {wers} | {p_value:.2f} | {lost} |")

    def print_rejections(self, name: str, av_inputs: Iterable[AudioVisualInput]) -> None:
        is_rejected = [not self.transcribe(av_input) for av_input in av_inputs]
        click.echo(f"| {name} | {sum(is_rejected)} of {len(is_rejected)} |")


def read_cut_frames(cut: Utterance) -> Iterator[Frame]:
    assert cut.video
    return read_frames(cut.video)


def cut_to_other_face(cut: Utterance, other: Utterance) -> Iterator[Frame]:
    yield from (frame for frame in read_cut_frames(cut) if frame.time < CLIP_SECONDS / 2)
    yield from (frame for frame in read_cut_frames(other) if frame.time >= CLIP_SECONDS / 2)


def mirror_frames(cut: Utterance) -> Iterator[Frame]:
    return (f.map_pixels(lambda image: image[:, ::-1].copy()) for f in read_cut_frames(cut))


def freeze_frames(cut: Utterance) -> Iterator[Frame]:
    first = next(read_cut_frames(cut))
    return (first.with_time(index / FRAME_RATE) for index in range(CLIP_SECONDS * FRAME_RATE))


def join_sentences(cuts: Sequence[Utterance]) -> Example:
    """Concatenate the speech of `cuts`, with about 0.1 s of silence on each side of each."""
    parts = []
    for cut in cuts:
        times = np.add(cut.speech_range or (), (-0.1, 0.1)).clip(0, cut.duration - 0.08)
        parts.append(
            AudioVisualInput.from_utterance(cut).slice(*np.round(times * FRAME_RATE) / FRAME_RATE)
        )
    series = {
        key: replace(
            first,
            start=0.0,
            values=np.concatenate(
                [p.series[key].values[: round(p.duration * FRAME_RATE)] for p in parts]
            ),
        )
        for key, first in parts[0].series.items()
    }
    samples = np.concatenate([part.samples for part in parts])
    words = [word for cut in cuts for word in cut.words]
    return AudioVisualInput(len(samples) / SAMPLE_RATE, samples, series), words


def make_clip(samples: np.ndarray) -> AudioVisualInput:
    return AudioVisualInput(
        CLIP_SECONDS, np.resize(samples, CLIP_SECONDS * SAMPLE_RATE).astype(np.float32)
    )


def print_wer_table(evaluator: Evaluator, exp: Path, noise_dir: Path) -> None:
    test = read_cuts(exp / "cuts/test.jsonl.gz")
    unseen = [
        c for c in read_cuts(exp / "cuts/unseen.jsonl.gz") if c.speaker not in TUNING_SPEAKERS
    ]
    sweep, pixel_noise = read_sweep(None, noise_dir), parse_degradation("pixel_noise_30")
    other_faces = itertools.cycle(unseen)
    loaders: dict[str, tuple[Sequence[Utterance], Callable[[Utterance], AudioVisualInput]]] = {
        "New speakers": (unseen, AudioVisualInput.from_utterance),
        "Cut to another face": (
            test,
            lambda c: evaluator.track(c, cut_to_other_face(c, next(other_faces))),
        ),
        "Pixel noise of 30": (
            test,
            lambda c: evaluator.track(c, pixel_noise.apply(read_cut_frames(c), c.id)),
        ),
    }
    click.echo("| Input | Audio | Video | Final | p | Half-right rejected |\n|---|" + "---:|" * 5)
    for name, (cuts, load) in loaders.items():
        examples = [(load(cut), cut.words) for cut in cuts]
        for condition_name in ("clean", "white_0", "cafe_0"):
            condition = sweep.parse_condition(condition_name, cuts, "test")
            noisy = ((x.add_noise(condition, "test"), words) for x, words in examples)
            evaluator.print_wers(f"{name}, {condition_name}", noisy)
    mirrored = ((evaluator.track(cut, mirror_frames(cut)), cut.words) for cut in test)
    unchanged = ((AudioVisualInput.from_utterance(cut), cut.words) for cut in test)
    for name, videos in ("Video alone", unchanged), ("Video alone, mirrored", mirrored):
        evaluator.print_wers(name, ((replace(x, samples=x.samples[:0]), w) for x, w in videos))
    evaluator.print_wers(
        "Two sentences", map(join_sentences, zip(test[::2], test[1::2], strict=False))
    )


def print_rejection_table(
    evaluator: Evaluator, exp: Path, noise_dir: Path, others: Sequence[Path]
) -> None:
    test, rng = read_cuts(exp / "cuts/test.jsonl.gz")[::5], np.random.default_rng(0)
    length = CLIP_SECONDS * SAMPLE_RATE
    click.echo("\n| Input | No words |\n|---|---:|")
    for path in find_files(noise_dir, AUDIO_SUFFIXES):
        samples = read_samples(path)
        starts = np.linspace(len(samples) // 2, len(samples) - length, 25, dtype=int)
        evaluator.print_rejections(path.stem, (make_clip(samples[start:]) for start in starts))
    phases = 2 * np.pi * np.arange(length) / SAMPLE_RATE
    tones = (make_clip(0.1 * np.sin(hertz * phases)) for hertz in np.geomspace(60, 6000, 25))
    evaluator.print_rejections("Tones", tones)
    pauses = (cut.load_audio()[: SAMPLE_RATE // 4] for cut in test)
    evaluator.print_rejections("Room tone", (make_clip(np.append(p, p[::-1])) for p in pauses))
    hiss = (make_clip(rng.normal(0, 0.005, length)).samples for _ in itertools.count())
    stills = (replace(evaluator.track(c, freeze_frames(c)), samples=next(hiss)) for c in test)
    evaluator.print_rejections("A still face with hiss", stills)
    transcriber = evaluator.recognizer.create_transcriber()
    for directory in others:
        paths = find_files(directory, AUDIO_SUFFIXES | VIDEO_SUFFIXES)
        paths = paths[:: -(-len(paths) // MAX_FILES)]
        evaluator.print_rejections(directory.name, map(transcriber.load_input, paths))


@click.command(help=__doc__)
@click.argument("exp", type=Path)
@click.argument("noise_dir", type=Path)
@click.argument("others", type=Path, nargs=-1)
def main(exp: Path, noise_dir: Path, others: tuple[Path, ...]) -> None:
    evaluator = Evaluator(Recognizer.load(exp / "final"))
    logging.disable(logging.WARNING)
    with Executor():
        print_wer_table(evaluator, exp, noise_dir)
        print_rejection_table(evaluator, exp, noise_dir, others)


if __name__ == "__main__":
    main()
