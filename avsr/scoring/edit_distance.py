"""Levenshtein alignment of a hypothesis with a reference, with ties broken as in Kaldi."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import kaldialign

from avsr.base import UserError

GAP = ""
MAX_ALIGNED_WORDS = 30_000  # three hours of speech; aligning takes 4 bytes for each pair of words
WordPair = tuple[str, str]


def count_word_errors(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> int:
    """Count the insertions, deletions and substitutions."""
    return _compute_edit_distance(tuple(reference), tuple(hypothesis))


# Tuning scores the same few hypotheses for many stream weights.
@functools.lru_cache(maxsize=1 << 16)
def _compute_edit_distance(
    reference: tuple[Hashable, ...], hypothesis: tuple[Hashable, ...]
) -> int:
    return int(kaldialign.edit_distance(reference, hypothesis)["total"])


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[WordPair]:
    """Return (ref_word, hyp_word) pairs, with `GAP` opposite an inserted or a deleted word."""
    if reference == hypothesis:
        return [(word, word) for word in reference]
    if len(reference) * len(hypothesis) > MAX_ALIGNED_WORDS**2:
        raise UserError(
            f"Cannot align {len(reference):,} reference words with {len(hypothesis):,} "
            f"hypothesis words (the limit is {MAX_ALIGNED_WORDS:,} of each): split the utterance."
        )
    return kaldialign.align(reference, hypothesis, GAP)


def get_operation(pair: WordPair) -> str:
    ref_word, hyp_word = pair
    if ref_word == hyp_word:
        return "correct"
    if ref_word == GAP:
        return "insertion"
    return "deletion" if hyp_word == GAP else "substitution"


@dataclass(frozen=True)
class ErrorCounts:
    sentence_count: int
    sentence_errors: int
    word_count: int
    substitutions: int
    deletions: int
    insertions: int

    @classmethod
    def from_alignments(cls, alignments: Iterable[Sequence[WordPair]]) -> "ErrorCounts":
        sentences = [[get_operation(pair) for pair in pairs] for pairs in alignments]
        operations = [name for sentence in sentences for name in sentence]
        return cls(
            sentence_count=len(sentences),
            sentence_errors=sum(not set(sentence) <= {"correct"} for sentence in sentences),
            word_count=len(operations) - operations.count("insertion"),
            substitutions=operations.count("substitution"),
            deletions=operations.count("deletion"),
            insertions=operations.count("insertion"),
        )

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        return compute_error_rate(self.errors, self.word_count)


def compute_error_rate(errors: int, total: int) -> float:
    """Return the rate in percent. A `total` of 0 counts as 1, so that the rate is finite."""
    return 100 * errors / max(total, 1)
