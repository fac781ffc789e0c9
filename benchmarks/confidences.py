"""Measure how well word confidences separate correct from incorrect words, on GRID in noise.

    python benchmarks/confidences.py EXP NOISE_DIR [dev|test]

EXP is a finished egs/grid experiment. Its grammar fixes each word's position, so a word is correct
if it equals the reference word at the same position.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import entr
from scipy.stats import mannwhitneyu

from avsr.base.errors import reported_errors
from avsr.corpus.manifests import read_cuts
from avsr.decoding.numba_engine import NumbaEngine
from avsr.media.noise import NoisePartition
from avsr.recognition.alternatives import Alternatives
from avsr.recognition.batch_scoring import score_conditions
from avsr.recognition.recognizer import Recognizer
from avsr.training.conditions import read_sweep

CONDITIONS = ("white_0", "cafe_-5")
MAX_PROBABILITY = 0.995  # the cross entropy clips probabilities to [1 - this, this]


def main(exp: str, noise_directory: str, split: str = "dev") -> None:
    recognizer, engine = Recognizer.load(Path(exp, "final")), NumbaEngine()
    cuts = read_cuts(Path(exp, f"cuts/{split}.jsonl.gz"))
    partition: NoisePartition = "dev" if split == "dev" else "test"
    conditions = read_sweep(None, Path(noise_directory)).make_conditions(cuts, partition)
    conditions = [condition for condition in conditions if condition.name in CONDITIONS]
    rows = []
    for cut in cuts:
        for result in score_conditions([recognizer], cut, conditions, partition):
            hypothesis = recognizer.decode(result.scores, engine)
            alternatives = Alternatives.from_scores(
                recognizer.acoustic_model, recognizer.params, result.scores, 0.0, engine
            )
            assert hypothesis and alternatives
            words = alternatives.add_confidences(hypothesis.get_timed_words())
            for word, ref_word in zip(words, cut.words, strict=True):
                rows.append((word.word == ref_word, word.confidence))
    is_correct, confidences = np.array(rows).T
    correct, incorrect = confidences[is_correct == 1], confidences[is_correct == 0]
    auc = mannwhitneyu(correct, incorrect).statistic / (len(correct) * len(incorrect))
    probabilities = np.clip(np.append(correct, 1 - incorrect), 1 - MAX_PROBABILITY, MAX_PROBABILITY)
    entropy = entr([is_correct.mean(), 1 - is_correct.mean()]).sum()
    nce = 1 + np.log(probabilities).mean() / entropy
    print(f"{len(correct)} correct words: mean confidence {correct.mean():.2f}")
    print(f"{len(incorrect)} incorrect words: mean confidence {incorrect.mean():.2f}")
    print(f"area under the ROC curve {auc:.2f}, normalized cross entropy {nce:.2f}")


if __name__ == "__main__":
    if not 3 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    with reported_errors():
        main(*sys.argv[1:])
