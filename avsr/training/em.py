"""Embedded EM for any number of streams. The E step runs per shard, in parallel."""

import logging
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from avsr.base import Executor, Floats, Ints, UserError, check_ranges
from avsr.decoding import Engine
from avsr.graph import DecodingGraph, GraphCompiler
from avsr.models import Estimable, GaussianModel
from avsr.recognition.weights import normalize_stream_weights
from avsr.training.shards import Shard, warn_skipped_cuts

MIN_POSTERIOR = 1e-3  # smaller Baum-Welch posteriors are pruned
SAMPLED_FRAMES_PER_SHARD = 128  # scored only for the log line of a pass that does not realign
AlignmentMethod = Literal["given", "viterbi", "baum-welch"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EmRound:
    """`passes` of EM, each after mixing up toward `gaussians` per pdf if that is set.

    `align: given` keeps the initial alignment: another model's, or the equal alignment.
    """

    align: AlignmentMethod
    passes: int = 1
    gaussians: int | None = None

    def __post_init__(self) -> None:
        check_ranges(self, passes="[1, inf)", gaussians="[0, 512]")


@dataclass(frozen=True, eq=False)
class EmAccumulators:
    """The result of the E step. Accumulators of different shards are summed with `+`."""

    model_stats: list[Floats]  # by stream
    transition_counts: Floats
    log_likelihood: float  # acoustic only, summed over `frame_count` frames
    frame_count: float
    failed_ids: tuple[str, ...] = ()

    def __add__(self, other: "EmAccumulators") -> "EmAccumulators":
        return EmAccumulators(
            list(map(operator.add, self.model_stats, other.model_stats)),
            self.transition_counts + other.transition_counts,
            self.log_likelihood + other.log_likelihood,
            self.frame_count + other.frame_count,
            self.failed_ids + other.failed_ids,
        )


@dataclass(frozen=True, eq=False)
class EmState:
    """The parameters under training. `stream_weights` apply when streams are aligned jointly."""

    graph_compiler: GraphCompiler
    models: tuple[Estimable, ...]
    engine: Engine
    stream_weights: tuple[float, ...] = (1.0,)
    update_emissions: bool = True  # if False, only the transitions are updated
    align: AlignmentMethod = "given"

    def train(
        self,
        rounds: Sequence[EmRound],
        shards: Sequence[Shard],
        executor: Executor,
        stage: str = "EM",
    ) -> "EmState":
        """Run `rounds`, and log one line per pass under the name `stage`."""
        state, failed_ids = self, set[str]()
        passes = [em_round for em_round in rounds for _ in range(em_round.passes)]
        utterance_count = sum(len(shard.cuts) for shard in shards)
        for pass_number, em_round in enumerate(passes, start=1):
            # Mixing up at most doubles a GMM, so reaching the target may take several passes.
            target = em_round.gaussians
            models = tuple(model.mix_up(target) if target else model for model in state.models)
            state = replace(state, models=models, align=em_round.align)
            title = f"Pass {pass_number}/{len(passes)} ({stage}, {state.align})"
            stats = reduce(operator.add, executor.map(state.accumulate_stats, shards, title))
            log.info(
                "%s: log-likelihood %.3f per %s, %d Gaussians, %d of %d utterances failed to align",
                title,
                stats.log_likelihood / (stats.frame_count or np.nan),
                "sampled frame" if state.align == "given" else "frame",
                sum(m.mixtures.sizes.sum() for m in models if isinstance(m, GaussianModel)),
                len(stats.failed_ids),
                utterance_count,
            )
            if len(stats.failed_ids) == utterance_count:
                raise UserError("Every cut is too short for its words: use fewer states.")
            failed_ids.update(stats.failed_ids)
            state = state.update(stats)
        warn_skipped_cuts(sorted(failed_ids))
        return state

    def update(self, stats: EmAccumulators) -> "EmState":
        """Run the M step."""
        compiler, models = self.graph_compiler, self.models
        if self.align != "given":
            compiler = replace(compiler, topology=compiler.topology.update(stats.transition_counts))
        if self.update_emissions:
            models = tuple(m.updated(s) for m, s in zip(models, stats.model_stats, strict=True))
        return replace(self, graph_compiler=compiler, models=models)

    def accumulate_stats(self, shard: Shard) -> EmAccumulators:
        """Run the E step over one shard."""
        features = [shard.load_features(stream) for stream in range(len(self.models))]
        mask = shard.load_frame_mask()
        transition_counts = np.zeros(len(self.graph_compiler.topology.sources))
        if self.align == "given":
            alignment = shard.load_alignment()
            stats = [
                m.statistics(features[s], alignment, mask[:, s]) for s, m in enumerate(self.models)
            ]
            return EmAccumulators(stats, transition_counts, *self._score_sampled_frames(shard))
        weights = normalize_stream_weights(np.array(self.stream_weights), mask).astype(np.float32)
        # Frame indices, their pdf id in each stream, and the posteriors of those pairs.
        rows: list[tuple[Ints, Ints, Floats]] = [
            (np.zeros(0, int), np.zeros((0, len(features)), int), np.zeros(0))
        ]
        failed_ids, log_likelihood, frame_count = [], 0.0, 0.0
        for cut, cut_frames in zip(shard.cuts, shard.frame_slices, strict=True):
            graph = self.graph_compiler.compile_training_graph(cut.words)
            scores = np.asarray(
                sum(
                    weights[cut_frames, [s]]
                    * model.scores(features[s][cut_frames], graph.pdf_ids[:, s])
                    for s, model in enumerate(self.models)
                )
            )
            if (occupancies := self._compute_occupancies(graph, scores)) is None:
                failed_ids.append(cut.id)
                continue
            frames, labels, posteriors, arc_counts = occupancies
            rows.append((cut_frames.start + frames, graph.pdf_ids[labels], posteriors))
            transition_counts += np.bincount(
                graph.transition_ids, arc_counts, len(transition_counts)
            )
            log_likelihood += float(scores[frames, labels] @ posteriors)
            frame_count += float(weights[cut_frames].sum())
        frames, pdf_ids, posteriors = map(np.concatenate, zip(*rows, strict=True))
        stats = [
            model.statistics(features[s][frames], pdf_ids[:, s], posteriors * mask[frames, s])
            for s, model in enumerate(self.models)
        ]
        return EmAccumulators(
            stats, transition_counts, log_likelihood, frame_count, tuple(failed_ids)
        )

    def _score_sampled_frames(self, shard: Shard) -> tuple[float, float]:
        """Return the total log-likelihood and the count of evenly spaced frames of `shard`.

        A pass over a given alignment computes no scores, and scoring all frames would slow it down.
        """
        frames = slice(None, None, shard.offsets[-1] // SAMPLED_FRAMES_PER_SHARD + 1)
        pdf_ids, columns = np.unique(shard.load_alignment()[frames], return_inverse=True)
        mask = shard.load_frame_mask()[frames]
        weights = normalize_stream_weights(np.array(self.stream_weights), mask)
        total = sum(
            model.scores(shard.load_features(s)[frames], pdf_ids)[np.arange(len(mask)), columns]
            @ weights[:, s]
            for s, model in enumerate(self.models)
        )
        return float(total), float(weights.sum())

    def _compute_occupancies(
        self, graph: DecodingGraph, scores: Floats
    ) -> tuple[Ints, Ints, Floats, Floats] | None:
        """Return (frames, labels, their posteriors, arc counts), or None if there is no path."""
        if self.align == "viterbi":
            if (arcs := self.engine.find_best_path(graph, scores)) is None:
                return None
            arc_counts = np.bincount(arcs, minlength=len(graph.labels)).astype(float)
            return np.arange(len(arcs)), graph.labels[arcs], np.ones(len(arcs)), arc_counts
        if (result := self.engine.compute_posteriors(graph, scores)) is None:
            return None
        frames, labels = np.nonzero(result.label_posteriors > MIN_POSTERIOR)
        return frames, labels, result.label_posteriors[frames, labels], result.arc_occupancies
