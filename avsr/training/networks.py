"""Network trainers. They import torch only when training starts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from avsr.base import UserError, check_ranges
from avsr.decoding.pruning import needs_pruning
from avsr.training.model_trainer import ModelTrainer, TrainingContext, TrainingResult
from avsr.training.neural.config import NetworkConfig
from avsr.training.neural.dataset import TrainingDataset

if TYPE_CHECKING:
    from avsr.training.neural.train_loop import TrainingLoop

MMI_LEARNING_RATE_FACTOR = 0.1


@dataclass(frozen=True)
class TdnnTrainer(NetworkConfig, ModelTrainer, name="network"):
    """Trains a hybrid TDNN: `epochs` of cross-entropy, then `mmi_epochs` of lattice-free MMI."""

    mixes_noise = True
    mmi_epochs: int = 0
    unit_weight: float = 2.0  # of the auxiliary cross-entropy over units (words or phones)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, mmi_epochs="[0, inf)", unit_weight="[0, 100]")

    def train(self, context: TrainingContext) -> TrainingResult:
        return self.create_training_loop(context).fit(), context.graph_compiler

    def create_training_loop(self, context: TrainingContext) -> "TrainingLoop":
        from avsr.training.neural import criteria, train_loop

        stages = [
            train_loop.TrainingStage(
                criteria.CrossEntropy(context, self.unit_weight), self.epochs, self.learning_rate
            )
        ]
        if self.mmi_epochs:
            if needs_pruning(context.graph_compiler.decoding_graph, 1):
                raise UserError("The grammar is too large for MMI: set `mmi_epochs: 0`.")
            learning_rate = MMI_LEARNING_RATE_FACTOR * self.learning_rate
            stages.append(
                train_loop.TrainingStage(
                    criteria.Mmi(context, self.unit_weight), self.mmi_epochs, learning_rate
                )
            )
        return train_loop.TrainingLoop(TrainingDataset(context), self, stages)


@dataclass(frozen=True)
class TdnnEnhancementTrainer(NetworkConfig, ModelTrainer, name="network_enhancement"):
    """Trains a TDNN to map noisy features to the clean ones of the --align-with model."""

    mixes_noise = True

    def train(self, context: TrainingContext) -> TrainingResult:
        from avsr.training.neural import criteria, train_loop

        clean_stream = context.get_clean_stream(self.registry_name)
        stage = train_loop.TrainingStage(
            criteria.SquaredError(context, clean_stream), self.epochs, self.learning_rate
        )
        dataset = TrainingDataset(context, clean_stream.pipeline)
        return train_loop.TrainingLoop(dataset, self, [stage]).fit(), context.graph_compiler
