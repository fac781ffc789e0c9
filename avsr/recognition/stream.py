"""A stream: a feature pipeline, and an emission model that scores its features against pdfs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from avsr.base import Floats, Ints, compute_fingerprint
from avsr.decoding import Engine, NumbaEngine
from avsr.features import AudioVisualInput, FeaturePipeline
from avsr.graph import DecodingGraph, Lexicon
from avsr.graph.fit_graphs import compile_unit_loop
from avsr.graph.fsa import NO_WORD, SILENCE
from avsr.models import EmissionModel

CONFIDENCE_STRIDE = 5  # frames
CONFIDENCE_TEMPERATURE = np.float32(3.0)
# As a fraction of the silence cost. A model that hardly distinguishes the states within a unit has
# almost no cost in either direction, and the plain ratio would call its input unknown.
MIN_REVERSED_COST = 0.2
SILENT_WORD_RATIO = 0.3  # of the cost of a word's frames as silence to their cost as the word


class PathFit(NamedTuple):
    cost: float  # the sum over frames of the best pdf's score minus the path's; inf without a path
    word_starts: Ints  # (frames,) the id of the word or silence that starts there, or NO_WORD
    frame_costs: Floats  # (frames,)

    @property
    def word_count(self) -> int:
        return int((self.word_starts > SILENCE).sum())


@dataclass(frozen=True, eq=False)
class StreamScores:
    """One stream's scores of one utterance."""

    stream: "Stream"
    lexicon: Lexicon
    log_likelihoods: Floats  # (frames, pdfs), relative to each frame's maximum
    frame_mask: Floats  # (frames,) from 0, where the stream's input is missing, to 1
    _fits: dict[tuple[DecodingGraph, bool], PathFit] = field(default_factory=dict, init=False)

    @property
    def unit_loop(self) -> DecodingGraph:
        return compile_unit_loop(self.lexicon.unit_pdf_ids)

    @cached_property
    def confidence(self) -> Floats:
        """(frames,) the log posterior of the best pdf, under a uniform prior."""
        logits = np.maximum(self.log_likelihoods[::CONFIDENCE_STRIDE] / CONFIDENCE_TEMPERATURE, -20)
        log_posteriors = -np.log(np.exp(logits).sum(axis=1))
        return log_posteriors.repeat(CONFIDENCE_STRIDE)[: len(self.log_likelihoods)]

    def find_path_fit(self, graph: DecodingGraph, reverse: bool = False) -> PathFit:
        """Search a single-stream `graph`; with `reverse`, over the frames in reverse order."""
        if (graph, reverse) not in self._fits:
            scores = self._masked_scores[:: -1 if reverse else 1].take(graph.pdf_ids[:, 0], axis=1)
            fit = PathFit(np.inf, np.zeros(0, np.int32), np.zeros(0, np.float32))
            if (arcs := NumbaEngine().find_best_path(graph, scores)) is not None:
                costs = -scores[np.arange(len(scores)), graph.labels[arcs]]
                fit = PathFit(float(costs.sum()), graph.get_word_starts(arcs), costs)
            self._fits[graph, reverse] = fit
        return self._fits[graph, reverse]

    def compute_cost(self, graph: DecodingGraph, reverse: bool = False) -> float:
        return self.find_path_fit(graph, reverse).cost

    def compute_silent_word_fraction(self, graph: DecodingGraph) -> float:
        """Return the fraction of the best path's words whose frames cost far less as silence."""
        fit = self.find_path_fit(graph)
        if not fit.word_count:
            return 0.0
        starts = np.flatnonzero(fit.word_starts != NO_WORD)
        margins = SILENT_WORD_RATIO * fit.frame_costs - self._silence_costs
        is_silent = np.add.reduceat(margins, starts) > 0
        return float(is_silent[fit.word_starts[starts] > SILENCE].mean())

    @cached_property
    def silence_cost(self) -> float:
        return float(self._silence_costs.sum())

    @cached_property
    def _silence_costs(self) -> Floats:
        """(frames,) the cost of the best silence pdf; inf if the lexicon has no silence."""
        scores = self._masked_scores[:, list(self.lexicon.unit_pdf_ids[SILENCE])]
        return -scores.max(axis=1, initial=-np.inf)

    @cached_property
    def reversal_ratio(self) -> float:
        """The cost in the unit loop, divided by that cost with time reversed.

        Input that the model knows passes through the HMM states in order, so its ratio is near 0.
        For noise or an unknown face the order of the frames does not matter, and it is near 1.
        """
        reversed_cost = self.compute_cost(self.unit_loop, reverse=True)
        if np.isfinite(self.silence_cost):
            reversed_cost = max(reversed_cost, MIN_REVERSED_COST * self.silence_cost)
        cost = self.compute_cost(self.unit_loop)
        return cost / reversed_cost if 0 < reversed_cost < np.inf else 1.0

    @cached_property
    def _masked_scores(self) -> Floats:
        return self.log_likelihoods * self.frame_mask[:, None].astype(np.float32)


@dataclass(frozen=True, eq=False)
class StreamPath:
    """The best path of a single stream through a graph."""

    features: Floats  # (frames, dims)
    arcs: Ints  # (frames,)
    pdf_ids: Ints  # (frames,)


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    pipeline: FeaturePipeline
    model: EmissionModel

    @property
    def uses_audio(self) -> bool:
        return self.pipeline.extractor.uses_audio

    @property
    def uses_video(self) -> bool:
        return bool(self.pipeline.extractor.get_visual_extractors())

    @cached_property
    def fingerprint(self) -> str:
        """Equal for streams that give equal scores, so that systems can reuse them."""
        return compute_fingerprint(self.pipeline, self.model)

    def compute_scores(self, av_input: AudioVisualInput, lexicon: Lexicon) -> StreamScores:
        frame_mask = self.pipeline.extractor.get_frame_mask(av_input)
        if not frame_mask.any():
            zeros = np.zeros((av_input.frame_count, lexicon.pdf_count), np.float32)
            return StreamScores(self, lexicon, zeros, frame_mask)
        scores = self.model.scores(self.pipeline(av_input))
        relative_scores = np.ascontiguousarray(scores - scores.max(axis=1, keepdims=True))
        return StreamScores(self, lexicon, relative_scores, frame_mask)

    def find_best_path(
        self, av_input: AudioVisualInput, graph: DecodingGraph, engine: Engine
    ) -> StreamPath | None:
        """Return None if this stream's input is missing, or has too few frames for `graph`."""
        if not self.pipeline.extractor.get_frame_mask(av_input).any():
            return None
        return find_stream_path(self.model, self.pipeline(av_input), graph, engine)


def find_stream_path(
    model: EmissionModel, features: Floats, graph: DecodingGraph, engine: Engine
) -> StreamPath | None:
    """Run Viterbi search over the scores that `model` gives `features`, in a one-stream `graph`."""
    pdf_ids = graph.pdf_ids[:, 0]
    arcs = engine.find_best_path(graph, model.scores(features, pdf_ids))
    return None if arcs is None else StreamPath(features, arcs, pdf_ids[graph.labels[arcs]])
