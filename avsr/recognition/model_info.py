"""A summary of a recognizer for `avsr info`, like that of Kaldi's `gmm-info`."""

from collections.abc import Iterator

import numpy as np

from avsr.base.config import Attachment, serialize
from avsr.features import Concat, FeaturePipeline
from avsr.models import GaussianModel
from avsr.recognition.recognizer import Recognizer
from avsr.recognition.weights import FixedWeights


def describe_recognizer(recognizer: Recognizer) -> Iterator[tuple[str, object]]:
    """Yield (key, value) rows in display order."""
    params, weighting = recognizer.params, recognizer.params.weighting
    yield "system", recognizer.info.system
    yield "training", recognizer.info.condition or recognizer.info.training
    yield "language", recognizer.graph_compiler.summary
    for stream in recognizer.streams:
        yield "stream", stream.name
        yield "  features", _format_pipeline(stream.pipeline)
        attachments: dict[str, Attachment] = {}
        serialize(stream.model, attachments)
        count = sum(array.size for array in attachments.values() if isinstance(array, np.ndarray))
        yield "  model", f"{stream.model.registry_name}, {count:,} parameters"
        if isinstance(stream.model, GaussianModel):
            yield "  gaussians", "{:,} of dimension {}".format(*stream.model.mixtures.means.shape)
    yield "fusion", recognizer.acoustic_model.fusion.registry_name
    values = np.round(weighting.values, 3) if isinstance(weighting, FixedWeights) else ""
    yield "stream weights", f"{weighting.registry_name} {values}".strip()
    yield "LM scale", params.lm_scale
    yield "word insertion penalty", params.word_insertion_penalty
    if recognizer.visual_extractors:
        yield "tracker", recognizer.tracker.registry_name


def _format_pipeline(pipeline: FeaturePipeline) -> str:
    name = pipeline.extractor.registry_name
    if isinstance(pipeline.extractor, Concat):
        name += f"({', '.join(map(_format_pipeline, pipeline.extractor.pipelines))})"
    return " | ".join([name, *(step.registry_name for step in pipeline.steps)])
