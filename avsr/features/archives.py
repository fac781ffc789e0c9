"""Computing each stream's transformed features for export as Kaldi archives."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from avsr.corpus import StoredArray, Utterance
from avsr.features.av_input import FRAME_SHIFT, AudioVisualInput
from avsr.features.pipeline import FeaturePipeline


def add_feature_arrays(
    cut: Utterance, pipelines: Mapping[str, FeaturePipeline], output_directory: Path
) -> Utterance:
    """Add an array to `cut`, saved in `output_directory`, for each pipeline whose input it has."""
    if cut.load_error:
        return cut
    av_input, arrays = AudioVisualInput.from_utterance(cut), dict(cut.arrays)
    output_directory.mkdir(parents=True)
    for index, (name, pipeline) in enumerate(pipelines.items()):
        if pipeline.extractor.get_frame_mask(av_input).any():
            features, path = pipeline(av_input), output_directory / f"{index}.npy"
            np.save(path, features)
            arrays[name] = StoredArray(path, features.shape, FRAME_SHIFT, FRAME_SHIFT / 2)
    return replace(cut, arrays=arrays)
