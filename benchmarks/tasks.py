"""Accuracy and speed of intent detection, keyword search, enhancement and the talking head.

Run from the checkout: python -m benchmarks.tasks EXP WORK --noise-dir DIR [TASK...]

EXP is a finished GRID experiment, which is only read. The task models are cached in WORK. DIR
contains a recording named cafe. Enhancement needs pystoi.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import click
import numpy as np

from avsr.base.arrays import Bools, Floats
from avsr.base.cache import get_file_signatures, run_cached
from avsr.base.errors import UserError, reported_errors
from avsr.base.executor import Executor
from avsr.base.storage import Storable
from avsr.cli import options
from avsr.cli.options import get_default_partition
from avsr.corpus.manifests import get_manifest_path, read_cuts
from avsr.corpus.utterance import Utterance
from avsr.experiments.table_formats import Table, format_markdown
from avsr.features.av_input import AudioVisualInput
from avsr.features.mfcc import ENERGY_EPSILON, Mfcc
from avsr.features.noise_suppression import WienerMfcc
from avsr.features.shape import Geometry
from avsr.features.visual_features import extract_visual_features
from avsr.media.audio import SAMPLE_RATE, Samples
from avsr.media.noise import CLEAN, BabbleNoise, BabbleSource, NoiseCondition
from avsr.recognition.recognizer import Recognizer
from avsr.recognition.transcription import Transcript
from avsr.tasks.enhancement.enhancer import Enhancer, apply_spectral_gains
from avsr.tasks.intent.detector import IntentDetector, compute_time_mask
from avsr.tasks.keyword_search.index import Hit, KeywordIndex, LatticeArcs
from avsr.tasks.talking_head.animation import animate_speech
from avsr.tasks.talking_head.model import TalkingHead, fit_talking_head, sample_speaker_cuts
from avsr.training.conditions import NoiseSweep, read_sweep

T = TypeVar("T", bound=Storable)
Results = dict[str, dict[str, list[float]]]  # row -> column -> values to average
TIMED_FILE_COUNT = 8
DEV_SPEAKERS = ("s2", "s30")  # of the unseen split
LIP_OPENING = Geometry(contours=("inner",), measures=("height",))
SAME_SPEAKER, OTHER_SPEAKER = "same speaker", "other speaker"  # interfering speech conditions


@dataclass(frozen=True)
class BenchmarkContext:
    experiment_directory: Path
    work_directory: Path
    sweep: NoiseSweep
    split: str
    cut_stride: int
    executor: Executor

    @cached_property
    def recognizer(self) -> Recognizer:
        return Recognizer.load(self.experiment_directory / "final")

    @cached_property
    def cuts(self) -> list[Utterance]:
        return self.read_split(self.split)[:: self.cut_stride]

    @cached_property
    def unseen_cuts(self) -> list[Utterance]:
        is_dev = self.split == "dev"
        return [c for c in self.read_split("unseen") if (c.speaker in DEV_SPEAKERS) == is_dev]

    def read_split(self, split: str) -> list[Utterance]:
        return read_cuts(get_manifest_path(self.experiment_directory / "cuts", split))

    def fit_cached(self, cls: type[T], fit: Callable[[list[Utterance]], T]) -> T:
        """Return `fit(training cuts)`, cached in the work directory."""
        directory = self.work_directory / cls.type_tag
        manifest = get_manifest_path(self.experiment_directory / "cuts", "train")
        inputs = self.recognizer, self.sweep.cache_key, get_file_signatures([manifest])
        run_cached(directory, inputs, lambda: fit(read_cuts(manifest)).save(directory))
        return cls.load(directory)

    def make_condition(self, name: str) -> NoiseCondition:
        """Return the noise `name` at 0 dB. Interfering speech is other sentences, without gaps."""
        if name == "clean":
            return CLEAN
        if name not in (SAME_SPEAKER, OTHER_SPEAKER):
            partition = get_default_partition(self.split)
            return self.sweep.parse_condition(f"{name}_0", self.cuts, partition)
        cuts = self.read_split(self.split) if name == SAME_SPEAKER else self.unseen_cuts
        sources = [BabbleSource(c.id, c.audio, c.start, c.end) for c in cuts if c.audio]
        return NoiseCondition(BabbleNoise(tuple(sources), talkers=1), 0.0)

    def iter_noisy_inputs(
        self, noise: str, cuts: Sequence[Utterance]
    ) -> Iterator[tuple[Utterance, AudioVisualInput]]:
        condition, partition = self.make_condition(noise), get_default_partition(self.split)
        for cut in cuts:
            yield cut, AudioVisualInput.from_utterance(cut).add_noise(condition, partition)

    def print_speed(self, process_file: Callable[[Path], object]) -> None:
        """Time `process_file` from video file to result, after one warm-up call."""
        warmup_cut, *cuts = self.cuts[: 1 + TIMED_FILE_COUNT]
        process_file(_get_video_path(warmup_cut))
        start_time = time.process_time()
        for cut in cuts:
            process_file(_get_video_path(cut))
        speed = sum(cut.duration for cut in cuts) / (time.process_time() - start_time)
        click.echo(f"{speed:.0f} times real time\n")


def benchmark_intent(context: BenchmarkContext) -> None:
    fit = partial(
        IntentDetector.fit, context.recognizer, sweep=context.sweep, executor=context.executor
    )
    detector, results = context.fit_cached(IntentDetector, fit), _create_results()
    unseen_cuts = context.unseen_cuts[:: 3 * context.cut_stride]
    pose_masks = {cut.id: _compute_pose_mask(detector, cut) for cut in context.cuts + unseen_cuts}
    speech_ranges = [cut.speech_range or (0, 0) for cut in context.read_split("train")]
    baseline = {"median speech times": [tuple(np.median(speech_ranges, axis=0))]}
    columns = [(n, n, context.cuts) for n in ("clean", SAME_SPEAKER, OTHER_SPEAKER, "cafe")]
    columns += [(f"unseen speakers, {n}", n, unseen_cuts) for n in ("clean", SAME_SPEAKER)]
    for column, noise, cuts in columns:
        for cut, av_input in context.iter_noisy_inputs(noise, cuts):
            video = replace(av_input, samples=av_input.samples[:0])
            audio = replace(av_input, series={})
            segments = {
                "both": detector.detect_segments(av_input, pose_masks[cut.id]),
                "both, ignoring pose": detector.detect_segments(av_input, av_input.video_mask > 0),
                "video": detector.detect_segments(video, pose_masks[cut.id]),
                "audio": detector.detect_segments(audio, audio.audio_mask > 0),
            }
            detections = {name: [(s.start, s.end) for s in row] for name, row in segments.items()}
            labels = compute_time_mask(cut.word_times or (), av_input.frame_times)
            for name, time_ranges in (detections | baseline).items():
                errors = compute_time_mask(time_ranges, av_input.frame_times) != labels
                results[name][column].append(100 * errors.mean())
    _print_results("Frame error rate, %", results, decimals=1)
    context.print_speed(detector.detect_in_file)


def _compute_pose_mask(detector: IntentDetector, cut: Utterance) -> Bools:
    """Return all False for a video that the detector rejects, so its speech counts as missed."""
    frame_count = AudioVisualInput.from_utterance(cut).frame_count
    try:
        return np.resize(detector.load_input(_get_video_path(cut))[1], frame_count)
    except UserError as error:
        click.echo(error)
        return np.zeros(frame_count, bool)


def benchmark_search(context: BenchmarkContext) -> None:
    transcriber = context.recognizer.create_transcriber(lattices=True)
    lexicon, results = context.recognizer.graph_compiler.lexicon, _create_results()
    references = {length: _find_reference_hits(context.cuts, length) for length in (1, 3)}
    for noise in ("white", "cafe", SAME_SPEAKER):
        arcs: dict[str, dict[str, LatticeArcs]] = defaultdict(dict)
        for cut, av_input in context.iter_noisy_inputs(noise, context.cuts):
            transcript = transcriber.transcribe_input(av_input) or Transcript(())
            arcs["lattices"][cut.id] = LatticeArcs.from_transcript(transcript, lexicon.word_ids)
            arcs["one-best"][cut.id] = LatticeArcs.from_words(transcript.words, lexicon.word_ids)
        for name, lattices in arcs.items():
            index = KeywordIndex.from_lattices(lexicon.words, lattices)
            for length, phrases in references.items():
                results[f"{length} word(s), {name}"][noise] = [
                    compute_average_precision(index.search(phrase), reference_hits)
                    for phrase, reference_hits in phrases.items()
                ]
    _print_results("Mean average precision", results, decimals=3)
    context.print_speed(
        lambda path: LatticeArcs.from_transcript(transcriber(path), lexicon.word_ids)
    )


def compute_average_precision(hits: Sequence[Hit], references: Sequence[Hit]) -> float:
    """Score ranked `hits`. A reference matches at most one hit, and tied hits share a rank."""
    unmatched, is_correct = list(references), []
    for hit in hits:
        matches = [r for r in unmatched if _has_midpoint(r, hit) or _has_midpoint(hit, r)]
        is_correct.append(bool(matches))
        if matches:
            unmatched.remove(matches[0])
    sort_keys = [-hit.confidence for hit in hits]
    ranks = np.searchsorted(sort_keys, sort_keys, side="right")
    precisions = np.cumsum(is_correct)[ranks - 1] / ranks
    return float(precisions @ np.array(is_correct) / len(references))


def _has_midpoint(outer: Hit, inner: Hit) -> bool:
    """Return whether `outer` contains the midpoint of `inner`."""
    return outer.file == inner.file and outer.start <= (inner.start + inner.end) / 2 <= outer.end


def _find_reference_hits(cuts: Sequence[Utterance], word_count: int) -> dict[str, list[Hit]]:
    """Map each phrase of `word_count` words in `cuts` to its occurrences."""
    references = defaultdict(list)
    for cut in cuts:
        times = cut.word_times or ()
        for first in range(len(times) - word_count + 1):
            hit = Hit(cut.id, times[first][0], times[first + word_count - 1][1], 1.0)
            references[" ".join(cut.words[first : first + word_count])].append(hit)
    return references


def benchmark_enhancement(context: BenchmarkContext) -> None:
    from pystoi import stoi

    fit = partial(Enhancer.fit, context.recognizer, sweep=context.sweep, executor=context.executor)
    enhancer, results = context.fit_cached(Enhancer, fit), _create_results()
    columns = [(n, n, context.cuts) for n in (SAME_SPEAKER, OTHER_SPEAKER, "cafe", "clean")]
    unseen_cuts = context.unseen_cuts[:: 3 * context.cut_stride]
    for column, noise, cuts in [*columns, ("unseen speakers, cafe", "cafe", unseen_cuts)]:
        for cut, av_input in context.iter_noisy_inputs(noise, cuts):
            waveforms = {
                "input": av_input.samples,
                "Wiener filter": _apply_wiener_filter(av_input.samples),
                "without video": enhancer.enhance(replace(av_input, series={})),
                "with video": enhancer.enhance(av_input),
            }
            clean = cut.load_audio()
            for name, samples in waveforms.items():
                results[name][column].append(stoi(clean, samples, SAMPLE_RATE))
            *baselines, with_video = (results[name][column][-1] for name in waveforms)
            results["fraction where video is best"][column].append(with_video > max(baselines))
    _print_results("STOI", results, decimals=3)
    context.print_speed(enhancer.enhance_file)


def _apply_wiener_filter(samples: Samples) -> Samples:
    """Apply the filter of the `wiener-mfcc` extractor to the waveform."""
    noisy_powers = Mfcc().compute_spectra(samples) + ENERGY_EPSILON
    power_gains = WienerMfcc().compute_spectra(samples) / noisy_powers
    return apply_spectral_gains(samples, np.sqrt(power_gains))


def benchmark_talking_head(context: BenchmarkContext) -> None:
    """Correlate the lip openings that the tracker measures in real and rendered videos."""
    recognizer, results = context.recognizer, _create_results()
    head = context.fit_cached(
        TalkingHead,
        lambda cuts: fit_talking_head(recognizer, sample_speaker_cuts(cuts), context.executor),
    )
    output_path = context.work_directory / "head.mp4"
    previous: Floats = np.zeros(0)
    for cut in context.cuts:
        if not (real := _track_lips(recognizer, cut, _get_video_path(cut))).video_mask.any():
            click.echo(f"Skipping {cut.id}: no face was detected.")
            continue
        animate_speech(head, _get_video_path(cut), output_path)
        reference, rendered = (
            av_input.get_visual_features(LIP_OPENING.key)[:, 0]
            for av_input in (real, _track_lips(recognizer, cut, output_path))
        )
        has_face = real.video_mask == 1
        is_speech = compute_time_mask(cut.word_times or (), real.frame_times)
        for column, mask in ("whole clip", has_face), ("during words", has_face & is_speech):
            for row, openings in ("same sentence", rendered), ("previous sentence", previous):
                if len(openings) == len(reference):
                    correlation = _compute_correlation(reference[mask], openings[mask])
                    results[row][column].append(correlation)
        previous = rendered
    _print_results("Mean correlation of lip openings", results, decimals=3)
    context.print_speed(lambda path: animate_speech(head, path, output_path))


def _track_lips(recognizer: Recognizer, cut: Utterance, video: Path) -> AudioVisualInput:
    series = extract_visual_features(recognizer.tracker.track_file(video), [LIP_OPENING])
    return AudioVisualInput(cut.duration, np.zeros(0, np.float32), series)


def _compute_correlation(x: Floats, y: Floats) -> float:
    return float(np.nan_to_num(np.corrcoef(x, y)[0, 1])) if len(x) > 1 else 0.0


def _get_video_path(cut: Utterance) -> Path:
    assert cut.video is not None
    return cut.video


def _create_results() -> Results:
    return defaultdict(lambda: defaultdict(list))


def _print_results(title: str, results: Results, decimals: int) -> None:
    columns = list(next(iter(results.values())))
    rows = [
        [name, *(f"{np.mean(row[column]):.{decimals}f}" for column in columns)]
        for name, row in results.items()
    ]
    click.echo(format_markdown(Table.from_rows(title, title, "", ["system", *columns], rows)))


BENCHMARKS = {
    "intent": benchmark_intent,
    "search": benchmark_search,
    "enhancement": benchmark_enhancement,
    "head": benchmark_talking_head,
}


@click.command(help=__doc__)
@click.argument("exp", type=options.INPUT_DIRECTORY)
@click.argument("work", type=options.OUTPUT_DIRECTORY)
@click.argument("tasks", type=click.Choice(list(BENCHMARKS)), nargs=-1)
@click.option("--noise-dir", type=options.INPUT_DIRECTORY, required=True)
@click.option("--split", type=click.Choice(["dev", "test"]), default="test")
@click.option("--every", type=click.IntRange(1), default=1, help="Use every Nth cut of the split.")
def main(
    exp: Path, work: Path, tasks: tuple[str, ...], noise_dir: Path, split: str, every: int
) -> None:
    with reported_errors(), Executor() as executor:
        context = BenchmarkContext(exp, work, read_sweep(None, noise_dir), split, every, executor)
        for name in tasks or BENCHMARKS:
            BENCHMARKS[name](context)


if __name__ == "__main__":
    main()
