"""Units, grammars and forced alignment on GRID's clean audio, trained with no word times.

    python benchmarks/language.py EXP OUT [SYSTEM...]

EXP is a finished egs/grid experiment. The models are cached in OUT.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from avsr.base.config import read_config
from avsr.base.errors import reported_errors
from avsr.base.executor import Executor
from avsr.corpus.manifests import read_cuts
from avsr.corpus.utterance import Utterance
from avsr.decoding.numba_engine import NumbaEngine
from avsr.features.av_input import AudioVisualInput
from avsr.graph.lang import LangConfig, read_lang_config
from avsr.graph.units import Graphemes, Phones, Visemes
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.noise import CLEAN
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.scoring.edit_distance import count_word_errors
from avsr.training.convert_alignments import build_tied_lang, make_converting_aligner
from avsr.training.trainer import StreamConfig, Trainer

ROOT = Path(__file__).parent.parent
SLOTS = read_lang_config(ROOT / "egs/grid/conf/lang.yaml")
CUSTOM = read_lang_config(ROOT / "egs/custom/conf/lang.yaml")
SYSTEMS = {
    "words": SLOTS,
    "phones": replace(SLOTS, units=Phones()),
    "visemes": replace(SLOTS, units=Visemes()),
    "custom": CUSTOM,
    "letters": replace(CUSTOM, units=Graphemes()),
}
PARAM_GRID = [(scale, penalty) for scale in (1.0, 3.0, 10.0) for penalty in (0.0, 10.0, 30.0, 90.0)]
HELD_OUT_WORD = "nine"  # excluded from training, to test whether phone models generalize to it
ENGINE = NumbaEngine()


def train_model(
    config: LangConfig, cuts: Sequence[Utterance], output_directory: Path
) -> Recognizer:
    """Train a bootstrap model, a tree from its alignments and the audio model, like egs/custom."""
    bootstrap_config, audio_config = (
        read_config(StreamConfig, ROOT / f"utils/conf/{name}.yaml")
        for name in ("bootstrap", "audio")
    )
    examples = [(replace(cut, word_times=None, arrays={}), [CLEAN]) for cut in cuts]
    with Executor() as executor:
        trainer, info = Trainer(examples, output_directory, ENGINE, executor), SystemInfo("audio")
        bootstrap_model = trainer.train(
            info, bootstrap_config, config.build_lang([c.words for c in cuts]), DEFAULT_TRACKER
        )
        tied_lang = build_tied_lang(config, bootstrap_model, cuts, ENGINE, executor)
        aligner = make_converting_aligner(bootstrap_model, tied_lang.lexicon, examples, ENGINE)
        return trainer.train(info, audio_config, tied_lang, DEFAULT_TRACKER, aligner)


def compute_wers(model: Recognizer, cuts: Sequence[Utterance]) -> np.ndarray:
    """Return the WER for each (LM scale, word insertion penalty) of `PARAM_GRID`."""
    params = [
        replace(model.params, lm_scale=scale, word_insertion_penalty=p) for scale, p in PARAM_GRID
    ]
    errors = np.zeros(len(params))
    for cut in cuts:
        hypotheses = model.acoustic_model.decode(
            model.compute_scores(AudioVisualInput.from_utterance(cut)),
            params,
            ENGINE,
        )
        errors += [
            count_word_errors(cut.words, hypothesis.words if hypothesis else ())
            for hypothesis in hypotheses
        ]
    return 100 * errors / sum(len(cut.words) for cut in cuts)


def compute_boundary_errors(model: Recognizer, cuts: Sequence[Utterance]) -> np.ndarray:
    """Return the aligned minus the reference start and end of each word, in milliseconds."""
    errors = []
    for cut in cuts:
        hypothesis = model.align(
            model.compute_scores(AudioVisualInput.from_utterance(cut)), cut.words, ENGINE
        )
        assert hypothesis and cut.word_times
        errors.append(
            np.array([(w.start, w.end) for w in hypothesis.get_timed_words()]) - cut.word_times
        )
    return 1000 * np.concatenate(errors).ravel()


def evaluate_alignment(
    model: Recognizer, dev: Sequence[Utterance], test: Sequence[Utterance]
) -> str:
    offset = np.median(compute_boundary_errors(model, dev))
    median, p90 = np.percentile(abs(compute_boundary_errors(model, test) - offset), [50, 90])
    return f"boundaries: offset {offset:+.0f} ms, median {median:.0f} ms, 90% in {p90:.0f} ms"


def evaluate_system(model: Recognizer, dev: Sequence[Utterance], test: Sequence[Utterance]) -> str:
    dev_wers = compute_wers(model, dev)
    best = int(dev_wers.argmin())
    return (
        f"{model.graph_compiler.summary}; LM scale and penalty {PARAM_GRID[best]}\n"
        f"  WER: dev {dev_wers[best]:.1f}%, test {compute_wers(model, test)[best]:.1f}%\n"
        f"  {evaluate_alignment(model, dev, test)}"
    )


def evaluate_held_out_word(
    train: Sequence[Utterance], test: Sequence[Utterance], output_directory: Path
) -> str:
    model = train_model(
        SYSTEMS["phones"],
        [cut for cut in train if HELD_OUT_WORD not in cut.words],
        output_directory,
    )
    hypotheses = (
        model.decode(model.compute_scores(AudioVisualInput.from_utterance(cut)), ENGINE)
        for cut in test
    )
    in_hypothesis = np.array(
        [bool(hypothesis and HELD_OUT_WORD in hypothesis.words) for hypothesis in hypotheses]
    )
    in_reference = np.array([HELD_OUT_WORD in cut.words for cut in test])
    return (
        f"`{HELD_OUT_WORD}` detected in {in_hypothesis[in_reference].sum()} of "
        f"{in_reference.sum()} cuts, "
        f"with {in_hypothesis[~in_reference].sum()} false alarms"
    )


def main(exp: Path, output_directory: Path, names: Sequence[str]) -> None:
    train, dev, test = (read_cuts(exp / f"cuts/{s}.jsonl.gz") for s in ("train", "dev", "test"))
    for name in names or ["final", "unheard", *SYSTEMS]:
        if name == "final":
            print("final:", evaluate_alignment(Recognizer.load(exp / "final"), dev, test))
        elif name == "unheard":
            print("unheard:", evaluate_held_out_word(train, test, output_directory / name))
        else:
            if not (output_directory / name).exists():
                train_model(SYSTEMS[name], train, output_directory / name).save(
                    output_directory / name
                )
            print(
                f"{name}:",
                evaluate_system(Recognizer.load(output_directory / name), dev, test),
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with reported_errors():
        main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
