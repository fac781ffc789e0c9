"""Per-utterance normalization of input that does not fit the model: mirroring and VTLN."""

from dataclasses import replace

from avsr.features.warping import warp_pipeline
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.rejection import compute_mismatch
from avsr.recognition.stream import StreamScores
from avsr.recognition.weights import GATE_RANGE, UtteranceScores

MIN_SUSPECT_RATIO = 0.1  # video with a lower reversal ratio fits the model as it is
MAX_RELATIVE_RATIO = 0.7  # of the mirrored video's reversal ratio to the original's
WARPS = (0.76, 0.84, 0.92, 1.15)
MIN_SUSPECT_MISMATCH = 0.85  # below this, a warp chosen on one utterance adds errors on average
MAX_RELATIVE_MISMATCH = 0.88  # of the warped audio's mismatch to the original's
# Below this peak-to-floor ratio in dB the audio may be only noise, in which a network finds
# sentences once it is warped. A warp then cannot save an utterance from rejection.
MIN_RESCUE_SNR = 19.0


def normalize_input(model: AcousticModel, scores: UtteranceScores) -> UtteranceScores:
    """Correct mirrored video, and then warp the audio unless the face shows a known speaker."""
    scores = correct_mirroring(model, scores)
    ratio = scores.visual_reversal_ratio
    return scores if ratio is not None and ratio < GATE_RANGE[0] else apply_vtln(model, scores)


def apply_vtln(model: AcousticModel, scores: UtteranceScores) -> UtteranceScores:
    """Return the scores under the best of `WARPS` if it fits clearly better, else `scores`."""
    audio = [s for s in scores.stream_scores if not s.stream.uses_video and s.frame_mask.any()]
    if not audio:
        return scores

    def rescore(stream_scores: StreamScores, warp: float) -> StreamScores:
        stream = stream_scores.stream
        warped = replace(stream, pipeline=warp_pipeline(stream.pipeline, warp))
        return warped.compute_scores(scores.av_input, model.lexicon)

    def measure_mismatch(stream_scores: StreamScores) -> float:
        return compute_mismatch(
            UtteranceScores(scores.av_input, [stream_scores]), model.graph_compiler
        )

    mismatch = measure_mismatch(audio[0])
    if mismatch < MIN_SUSPECT_MISMATCH or (mismatch > 1 and scores.snr < MIN_RESCUE_SNR):
        return scores
    candidates = {warp: rescore(audio[0], warp) for warp in WARPS}
    best_mismatch, warp = min((measure_mismatch(s), warp) for warp, s in candidates.items())
    if best_mismatch >= MAX_RELATIVE_MISMATCH * mismatch:
        return scores
    warped_scores = [
        candidates[warp] if s is audio[0] else rescore(s, warp) if s.stream.uses_audio else s
        for s in scores.stream_scores
    ]
    return UtteranceScores(scores.av_input, warped_scores)


def correct_mirroring(model: AcousticModel, scores: UtteranceScores) -> UtteranceScores:
    """Return the scores of the mirrored video if it fits clearly better, else `scores`."""
    if (ratio := scores.visual_reversal_ratio) is None or ratio < MIN_SUSPECT_RATIO:
        return scores
    series = dict(scores.av_input.series)
    for extractor in model.visual_extractors:
        original = scores.av_input.series.get(extractor.key)
        if original is None or (values := extractor.mirror(original.values)) is None:
            return scores
        series[extractor.key] = replace(original, values=values)
    av_input = replace(scores.av_input, series=series)
    stream_scores = [
        s.stream.compute_scores(av_input, model.lexicon) if s.stream.uses_video else s
        for s in scores.stream_scores
    ]
    mirrored = UtteranceScores(av_input, stream_scores)
    is_better = (mirrored.visual_reversal_ratio or 0.0) < MAX_RELATIVE_RATIO * ratio
    return mirrored if is_better else scores
