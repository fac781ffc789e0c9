"""Refining the boundaries of words that are next to a pause."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from avsr.base import Floats
from avsr.features.av_input import FRAME_SHIFT, HOP_LENGTH
from avsr.recognition.output_formats import TimedWord

# A frame is part of a word if its energy, plain or pre-emphasized, is this near its peak.
MAX_DB_BELOW_PEAK, MAX_EMPHASIZED_DB_BELOW_PEAK = 24.0, 20.0
MIN_TRIMMED_FRAMES, MARGIN_FRAMES = 12, 3


def trim_pauses(words: Sequence[TimedWord], samples: Floats) -> list[TimedWord]:
    """Remove from `words` the silence that borders on a pause.

    The outer states of a word learn the breath and lip motion before and after it, and so take
    in up to 0.3 s of silence. In noise, or without `samples`, nothing changes.
    """
    trimmed = []
    for index, word in enumerate(words):
        first, last = (round(time / FRAME_SHIFT) for time in (word.start, word.end))
        leading, trailing = _count_silent_frames(samples[first * HOP_LENGTH : last * HOP_LENGTH])
        if leading and (index == 0 or words[index - 1].end < word.start):
            word = replace(word, start=word.start + leading * FRAME_SHIFT)
        if trailing and (index == len(words) - 1 or word.end < words[index + 1].start):
            word = replace(word, end=word.end - trailing * FRAME_SHIFT)
        trimmed.append(word)
    return trimmed


def _count_silent_frames(samples: Floats) -> list[int]:
    """Return how many frames to trim from the start and from the end of one word's `samples`."""
    frames = samples[: len(samples) // HOP_LENGTH * HOP_LENGTH].reshape(-1, HOP_LENGTH)
    if not frames.any():
        return [0, 0]
    plain, emphasized = frames.var(axis=1), np.diff(frames).var(axis=1)
    is_speech = (plain >= plain.max() / 10 ** (MAX_DB_BELOW_PEAK / 10)) | (
        emphasized >= emphasized.max() / 10 ** (MAX_EMPHASIZED_DB_BELOW_PEAK / 10)
    )
    counts = int(is_speech.argmax()), int(is_speech[::-1].argmax())
    return [count - MARGIN_FRAMES if count >= MIN_TRIMMED_FRAMES else 0 for count in counts]
