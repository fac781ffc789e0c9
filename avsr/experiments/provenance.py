"""Recording in a `Decoding` the streams, cuts and noises that produced it."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from avsr.corpus import Utterance
from avsr.experiments.fingerprints import (
    FINGERPRINT_LENGTH,
    compute_cut_fingerprints,
    compute_file_fingerprint,
    compute_short_fingerprint,
)
from avsr.experiments.results import Decoding, Modality, StreamInfo
from avsr.features import Concat
from avsr.features.precomputed import has_precomputed_audio
from avsr.media import IntermittentNoise
from avsr.recognition.recognizer import Recognizer
from avsr.recognition.stream import Stream
from avsr.training.conditions import NoiseSweep


def describe_streams(recognizer: Recognizer) -> tuple[StreamInfo, ...]:
    return tuple(map(_describe_stream, recognizer.streams))


@functools.lru_cache(maxsize=4)  # called for every condition of one recognizer in turn
def _describe_stream(stream: Stream) -> StreamInfo:
    extractor = stream.pipeline.extractor
    modality: Modality = "video"
    if stream.uses_audio or has_precomputed_audio(extractor):
        modality = "both" if stream.uses_video else "audio"
    pipelines = [stream.pipeline, *(extractor.pipelines if isinstance(extractor, Concat) else ())]
    features, *inputs = map(compute_short_fingerprint, pipelines)
    return StreamInfo(modality, stream.fingerprint[:FINGERPRINT_LENGTH], features, tuple(inputs))


def add_fingerprints(
    decodings: Iterable[Decoding], cuts: Sequence[Utterance], sweep: NoiseSweep
) -> Iterator[Decoding]:
    """Yield `decodings` with the fingerprints of `cuts`, of `sweep`, and of each one's noise."""
    noise_fingerprints = {n.path: compute_file_fingerprint(n.path) or "" for n in sweep.recordings}
    paths = {IntermittentNoise(noise).name: noise.path for noise in sweep.recordings}
    paths |= {noise.name: noise.path for noise in sweep.recordings}
    noises = sorted((noise.name, noise_fingerprints[noise.path]) for noise in sweep.recordings)
    snrs = sorted(set(map(float, sweep.config.snrs)))
    cut_fingerprints = compute_cut_fingerprints(cuts)
    sweep_fingerprint = compute_short_fingerprint(noises, snrs, sweep.config.babble)
    for decoding in decodings:
        fingerprints, path = dict(cut_fingerprints), paths.get(decoding.noise)
        if decoding.snr is not None:
            fingerprints["sweep"] = sweep_fingerprint
        if path:
            fingerprints["noise"] = noise_fingerprints[path]
        yield replace(decoding, fingerprints=fingerprints, noise_path=str(path or ""))
