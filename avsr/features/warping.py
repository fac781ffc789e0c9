"""Vocal tract length normalization (VTLN) of a feature pipeline."""

from dataclasses import replace

from avsr.features.mfcc import FilterBank
from avsr.features.pipeline import Concat, FeaturePipeline


def warp_pipeline(pipeline: FeaturePipeline, warp: float) -> FeaturePipeline:
    """Return `pipeline` with `warp` as the warp factor of every filter bank in it."""
    extractor = pipeline.extractor
    if isinstance(extractor, FilterBank):
        extractor = replace(extractor, warp=warp)
    elif isinstance(extractor, Concat):
        extractor = Concat(tuple(warp_pipeline(child, warp) for child in extractor.pipelines))
    return replace(pipeline, extractor=extractor)
