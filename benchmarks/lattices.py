"""Time word lattices on each installed engine, on GRID's test set, and compare their results.

    python benchmarks/lattices.py EXP NOISE_DIR

EXP is a finished egs/grid experiment. Times are CPU time on one thread, from the weighted scores of
EXP/final to the word lattice.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from avsr.base.arrays import Floats
from avsr.base.errors import reported_errors
from avsr.corpus.manifests import read_cuts
from avsr.decoding import Engine, Lattice, create_engine, has_k2
from avsr.recognition.batch_scoring import score_conditions
from avsr.recognition.fusion import compute_label_scores
from avsr.recognition.recognizer import Recognizer
from avsr.training.conditions import read_sweep

CONDITIONS = ("clean", "white_0", "cafe_-5")
NBEST_COUNT = 10


def time_lattices(
    engine: Engine, recognizer: Recognizer, cut_scores: Sequence[Floats]
) -> tuple[list[Lattice], float]:
    """Return the lattice of each cut, and the mean CPU milliseconds per cut."""
    graph, params = recognizer.graph_compiler.decoding_graph, recognizer.params
    options = params.lm_scale, params.word_insertion_penalty
    engine.make_lattice(graph, cut_scores[0], *options)  # loads the kernels
    start = time.process_time()
    lattices = [engine.make_lattice(graph, scores, *options) for scores in cut_scores]
    milliseconds = 1000 * (time.process_time() - start) / len(cut_scores)
    return [lattice for lattice in lattices if lattice], milliseconds


def get_nbest_words(lattice: Lattice) -> list[tuple[int, ...]]:
    return [words for words, _ in lattice.find_nbest(NBEST_COUNT)]


def main(exp: str, noise_directory: str) -> None:
    engines = {name: create_engine(name) for name in ("numba", "k2")[: 1 + has_k2()]}
    recognizer = Recognizer.load(Path(exp, "final"))
    cuts = read_cuts(Path(exp, "cuts/test.jsonl.gz"))
    pdf_ids = recognizer.graph_compiler.decoding_graph.pdf_ids
    for condition in read_sweep(None, Path(noise_directory)).make_conditions(cuts, "test"):
        if condition.name not in CONDITIONS:
            continue
        cut_scores = []
        for cut in cuts:
            [result] = score_conditions([recognizer], cut, [condition], "test")
            weights = recognizer.params.weighting.compute_weights(result.scores)
            cut_scores.append(compute_label_scores(pdf_ids, result.scores, [weights])[..., 0])
        lattices, milliseconds = {}, {}
        with threadpool_limits(1):
            for name, engine in engines.items():
                lattices[name], milliseconds[name] = time_lattices(engine, recognizer, cut_scores)
                arc_count = np.mean([len(lattice.words) for lattice in lattices[name]])
                print(
                    f"{condition.name}, {name}: {milliseconds[name]:.1f} ms and "
                    f"{arc_count:.0f} arcs per cut"
                )
        if "k2" in engines:
            pairs = zip(lattices["numba"], lattices["k2"], strict=True)
            equal_count = sum(get_nbest_words(a) == get_nbest_words(b) for a, b in pairs)
            print(
                f"{condition.name}: numba is {milliseconds['k2'] / milliseconds['numba']:.1f}x as "
                f"fast; {equal_count} of {len(cuts)} {NBEST_COUNT}-best lists are equal"
            )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with reported_errors():
        main(*sys.argv[1:])
