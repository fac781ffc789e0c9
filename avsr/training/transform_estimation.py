"""Estimation of a pipeline's projections (LDA, MLLT, PCA) from aligned shards."""

import operator
from collections.abc import Sequence
from functools import partial, reduce

from avsr.base import Executor
from avsr.features import Concat, FeaturePipeline, Projection
from avsr.stats import ScatterStats
from avsr.training.shards import Shard


def needs_fitting(pipeline: FeaturePipeline) -> bool:
    """Return whether `pipeline`, or one nested in its `concat`, has an unestimated projection."""
    nested = pipeline.extractor.pipelines if isinstance(pipeline.extractor, Concat) else ()
    return any(isinstance(s, Projection) for s in pipeline.steps) or any(map(needs_fitting, nested))


def fit_pipeline(
    pipeline: FeaturePipeline, shards: Sequence[Shard], pdf_count: int, executor: Executor
) -> FeaturePipeline:
    """Estimate each projection in order, on the output of the steps before it."""
    fitted = FeaturePipeline(pipeline.extractor)
    for step in pipeline.steps:
        if isinstance(step, Projection):
            task = partial(_accumulate_scatter, fitted, pdf_count, step.needs_class_scatters)
            shard_stats = executor.map(task, shards, step.registry_name.upper())
            step = step.fit(reduce(operator.add, shard_stats))
        fitted = FeaturePipeline(fitted.extractor, (*fitted.steps, step))
    return fitted


def _accumulate_scatter(
    pipeline: FeaturePipeline, pdf_count: int, by_class: bool, shard: Shard
) -> ScatterStats:
    valid = shard.find_valid_frames()
    return ScatterStats.from_frames(
        shard.transform_features(pipeline)[valid],
        shard.load_alignment()[valid],
        pdf_count,
        by_class,
    )
