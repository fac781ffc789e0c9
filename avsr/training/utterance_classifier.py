"""Training of the utterance classifier, for labels such as emotions that are one word per cut."""

from dataclasses import dataclass

import numpy as np

from avsr.base import UserError, check_ranges
from avsr.features.transforms import Affine
from avsr.models.utterance_classifier import StatisticsPooling, UtteranceClassifier
from avsr.stats import ScatterStats, estimate_lda
from avsr.training.model_trainer import ModelTrainer, TrainingContext, TrainingResult


@dataclass(frozen=True)
class UtteranceClassifierTrainer(ModelTrainer, name="summary"):
    """Linear discriminant analysis: one Gaussian per word, with a tied covariance."""

    statistics: StatisticsPooling = StatisticsPooling()
    shrinkage: float = 0.5  # of the covariance toward its diagonal

    def __post_init__(self) -> None:
        check_ranges(self, shrinkage="(0, 1]")
        check_ranges(self.statistics, parts="[0, 20]")

    def train(self, context: TrainingContext) -> TrainingResult:
        lexicon = context.graph_compiler.lexicon
        cuts = [cut for shard in context.shards for cut in shard.cuts]
        if invalid := next((cut for cut in cuts if len(lexicon.tokenize(cut.words)) != 1), None):
            raise UserError(
                f"`summary` needs one word per cut, but {invalid.id} has {len(invalid.words)}."
            )
        vectors = [
            self.statistics(x) for shard in context.shards for x in shard.load_cut_features()
        ]
        word_ids = np.array([lexicon.get_word_ids(cut.words)[0] for cut in cuts])
        stats = ScatterStats.from_frames(
            np.array(vectors, np.float64), word_ids, len(lexicon.words)
        )
        lda = estimate_lda(stats, len(set(word_ids)) - 1, self.shrinkage)
        centroids = np.zeros((lexicon.pdf_count, len(lda)))
        for word_id in set(word_ids):
            centroids[lexicon.get_pdf_ids(word_id)] = lda @ (
                stats.class_means[word_id] - stats.mean
            )
        matrix = (centroids @ lda).T
        offset = -stats.mean @ matrix - 0.5 * np.square(centroids).sum(axis=1)
        return UtteranceClassifier(self.statistics, Affine(matrix, offset)), context.graph_compiler
