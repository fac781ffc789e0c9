"""The trainers that `model:` selects in a stream config: the interface and the basic trainers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from avsr.base import Executor, Registrable, UserError, check_ranges
from avsr.corpus import Utterance
from avsr.decoding import Engine
from avsr.features import FeaturePipeline
from avsr.graph import GraphCompiler
from avsr.media import CLEAN, NoiseCondition
from avsr.models import EmissionModel, Estimable, GaussianModel
from avsr.models.precomputed import PrecomputedScores
from avsr.recognition import Stream
from avsr.stats import DiagGmmSet
from avsr.training.em import EmRound, EmState
from avsr.training.shards import Shard

# The emission model, and the graph compiler with re-estimated transitions.
TrainingResult = tuple[EmissionModel, GraphCompiler]


@dataclass(frozen=True)
class TrainingContext:
    graph_compiler: GraphCompiler
    shards: Sequence[Shard]
    engine: Engine
    executor: Executor
    pipeline: FeaturePipeline  # that computed the features in `shards`
    alignment_stream: Stream | None = None  # that computed the alignments in `shards`
    conditions: Sequence[NoiseCondition] = (CLEAN,)  # the training conditions
    dev_cuts: Sequence[Utterance] = ()  # for early stopping
    device: str = "cpu"
    checkpoint_directory: Path | None = None  # persists if training is interrupted

    @property
    def pdf_count(self) -> int:
        return self.graph_compiler.lexicon.pdf_count

    @property
    def feature_dim(self) -> int:
        return self.shards[0].load_features().shape[1]

    def get_clean_stream(self, trainer_name: str) -> Stream:
        """Return `alignment_stream`, whose features are the targets of feature enhancement."""
        if self.alignment_stream is None:
            raise UserError(f"`{trainer_name}` needs the clean audio model as --align-with.")
        return self.alignment_stream


class ModelTrainer(Registrable):
    # True if the trainer adds noise itself, so that the shards need only one copy of each cut.
    mixes_noise: ClassVar[bool] = False

    @abstractmethod
    def train(self, context: TrainingContext) -> TrainingResult:
        """Train an emission model on `context.shards`."""


@dataclass(frozen=True)
class EmTrainer(ModelTrainer):
    """Runs one pass on the given alignment, and then `rounds`."""

    rounds: tuple[EmRound, ...] = (EmRound("viterbi", 4), EmRound("baum-welch", 4, gaussians=4))

    @abstractmethod
    def initialize_model(self, context: TrainingContext) -> Estimable:
        """Return the model that EM starts from."""

    def train(self, context: TrainingContext) -> TrainingResult:
        state = EmState(context.graph_compiler, (self.initialize_model(context),), context.engine)
        state = state.train([EmRound("given"), *self.rounds], context.shards, context.executor)
        return state.models[0], state.graph_compiler


@dataclass(frozen=True)
class GmmTrainer(EmTrainer, name="gaussians"):
    smoothing: float = 20.0
    frames_per_gaussian: float = 20.0

    def __post_init__(self) -> None:
        check_ranges(self, smoothing="[0, inf)", frames_per_gaussian="(0, inf)")

    def initialize_model(self, context: TrainingContext) -> Estimable:
        gmms = DiagGmmSet.create_flat(context.pdf_count, context.feature_dim)
        return GaussianModel(gmms, self.smoothing, self.frames_per_gaussian)


@dataclass(frozen=True, kw_only=True)
class GenericEmTrainer(EmTrainer, name="em"):
    """EM for any `Estimable` that implements `started`, so that it needs no dedicated trainer."""

    start: Estimable

    def initialize_model(self, context: TrainingContext) -> Estimable:
        sample = np.concatenate([s.load_features()[:: len(context.shards)] for s in context.shards])
        return self.start.started(sample, context.pdf_count)


@dataclass(frozen=True)
class PrecomputedScoresTrainer(ModelTrainer, name="scores"):
    """Uses feature column n as the log score of pdf n."""

    def train(self, context: TrainingContext) -> TrainingResult:
        if context.feature_dim != context.pdf_count:
            raise UserError(
                f"`scores` needs one column for each of the {context.pdf_count} pdfs, got "
                f"{context.feature_dim}: otherwise train `gaussians` or a `network` on them."
            )
        return PrecomputedScores(), context.graph_compiler
