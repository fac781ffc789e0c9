"""Synchrony and segmentation benchmarks: python -m benchmarks.synchrony --help

MODEL is a GRID recipe's EXP/final, and CUTS one of its EXP/cuts/*.jsonl.gz.
"""

import itertools
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import click
import numpy as np

from avsr.base.arrays import Floats, Pixels
from avsr.base.errors import reported_errors
from avsr.base.executor import split_into_chunks
from avsr.cli import options
from avsr.corpus.manifests import read_cuts
from avsr.corpus.utterance import Utterance
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features.av_input import AudioVisualInput, TimeSeries
from avsr.features.extraction import get_split_name
from avsr.media.audio import SAMPLE_RATE
from avsr.media.noise import CLEAN, Noise, NoiseCondition, NoiseFile, WhiteNoise
from avsr.media.video import read_frames
from avsr.recognition.recognizer import Recognizer
from avsr.recognition.sync_report import SyncReport
from avsr.scoring.edit_distance import count_word_errors
from benchmarks.timing import time_avsr

CLIP_SECONDS, FRAME_RATE = 3, 25
CLIP_FRAMES, CLIP_SAMPLES = CLIP_SECONDS * FRAME_RATE, CLIP_SECONDS * SAMPLE_RATE
CLIPS_PER_GROUP = 4
TOLERANCE = 0.0401  # seconds: one video frame
SHIFTS = np.arange(-10, 11) / FRAME_RATE
SHIFTS_PER_CLIP = 4

model_argument = click.argument("model", type=options.INPUT_DIRECTORY)
cuts_argument = click.argument("cuts", type=options.INPUT_FILE)
noise_option = click.option(
    "--noise", type=options.INPUT_FILE, help="A noise file to test in addition to white noise."
)
skip_option = click.option("--skip", multiple=True, metavar="SPEAKER")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("offsets")
@model_argument
@cuts_argument
@noise_option
@skip_option
def benchmark_offsets(model: Path, cuts: Path, noise: Path | None, skip: tuple[str, ...]) -> None:
    """Measure how often a shift <= 400 ms is estimated within 40 ms, and is corrected."""
    recognizer, engine, rng = Recognizer.load(model), NumbaEngine(), np.random.default_rng(0)
    sync_model = recognizer.sync_model
    assert sync_model is not None

    def measure_accuracy(av_inputs: Sequence[AudioVisualInput], shifts: Floats) -> str:
        errors = [
            sync_model.estimate_offset(av_input.delay_video(-shift)).offset - shift
            for av_input in av_inputs
            for shift in rng.choice(shifts, SHIFTS_PER_CLIP)
        ]
        return f"{np.mean(np.abs(errors) < TOLERANCE):.1%}"

    def measure_correction_rate(av_inputs: Sequence[AudioVisualInput], shift: float) -> str:
        shifted = (av_input.delay_video(-shift) for av_input in av_inputs)
        estimator = recognizer.create_offset_estimator(engine)
        delays = np.array([estimator.estimate_video_delay(av_input) for av_input in shifted])
        return f"{np.mean(np.abs(delays - shift) < 0.07 if shift else delays != 0):.1%}"

    _print_row(
        "condition", "12 s", "sentence", "any shift", "0 ms moved", "+120 fixed", "-120 fixed"
    )
    for condition in _make_conditions(noise):
        clips = _load_inputs(cuts, condition, skip)
        recordings = [_concatenate_clips(group) for group in _group_by_speaker(clips)]
        rates = [measure_accuracy(recordings, SHIFTS), measure_accuracy(clips, SHIFTS)]
        rates.append(measure_accuracy(clips, np.arange(-400, 401) / 1000))
        _print_row(
            condition.name,
            *rates,
            *(measure_correction_rate(clips, shift) for shift in (0.0, 0.12, -0.12)),
        )
    clips = _load_inputs(cuts, CLEAN, skip)
    start_time = time.process_time()
    unshifted_offsets = np.array([sync_model.estimate_offset(clip).offset for clip in clips])
    click.echo(f"{1000 * (time.process_time() - start_time) / len(clips):.2f} ms of CPU per clip")
    std = unshifted_offsets[abs(unshifted_offsets) < 0.1].std()
    click.echo(f"Offsets of the unshifted clips: standard deviation {1000 * std:.0f} ms")


@main.command("faces")
@model_argument
@cuts_argument
@click.argument("distractors", type=options.INPUT_FILE)
@skip_option
def benchmark_faces(model: Path, cuts: Path, distractors: Path, skip: tuple[str, ...]) -> None:
    """Measure active speaker detection on 12 s videos of CUTS beside muted DISTRACTORS."""
    recognizer, correct_count = Recognizer.load(model), 0
    target_groups, distractor_groups = (
        _group_by_speaker(_read_cuts(manifest, skip)) for manifest in (cuts, distractors)
    )
    with tempfile.TemporaryDirectory() as directory:
        for index, group in enumerate(target_groups):
            side, path = index % 2, Path(directory) / "pair.mkv"
            distractor_index = (index + len(distractor_groups) // 2) % len(distractor_groups)
            views = [iter_clip_images(distractor_groups[distractor_index])]
            views.insert(side, iter_clip_images(group))
            samples = np.concatenate([pad_clip_samples(cut.load_audio()) for cut in group])
            write_repeated(path, map(np.hstack, zip(*views, strict=True)), samples)
            correct_count += SyncReport.from_file(recognizer, path).face == side + 1
    click.echo(
        f"The active speaker was detected in {correct_count} of {len(target_groups)} videos."
    )


@main.command("joined")
@model_argument
@cuts_argument
@noise_option
def benchmark_concatenation(model: Path, cuts: Path, noise: Path | None) -> None:
    """Compare the WER of the separate clips with that of their concatenation."""
    transcriber = Recognizer.load(model).create_transcriber()
    references = [cut.words for cut in read_cuts(cuts)]
    all_words = [word for words in references for word in words]

    def count_errors(words: Sequence[str], av_input: AudioVisualInput) -> int:
        return count_word_errors(words, str(transcriber.transcribe_input(av_input) or "").split())

    _print_row("condition", "clips", "joined")
    for condition in _make_conditions(noise):
        clips = _load_inputs(cuts, condition)
        counts = (
            sum(map(count_errors, references, clips)),
            count_errors(all_words, _concatenate_clips(clips)),
        )
        _print_row(condition.name, *(f"{count / len(all_words):.1%}" for count in counts))


@main.command("hour")
@model_argument
@cuts_argument
@click.option("--minutes", default=60)
def benchmark_long_video(model: Path, cuts: Path, minutes: int) -> None:
    """Measure `avsr transcribe` on a video that repeats the first minute of CUTS."""
    clips = read_cuts(cuts)[: 60 // CLIP_SECONDS]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "long.mkv"
        samples = np.concatenate([pad_clip_samples(cut.load_audio()) for cut in clips])
        write_repeated(path, iter_clip_images(clips), samples, minutes)
        timing = time_avsr("transcribe", model, path)
    references = [word for cut in clips for word in cut.words] * minutes
    wer = count_word_errors(references, timing.output.split()[1:]) / len(references)
    click.echo(f"WER {wer:.1%}, {timing.megabytes:.0f} MB, {timing.seconds:.0f} s")


def _print_row(*cells: str) -> None:
    click.echo("".join(f"{cell:>12}" for cell in cells))


def _make_conditions(noise: Path | None) -> list[NoiseCondition]:
    noises: list[Noise] = [WhiteNoise(), NoiseFile(noise)] if noise else [WhiteNoise()]
    return [CLEAN, *(NoiseCondition(source, snr) for snr in (0.0, -5.0) for source in noises)]


def _read_cuts(manifest: Path, skip: Sequence[str]) -> list[Utterance]:
    return [cut for cut in read_cuts(manifest) if cut.speaker not in skip]


def _load_inputs(
    cuts: Path, condition: NoiseCondition, skip: Sequence[str] = ()
) -> list[AudioVisualInput]:
    partition = options.get_default_partition(get_split_name(cuts))
    return [
        AudioVisualInput.from_utterance(cut).add_noise(condition, partition)
        for cut in _read_cuts(cuts, skip)
    ]


def _group_by_speaker(clips: Sequence) -> list[Sequence]:
    """Return the complete groups of `CLIPS_PER_GROUP` consecutive clips of one speaker."""
    runs = (list(run) for _, run in itertools.groupby(clips, lambda clip: clip.speaker))
    groups = (group for run in runs for group in split_into_chunks(run, CLIPS_PER_GROUP))
    return [group for group in groups if len(group) == CLIPS_PER_GROUP]


def _concatenate_clips(clips: Sequence[AudioVisualInput]) -> AudioVisualInput:
    times = np.arange(CLIP_FRAMES) / FRAME_RATE
    series = {
        name: TimeSeries(
            np.concatenate([c.series[name].interpolate(times) for c in clips]), 0, 1 / FRAME_RATE
        )
        for name in clips[0].series
    }
    samples = np.concatenate([pad_clip_samples(clip.samples) for clip in clips])
    return AudioVisualInput(CLIP_SECONDS * len(clips), samples, series)


def pad_clip_samples(samples: Floats) -> Floats:
    return np.pad(samples, (0, CLIP_SAMPLES), "reflect")[:CLIP_SAMPLES]


def iter_clip_images(cuts: Sequence[Utterance]) -> Iterator[Pixels]:
    for cut in cuts:
        assert cut.video is not None
        images = [frame.rgb for frame in read_frames(cut.video)]
        yield from (images + images[-1:] * CLIP_FRAMES)[:CLIP_FRAMES]


def write_repeated(path: Path, images: Iterable[Pixels], samples: Floats, repeats: int = 1) -> None:
    """Write a video of `images` and `samples`, encoded once and repeated `repeats` times."""
    with av.open(str(path), "w") as file:
        video = file.add_stream("mpeg4", FRAME_RATE, {"qmin": "2", "qmax": "2", "threads": "1"})
        audio = file.add_stream("pcm_f32le", SAMPLE_RATE, layout="mono")
        packets: list[av.Packet] = []
        for image in images:
            if not packets:
                video.codec_context.height, video.codec_context.width = image.shape[:2]
            packets += video.encode(av.VideoFrame.from_ndarray(image, "rgb24"))
        waveforms = np.split(samples, len(packets))
        for index, (video_packet, waveform) in enumerate(
            [*zip(packets, waveforms, strict=True)] * repeats
        ):
            for stream, payload in ((video, bytes(video_packet)), (audio, waveform.tobytes())):
                packet = av.Packet(payload)
                packet.stream, packet.time_base = stream, video_packet.time_base
                packet.pts, packet.dts, packet.duration = index, index, 1
                packet.is_keyframe = video_packet.is_keyframe or stream is audio
                file.mux(packet)


if __name__ == "__main__":
    with reported_errors():
        main()
