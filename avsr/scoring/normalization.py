"""Normalization of a reference and its hypothesis, each as the context of the other."""

import functools
from collections.abc import Sequence

from avsr.corpus.letter_case import resolve_lowercase
from avsr.corpus.text import Words, split_tokens
from avsr.scoring.edit_distance import count_word_errors
from avsr.scoring.wer import Transcripts, WerScorer


def score_transcripts(references: Transcripts, hypotheses: Transcripts) -> WerScorer:
    """Normalize `references` and `hypotheses`, which map ids to words as written, and score."""
    pairs = {
        key: _normalize_pair(tuple(references.get(key, ())), tuple(hypotheses.get(key, ())))
        for key in references.keys() | hypotheses.keys()
    }
    return WerScorer(
        {key: pairs[key][0] for key in references}, {key: pairs[key][1] for key in hypotheses}
    )


def count_token_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Count the errors of one utterance, as `score_transcripts` does."""
    return _count_token_errors(tuple(reference), tuple(hypothesis))


@functools.lru_cache(maxsize=1 << 16)
def _count_token_errors(reference: Words, hypothesis: Words) -> int:
    return count_word_errors(*_normalize_pair(reference, hypothesis))


# A report scores the same hypotheses for many systems and conditions.
@functools.lru_cache(maxsize=1 << 16)
def _normalize_pair(reference: Words, hypothesis: Words) -> tuple[Words, Words]:
    text = "".join(reference + hypothesis)
    if text.isascii() and text.isalnum() and text.islower() and all(reference + hypothesis):
        return reference, hypothesis
    ref_tokens, hyp_tokens = split_tokens(" ".join(reference)), split_tokens(" ".join(hypothesis))
    lowercase = resolve_lowercase(ref_tokens + hyp_tokens)
    # Words that are equal under Unicode case folding, as ß and ss are, get the reference's form.
    spellings = {lowercase[t].casefold(): lowercase[t] for t in hyp_tokens + ref_tokens}
    words = {token: spellings[word.casefold()] for token, word in lowercase.items()}
    return tuple(words[t] for t in ref_tokens), tuple(words[t] for t in hyp_tokens)
