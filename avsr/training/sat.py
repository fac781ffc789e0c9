"""Speaker-adaptive training (SAT): GMMs trained on per-speaker fMLLR features."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from avsr.base import check_ranges
from avsr.corpus import Utterance
from avsr.features.transforms import Affine
from avsr.graph.fsa import SILENCE
from avsr.models import GaussianModel
from avsr.recognition.stream import find_stream_path
from avsr.stats import AlignedFrames
from avsr.training.adaptation_methods import Fmllr
from avsr.training.em import EmRound, EmState
from avsr.training.model_trainer import GmmTrainer, TrainingContext, TrainingResult
from avsr.training.shards import Shard

MAX_FRAMES_PER_SPEAKER = 30_000  # for fMLLR estimation


@dataclass(frozen=True)
class SatTrainer(GmmTrainer, name="sat"):
    """Trains GMMs, then runs `cycles` of per-speaker fMLLR estimation and two Viterbi passes."""

    cycles: int = 2
    prior: float = 100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, cycles="[1, inf)", prior="(0, inf)")

    def train(self, context: TrainingContext) -> TrainingResult:
        model, graph_compiler = super().train(context)
        assert isinstance(model, GaussianModel)
        state = EmState(graph_compiler, (model,), context.engine)
        shards, executor = context.shards, context.executor
        for cycle in range(1, self.cycles + 1):
            speaker_cuts = defaultdict(list)
            for shard in shards:
                for cut, frames in zip(shard.cuts, shard.frame_slices, strict=True):
                    speaker_cuts[cut.speaker].append((cut, shard, frames))
            task = partial(_estimate_speaker_transform, Fmllr(self.prior), state)
            transforms = dict(executor.map(task, list(speaker_cuts.items()), "fMLLR"))
            shards = list(
                executor.map(partial(_apply_transforms, transforms, f"sat{cycle}-"), shards)
            )
            state = state.train([EmRound("viterbi", 2)], shards, executor, f"SAT cycle {cycle}")
        return state.models[0], state.graph_compiler


def _estimate_speaker_transform(
    fmllr: Fmllr, state: EmState, task: tuple[str, list[tuple[Utterance, Shard, slice]]]
) -> tuple[str, Affine | None]:
    """Return the speaker and their transform, which is None if none of their cuts aligns."""
    (speaker, cuts), [model] = task, state.models
    assert isinstance(model, GaussianModel)
    frame_count = sum(frames.stop - frames.start for *_, frames in cuts)
    rows = []
    for cut, shard, frames in cuts[:: math.ceil(frame_count / MAX_FRAMES_PER_SPEAKER)]:
        graph = state.graph_compiler.compile_training_graph(cut.words)
        if path := find_stream_path(
            model, np.array(shard.load_features()[frames]), graph, state.engine
        ):
            rows.append((path.features, path.pdf_ids, shard.load_frame_mask()[frames, 0].copy()))
    if not rows:
        return speaker, None
    features, pdf_ids, frame_mask = map(np.concatenate, zip(*rows, strict=True))
    is_silence = np.isin(pdf_ids, state.graph_compiler.lexicon.unit_pdf_ids[SILENCE])
    weights = frame_mask * np.where(is_silence, fmllr.silence, 1.0)
    return speaker, fmllr.estimate_transform(
        model.mixtures, AlignedFrames(features, pdf_ids, weights)
    )


def _apply_transforms(transforms: Mapping[str, Affine | None], stage: str, shard: Shard) -> Shard:
    features = [
        transform(x) if (transform := transforms[cut.speaker]) else x
        for cut, x in zip(shard.cuts, shard.load_cut_features(), strict=True)
    ]
    return shard.write_features(
        stage, [np.concatenate(features, dtype=shard.load_features().dtype)]
    )
