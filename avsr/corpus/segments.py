"""Segmentation of a long recording into utterances, from its word labels."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from avsr.corpus.entry import Entry
from avsr.corpus.labels import TimedWord

MARGIN = 0.3  # seconds of silence included on each side of an utterance
MAX_PAUSE = 1.5  # seconds between two words of one utterance


def group_words(words: Sequence[TimedWord], max_words: int) -> list[list[TimedWord]]:
    """Group consecutive `words`, starting a new group after `max_words` or a long pause."""
    groups: list[list[TimedWord]] = []
    for word in words:
        if groups and len(groups[-1]) < max_words and word.start - groups[-1][-1].end <= MAX_PAUSE:
            groups[-1].append(word)
        else:
            groups.append([word])
    return groups


def make_segment_entries(recording: Entry, groups: Sequence[Sequence[TimedWord]]) -> list[Entry]:
    """Create one entry for each of the word `groups` of `recording`. No two entries overlap."""
    midpoints = ((left[-1].end + right[0].start) / 2 for left, right in itertools.pairwise(groups))
    boundaries = [0.0, *midpoints, float("inf")]
    return [
        replace(
            recording,
            id=f"{recording.id}_{index + 1:03d}",
            words=tuple(word.word for word in group),
            start=max(group[0].start - MARGIN, boundaries[index]),
            end=min(group[-1].end + MARGIN, boundaries[index + 1]),
            word_times=tuple((word.start, word.end) for word in group),
        )
        for index, group in enumerate(groups)
    ]
