"""An initial alignment that needs no model.

With a flat start, the last states of words absorb long silences. So silence gets the frames that
word times, or else frame energies, mark as non-speech, and the words' states divide the rest
equally.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from avsr.base import Bools, Ints
from avsr.corpus import Utterance
from avsr.features import FRAME_SHIFT, AudioVisualInput, FilterBank
from avsr.graph import Lexicon
from avsr.graph.fsa import SILENCE

MIN_PAUSE_FRAMES, MIN_SPEECH_FRAMES = 25, 11
ENERGY_THRESHOLD = 0.45  # a fraction of the range from the 10th to the 95th log energy percentile


def compute_equal_alignment(lexicon: Lexicon, cut: Utterance, av_input: AudioVisualInput) -> Ints:
    """Return (frames,) pdf ids."""
    word_pdf_ids = [lexicon.get_pdf_ids(word_id) for word_id in lexicon.get_word_ids(cut.words)]
    speech_pdf_ids = [pdf_id for pdf_ids in word_pdf_ids for pdf_id in pdf_ids]
    if not (silence_pdf_ids := lexicon.get_pdf_ids(SILENCE)):
        return _repeat_equally(speech_pdf_ids, av_input.frame_count)
    alignment = np.full(av_input.frame_count, -1)
    if cut.word_times and len(cut.word_times) == len(word_pdf_ids):
        for pdf_ids, (start, end) in zip(word_pdf_ids, cut.word_times, strict=True):
            segment = alignment[round(start / FRAME_SHIFT) : round(end / FRAME_SHIFT)]
            segment[:] = _repeat_equally(pdf_ids, len(segment))
    elif cut.words:
        is_speech = _detect_speech_frames(av_input)
        alignment[is_speech] = _repeat_equally(speech_pdf_ids, int(is_speech.sum()))
    gap_edges = np.flatnonzero(np.diff(alignment < 0, prepend=False, append=False))
    for start, end in gap_edges.reshape(-1, 2):
        alignment[start:end] = _repeat_equally(silence_pdf_ids, end - start)
    return alignment


def _repeat_equally(pdf_ids: Sequence[int], frame_count: int) -> Ints:
    return np.array(pdf_ids)[np.arange(frame_count) * len(pdf_ids) // max(frame_count, 1)]


def _detect_speech_frames(av_input: AudioVisualInput) -> Bools:
    """Threshold the log energy, and remove clicks and gaps. Without audio, use the middle 60%."""
    if not av_input.audio_mask.any():
        return np.abs(av_input.frame_times / av_input.duration - 0.5) < 0.3
    log_energies = FilterBank().compute_features(av_input).mean(axis=1)
    floor, peak = np.percentile(log_energies, [10, 95])
    is_speech = log_energies >= floor + ENERGY_THRESHOLD * (peak - floor)
    mask = np.pad(is_speech, MIN_PAUSE_FRAMES).astype(np.uint8)
    for operation, size in (cv2.MORPH_CLOSE, MIN_PAUSE_FRAMES), (cv2.MORPH_OPEN, MIN_SPEECH_FRAMES):
        mask = np.asarray(cv2.morphologyEx(mask, operation, np.ones((size, 1), np.uint8)))
    return mask.ravel()[MIN_PAUSE_FRAMES:-MIN_PAUSE_FRAMES] > 0
