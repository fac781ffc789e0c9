"""Measure the WER before and after speaker adaptation: python -m benchmarks.adaptation --help"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import soundfile

from avsr.base.cache import CacheMarker
from avsr.base.config import read_config
from avsr.base.errors import reported_errors
from avsr.base.executor import Executor
from avsr.base.files import atomic_write
from avsr.cli import options
from avsr.corpus.manifests import read_cuts
from avsr.corpus.utterance import Utterance
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features.av_input import AudioVisualInput
from avsr.graph.lang import Lang, read_lang_config
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.audio import SAMPLE_RATE, read_samples
from avsr.media.noise import CLEAN, NoiseCondition, WhiteNoise
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.scoring.bootstrap import compute_wer_interval
from avsr.scoring.edit_distance import compute_error_rate, count_word_errors
from avsr.training import AdaptationUtterance, SpeakerAdapter, StreamConfig, Trainer

ROOT = Path(__file__).parent.parent
DEV_SPEAKERS = ("s2", "s30")  # of GRID's `unseen` split; used for tuning, and not reported
SCORED_WORD_COUNT = 3  # at the end of each `unseen` sentence, as they all share one prefix
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ENGINE = NumbaEngine()
ErrorCounts = dict[str, dict[str, list[int]]]  # by table row, speaker and cut

dev_option = click.option("--dev", is_flag=True, help="Score the data used for tuning.")
config_option = click.option("--config", type=options.INPUT_FILE, help="As for `avsr adapt`.")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("grid")
@click.argument("exp", type=options.INPUT_DIRECTORY)
@dev_option
@config_option
@click.option("--text", is_flag=True, help="Adapt with transcripts.")
@click.option("--snr", type=float, help="Also score in white noise, after adapting on clean data.")
def evaluate_grid(exp: Path, dev: bool, config: Path | None, text: bool, snr: float | None) -> None:
    """Adapt EXP/final to GRID's unseen speakers, in two-fold cross-validation per speaker.

    Only the last three words are scored, because these sentences share one prefix.
    """
    adapter = read_config(SpeakerAdapter, config) if config else SpeakerAdapter()
    final, speaker_inputs = Recognizer.load(exp / "final"), defaultdict(list)
    for cut in read_cuts(exp / "cuts/unseen.jsonl.gz"):
        if (cut.speaker in DEV_SPEAKERS) == dev and cut.video:
            av_input = final.create_transcriber().load_input(cut.video)
            speaker_inputs[cut.speaker].append((cut, av_input))
    errors: ErrorCounts = defaultdict(lambda: defaultdict(list))
    for speaker, inputs in speaker_inputs.items():
        for train, test in ((inputs[::2], inputs[1::2]), (inputs[1::2], inputs[::2])):
            utterances = [AdaptationUtterance(x, cut.words if text else None) for cut, x in train]
            models = {"unadapted": final, "adapted": adapter.adapt(final, utterances, ENGINE)}
            for cut, av_input in test:
                for variant_name, variant in make_input_variants(cut, av_input, snr).items():
                    for name, model in models.items():
                        hypothesis = decode_words(model, variant)[-SCORED_WORD_COUNT:]
                        count = count_word_errors(cut.words[-SCORED_WORD_COUNT:], hypothesis)
                        errors[f"{variant_name}, {name}"][speaker].append(count)
    print_table(errors, SCORED_WORD_COUNT)


def make_input_variants(
    cut: Utterance, av_input: AudioVisualInput, snr: float | None
) -> dict[str, AudioVisualInput]:
    """Return the audio-only, video-only and audio-visual inputs, and noisy ones if `snr` is set."""
    av_input = replace(av_input, id=cut.id, speech_range=cut.speech_range)
    variants = {
        "audio": replace(av_input, series={}),
        "video": replace(av_input, samples=av_input.samples[:0]),
        "both": av_input,
    }
    if snr is not None:
        condition = NoiseCondition(WhiteNoise(), snr)
        for name in "audio", "both":
            variants[f"{name} at {snr:g} dB"] = variants[name].add_noise(condition, "test")
    return variants


@main.command("digits")
@click.argument("corpus", type=options.INPUT_DIRECTORY)
@click.argument("work", type=options.OUTPUT_DIRECTORY)
@dev_option
@config_option
@click.option("--model", type=options.INPUT_FILE, default=ROOT / "utils/conf/audio.yaml")
def evaluate_digits(corpus: Path, work: Path, dev: bool, config: Path | None, model: Path) -> None:
    """Leave one speaker out on the Free Spoken Digit Dataset. Models are cached in WORK.

    Adapts on takes 0-9 without transcripts and scores takes 10-29; with --dev, 0-4 and 5-9.
    """
    adapter = read_config(SpeakerAdapter, config) if config else SpeakerAdapter()
    cuts = [import_digit(path, work / "audio") for path in sorted(corpus.glob("[0-9]_*_*.wav"))]
    adaptation_takes, test_takes = (range(5), range(5, 10)) if dev else (range(10), range(10, 30))
    errors: ErrorCounts = defaultdict(lambda: defaultdict(list))
    for speaker in sorted({cut.speaker for cut in cuts}):
        baseline = train_model([c for c in cuts if c.speaker != speaker], model, work / speaker)
        takes = [(int(cut.id.split("_")[2]), cut) for cut in cuts if cut.speaker == speaker]
        utterances = [
            AdaptationUtterance(AudioVisualInput.from_utterance(cut), None, cut.id)
            for take, cut in takes
            if take in adaptation_takes
        ]
        models = {"unadapted": baseline, "adapted": adapter.adapt(baseline, utterances, ENGINE)}
        for cut in (cut for take, cut in takes if take in test_takes):
            for name, recognizer in models.items():
                words = decode_words(recognizer, AudioVisualInput.from_utterance(cut))
                errors[name][speaker].append(count_word_errors(cut.words, words))
    print_table(errors, words_per_cut=1)


def import_digit(path: Path, audio_directory: Path) -> Utterance:
    """Resample the recording at `path` into `audio_directory`, and return its cut."""
    digit, speaker, _ = path.stem.split("_")
    if not (audio := audio_directory / path.name).exists():
        with atomic_write(audio) as temporary_path:
            soundfile.write(temporary_path, read_samples(path), SAMPLE_RATE, "FLOAT")
    duration = soundfile.info(audio).duration
    return Utterance(path.stem, speaker, (DIGITS[int(digit)],), 0.0, duration, audio, None)


def train_model(cuts: Sequence[Utterance], config_path: Path, directory: Path) -> Recognizer:
    """Train on the alignments of a bootstrap model, as the recipes do."""
    lang_config = read_lang_config(ROOT / "egs/cuave/conf/lang-isolated.yaml")
    start: Lang | Recognizer = lang_config.build_lang([cut.words for cut in cuts])
    for path in (ROOT / "utils/conf/bootstrap.yaml", config_path):
        config, output = read_config(StreamConfig, path), directory / path.stem
        if not (marker := CacheMarker(output, config, start, cuts)).is_up_to_date(quiet=True):
            trainer = Trainer([(cut, [CLEAN]) for cut in cuts], output, ENGINE, Executor())
            trainer.train(SystemInfo("audio"), config, start, DEFAULT_TRACKER).save(output)
            marker.write()
        start = model = Recognizer.load(output)
    return model


def decode_words(recognizer: Recognizer, av_input: AudioVisualInput) -> tuple[str, ...]:
    hypothesis = recognizer.decode(recognizer.compute_scores(av_input), ENGINE)
    return hypothesis.words if hypothesis else ()


def print_table(errors: ErrorCounts, words_per_cut: int) -> None:
    speakers = list(next(iter(errors.values())))
    click.echo(f"| | WER | 95% interval | {' | '.join(speakers)} |")
    click.echo("|---" * (3 + len(speakers)) + "|")
    for row, by_speaker in errors.items():
        counts = np.concatenate(list(by_speaker.values())).tolist()
        total, *speaker_wers = (
            f"{compute_error_rate(sum(e), words_per_cut * len(e)):.1f}"
            for e in (counts, *by_speaker.values())
        )
        low, high = compute_wer_interval(counts, [words_per_cut] * len(counts))
        click.echo(f"| {row} | {total} | {low:.1f} to {high:.1f} | {' | '.join(speaker_wers)} |")


if __name__ == "__main__":
    with reported_errors():
        main()
