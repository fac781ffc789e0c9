"""Baum-Welch statistics of a recording against the universal background model (UBM)."""

from collections.abc import Sequence

import numpy as np

from avsr.base import Floats, UserError
from avsr.decoding import NumbaEngine
from avsr.features import AudioVisualInput
from avsr.graph.fsa import SILENCE
from avsr.media.noise import NoiseCondition, NoisePartition
from avsr.models import GaussianModel
from avsr.recognition import Recognizer, Stream
from avsr.stats import DiagGmmSet

MIN_FRAMES = 20  # a stream with fewer frames of speech, or with a face, counts as missing
GmmStats = tuple[Floats, ...]  # one matrix for each stream; all zeros if the stream is missing


def get_gmms(stream: Stream) -> DiagGmmSet:
    if not isinstance(stream.model, GaussianModel):
        raise UserError(f"MAP adaptation needs GMMs: give `{stream.name}` the model `gaussians`.")
    return stream.model.mixtures


def accumulate_stats(
    ubm: Recognizer,
    clean: AudioVisualInput,
    conditions: Sequence[NoiseCondition],
    partition: NoisePartition,
) -> list[GmmStats]:
    """Return the statistics of `clean` in each of `conditions`. Video is processed only once."""
    visual = {s.name: _accumulate_stream(ubm, s, clean) for s in ubm.streams if not s.uses_audio}
    return [
        tuple(
            _accumulate_stream(ubm, stream, noisy) if stream.uses_audio else visual[stream.name]
            for stream in ubm.streams
        )
        for noisy in (clean.add_noise(condition, partition) for condition in conditions)
    ]


def accumulate_enrollment_stats(
    ubm: Recognizer, clean: AudioVisualInput, conditions: Sequence[NoiseCondition]
) -> GmmStats:
    """Average the statistics over `conditions`, so that the noisy copies count as one recording."""
    stats = sum_stats(accumulate_stats(ubm, clean, conditions, "train"))
    return tuple(matrix / len(conditions) for matrix in stats)


def sum_stats(stats: Sequence[GmmStats]) -> GmmStats:
    return tuple(np.sum(matrices, axis=0) for matrices in zip(*stats, strict=True))


def count_frames(stats: GmmStats) -> Floats:
    """Return the (streams,) total occupancy."""
    return np.array([matrix[:, 0].sum() for matrix in stats])


def _accumulate_stream(ubm: Recognizer, stream: Stream, av_input: AudioVisualInput) -> Floats:
    """Accumulate along the best path of `stream`. Audio streams exclude silence frames."""
    gmms, compiler = get_gmms(stream), ubm.graph_compiler
    path = stream.find_best_path(av_input, compiler.decoding_graph, NumbaEngine())
    weights = stream.pipeline.extractor.get_frame_mask(av_input)
    if path is None or weights.sum() < MIN_FRAMES:
        return np.zeros(gmms.natural_params.shape)
    if stream.uses_audio:
        weights = weights * ~np.isin(path.pdf_ids, compiler.lexicon.get_pdf_ids(SILENCE))
    if len(frames := np.flatnonzero(weights)) < MIN_FRAMES:
        return np.zeros(gmms.natural_params.shape)
    return gmms.accumulate_stats(path.features[frames], path.pdf_ids[frames], weights[frames])
