"""A cut's lattice in words and seconds: n-best lists, word confidences and SLF."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from avsr.base import Ints
from avsr.decoding import Engine, Lattice
from avsr.features import FRAME_SHIFT
from avsr.graph import Lexicon
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.fusion import compute_label_scores
from avsr.recognition.output_formats import TimedWord
from avsr.recognition.weights import DecodingParams, UtteranceScores

# A logistic regression of word correctness on (1, the posterior's logit, the reversal ratio).
CALIBRATION = (1.05, 0.35, -2.3)


@dataclass(frozen=True)
class NBestEntry:
    words: tuple[TimedWord, ...]
    score: float  # of its best path; comparable only within one cut

    def __str__(self) -> str:
        return " ".join(word.word for word in self.words)


@dataclass(frozen=True, eq=False)
class Alternatives:
    lexicon: Lexicon
    lattice: Lattice
    start_time: float = 0.0  # of the lattice's first frame in its recording, in seconds
    reversal_ratio: float = 0.0  # the weighted mean over the streams

    @classmethod
    def from_scores(
        cls,
        model: AcousticModel,
        params: DecodingParams,
        scores: UtteranceScores,
        start_time: float,
        engine: Engine,
    ) -> "Alternatives | None":
        """Search the weighted sum of the streams. None if the cut is too short for a sentence."""
        graph = model.graph_compiler.decoding_graph
        weights = params.weighting.compute_weights(scores)
        label_scores = compute_label_scores(graph.pdf_ids, scores, [weights])[..., 0]
        lattice = engine.make_lattice(
            graph, label_scores, params.lm_scale, params.word_insertion_penalty
        )
        ratio = weights.mean(axis=0) @ [stream.reversal_ratio for stream in scores.stream_scores]
        return None if lattice is None else cls(model.lexicon, lattice, start_time, float(ratio))

    def nbest(self, count: int) -> list[NBestEntry]:
        """Return the best `count` distinct sentences, best first, or all if there are fewer."""
        nbest = self.lattice.find_nbest(count)
        return [NBestEntry(self._get_timed_words(word_ids), score) for word_ids, score in nbest]

    def add_confidences(self, words: Sequence[TimedWord]) -> tuple[TimedWord, ...]:
        return tuple(replace(word, confidence=self._compute_confidence(word)) for word in words)

    def to_slf(self, name: str) -> str:
        """Format the lattice in HTK's Standard Lattice Format, with arc posteriors as `p`."""
        lattice = self.lattice
        symbols = ["!NULL", *map(_escape_slf, self.lexicon.words[1:])]
        times = self.to_seconds(lattice.state_frames)
        lines = ["VERSION=1.0", f"UTTERANCE={_escape_slf(name)}"]
        lines.append(f"N={lattice.state_count} L={len(lattice.words)}")
        lines += [f"I={state} t={time:.2f}" for state, time in enumerate(times)]
        for arc, graph_score in enumerate(lattice.graph_scores):
            lines.append(
                f"J={arc} S={lattice.sources[arc]} E={lattice.targets[arc]} "
                f"W={symbols[lattice.words[arc]]} a={lattice.scores[arc] - graph_score:.3f} "
                f"l={graph_score:.3f} p={lattice.posteriors[arc]:.4g}"
            )
        return "\n".join(lines) + "\n"

    def to_seconds(self, frames: Ints) -> list[float]:
        """Convert frame indices to times in the recording."""
        return list((self.start_time + FRAME_SHIFT * frames).tolist())

    def _compute_confidence(self, word: TimedWord) -> float:
        """Lower the lattice posterior, which stays sharp where the model fits the input badly."""
        start, end = (round((t - self.start_time) / FRAME_SHIFT) for t in (word.start, word.end))
        word_id = self.lexicon.word_ids[word.word]
        posterior = self.lattice.compute_confidence(word_id, np.arange(start, end))
        logit = np.log((posterior + 1e-6) / (1 - posterior + 1e-6))
        calibrated_logit = np.dot(CALIBRATION, (1.0, logit, self.reversal_ratio))
        return min(posterior, float(1 / (1 + np.exp(-calibrated_logit))))

    def _get_timed_words(self, word_ids: Sequence[int]) -> tuple[TimedWord, ...]:
        lattice, arcs = self.lattice, self.lattice.find_word_arcs(word_ids)
        words = [self.lexicon.words[word_id] for word_id in word_ids]
        starts, ends = lattice.state_frames[lattice.sources[arcs]], lattice.word_end_frames[arcs]
        return tuple(map(TimedWord, words, self.to_seconds(starts), self.to_seconds(ends)))


def _escape_slf(text: str) -> str:
    return "".join(f"\\{c}" if c in "\\\"' " else c for c in text)
