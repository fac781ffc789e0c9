"""A path through a decoding graph, as words and pdf ids."""

from dataclasses import dataclass

import numpy as np

from avsr.base import Floats, Ints
from avsr.features import FRAME_SHIFT
from avsr.graph import Lexicon
from avsr.graph.fsa import NO_WORD, SILENCE, DecodingGraph
from avsr.recognition.output_formats import TimedWord


@dataclass(frozen=True, eq=False)
class Hypothesis:
    lexicon: Lexicon
    word_starts: Ints  # (frames,) the id of the word or silence that starts there, or NO_WORD
    pdf_ids: Ints  # (frames, streams)
    weights: Floats  # (frames, streams)
    graph_score: float  # without the LM scale

    @classmethod
    def from_arcs(
        cls, lexicon: Lexicon, graph: DecodingGraph, arcs: Ints, weights: Floats
    ) -> "Hypothesis":
        score = graph.scores[arcs].sum() + graph.final_scores[graph.targets[arcs[-1]]]
        pdf_ids = graph.pdf_ids.take(graph.labels[arcs], axis=0)
        return cls(lexicon, graph.get_word_starts(arcs), pdf_ids, weights, float(score))

    @property
    def words(self) -> tuple[str, ...]:
        word_ids = self.word_starts[self.word_starts > SILENCE].tolist()
        return tuple(self.lexicon.words[word_id] for word_id in word_ids)

    def get_timed_words(self, start_time: float = 0.0) -> list[TimedWord]:
        """Return the words with their times, given the `start_time` of frame 0 in seconds."""
        frames = np.flatnonzero(self.word_starts != NO_WORD)
        times = (start_time + FRAME_SHIFT * np.append(frames, len(self.word_starts))).tolist()
        return [
            TimedWord(self.lexicon.words[word_id], start, end)
            for word_id, start, end in zip(self.word_starts[frames], times, times[1:], strict=False)
            if word_id != SILENCE
        ]
