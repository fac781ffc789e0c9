"""Noise compensation that keeps a clean-speech model: PMC and linear feature enhancement."""

import operator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from avsr.base import UserError, check_ranges
from avsr.features import AudioVisualInput, FeaturePipeline, Mfcc
from avsr.features.transforms import Affine, Cmvn, Deltas
from avsr.models import GaussianModel
from avsr.models.compensated import CompensatedModel
from avsr.models.enhanced import EnhancedModel
from avsr.stats import ScatterStats
from avsr.stats.cca import estimate_regression
from avsr.training.model_trainer import GmmTrainer, ModelTrainer, TrainingContext, TrainingResult
from avsr.training.shards import Shard


@dataclass(frozen=True)
class PmcTrainer(GmmTrainer, name="pmc"):
    """Trains GMMs for parallel model combination."""

    quiet: float = 0.4  # the fraction of lowest-energy frames that a cut's noise is estimated from

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, quiet="(0, 1]")

    def train(self, context: TrainingContext) -> TrainingResult:
        match context.pipeline:
            case FeaturePipeline(Mfcc() as mfcc, (Cmvn(variance=False), Deltas(keep_static=True))):
                model, graph_compiler = super().train(context)
                assert isinstance(model, GaussianModel)
                return CompensatedModel(model.mixtures, mfcc, self.quiet), graph_compiler
        raise UserError("`pmc` needs `extractor: mfcc` and `steps: [normalise, deltas]`.")


@dataclass(frozen=True)
class LinearEnhancementTrainer(ModelTrainer, name="enhancement"):
    """Fits a least-squares map from noisy features to the clean ones of the --align-with model.

    A least-squares estimate has less variance than its target. `rescale` restores the variance of
    each dimension to what the clean model expects.
    """

    rescale: bool = True

    def train(self, context: TrainingContext) -> TrainingResult:
        clean_stream = context.get_clean_stream(self.registry_name)
        task = partial(_accumulate_joint_scatter, clean_stream.pipeline)
        stats = reduce(operator.add, context.executor.map(task, context.shards, "Enhancement"))
        transform = estimate_linear_regression(stats, context.feature_dim, self.rescale)
        return EnhancedModel(transform, clean_stream.model), context.graph_compiler


def estimate_linear_regression(
    stats: ScatterStats, input_dim: int, rescale: bool = False
) -> Affine:
    """Estimate the affine map from the first `input_dim` dimensions of `stats` to the others."""
    covariance, mean = stats.covariance, stats.mean
    matrix = estimate_regression(covariance, input_dim)
    if rescale:
        explained_variance = (matrix * covariance[input_dim:, :input_dim]).sum(axis=1)
        matrix *= np.sqrt(np.diag(covariance)[input_dim:] / (explained_variance + 1e-12))[:, None]
    offset = mean[input_dim:] - matrix @ mean[:input_dim]
    return Affine(np.ascontiguousarray(matrix.T, np.float32), offset.astype(np.float32))


def _accumulate_joint_scatter(clean_pipeline: FeaturePipeline, shard: Shard) -> ScatterStats:
    """Accumulate over the shard's noisy frames, each concatenated with its clean features."""
    unique_cuts = {cut.id: cut for cut in shard.cuts}.values()
    clean = {cut.id: clean_pipeline(AudioVisualInput.from_utterance(cut)) for cut in unique_cuts}
    targets = np.concatenate([clean[cut.id] for cut in shard.cuts])
    frames = np.hstack([shard.load_features(), targets])[shard.find_valid_frames()]
    return ScatterStats.from_frames(frames, np.zeros(len(frames), int), 1)
