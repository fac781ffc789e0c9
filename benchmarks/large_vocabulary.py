"""Compile a large trigram, and decode GRID's clean audio with it on one core.

    python benchmarks/large_vocabulary.py EXP MODEL TEXT

EXP is a finished egs/grid experiment, and MODEL the tied `letters` model that
benchmarks/language.py writes. TEXT has one sentence per line. The training transcripts are added.
"""

import re
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from avsr.base.errors import reported_errors
from avsr.corpus.manifests import read_cuts
from avsr.corpus.utterance import Utterance
from avsr.decoding import Engine, create_engine, has_k2
from avsr.features.av_input import AudioVisualInput
from avsr.graph.lang import LangConfig
from avsr.graph.ngrams import NGramGrammar
from avsr.graph.units import Graphemes
from avsr.recognition.recognizer import Recognizer
from avsr.scoring.edit_distance import compute_error_rate, count_word_errors

LM_SCALE = 10.0


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its kaldilm subprocess."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def benchmark_engine(recognizer: Recognizer, cuts: Sequence[Utterance], engine: Engine) -> str:
    def count_errors(cut: Utterance) -> int:
        scores = recognizer.compute_scores(AudioVisualInput.from_utterance(cut))
        hypothesis = recognizer.decode(scores, engine)
        return count_word_errors(cut.words, hypothesis.words if hypothesis else ())

    count_errors(cuts[0])  # loads the kernels
    start = get_cpu_seconds()
    wer = compute_error_rate(sum(map(count_errors, cuts)), sum(len(cut.words) for cut in cuts))
    speed = sum(cut.duration for cut in cuts) / (get_cpu_seconds() - start)
    return f"{len(cuts)} cuts at {speed:.1f}x real time, features included; WER {wer:.1f}%"


def main(exp: str, model_directory: str, text: str) -> None:
    train, test = (read_cuts(Path(exp, f"cuts/{split}.jsonl.gz")) for split in ("train", "test"))
    transcripts, recognizer = [cut.words for cut in train], Recognizer.load(model_directory)
    grammar = NGramGrammar(order=3, text=Path(text), least_count=2)
    ngram_counts = re.findall(r"ngram \d=(\d+)", replace(grammar).to_arpa(transcripts))
    print(f"n-grams by order: {', '.join(ngram_counts)}")

    config = LangConfig(units=Graphemes(), grammar=grammar)
    start = get_cpu_seconds()
    compiler = recognizer.graph_compiler.with_vocabulary(config, transcripts)
    print(f"{compiler.summary}: compiled from the text in {get_cpu_seconds() - start:.0f} s")
    recognizer = replace(
        recognizer.replace_acoustic_model(graph_compiler=compiler),
        params=replace(recognizer.params, lm_scale=LM_SCALE),
    )
    for name in ("numba", "k2") if has_k2() else ("numba",):
        print(f"{name}: {benchmark_engine(recognizer, test, create_engine(name))}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with reported_errors(), threadpool_limits(1):
        main(*sys.argv[1:])
