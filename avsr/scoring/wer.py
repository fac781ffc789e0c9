"""Word error rates of a set of hypotheses."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from avsr.corpus.text import has_unspaced_script, is_tag, split_tokens
from avsr.scoring.bootstrap import compute_wer_interval
from avsr.scoring.edit_distance import (
    ErrorCounts,
    WordPair,
    align_words,
    compute_error_rate,
    count_word_errors,
)

Transcripts = Mapping[str, Sequence[str]]

_TOKEN_NOTES = {
    "WER": "",
    "CER": "Characters are the tokens, so the WER is a character error rate (CER).",
    "MER": "Characters are the tokens in scripts without spaces, and words in the others, so the "
    "WER is a mixed error rate (MER).",
}


@dataclass(frozen=True)
class WerScorer:
    """Scores every reference. The words of one with no hypothesis count as deletions."""

    references: Transcripts
    hypotheses: Transcripts

    @property
    def missing_ids(self) -> list[str]:
        """Ids with no hypothesis."""
        return sorted(self.references.keys() - self.hypotheses.keys())

    @property
    def unexpected_ids(self) -> list[str]:
        """Ids with no reference, which are not scored."""
        return sorted(self.hypotheses.keys() - self.references.keys())

    @cached_property
    def metric_name(self) -> str:
        """WER, CER or MER, if the references' tokens are words, characters or both."""
        tokens = {token for words in self.references.values() for token in words}
        tokens = {token for token in tokens if not is_tag(token)}
        unspaced = set(filter(has_unspaced_script, tokens))
        if not unspaced or any(len(split_tokens(token)) > 1 for token in unspaced):
            return "WER"
        return "CER" if unspaced == tokens else "MER"

    @property
    def token_note(self) -> str:
        """A sentence that says which tokens are characters, or "" if all are words."""
        return _TOKEN_NOTES[self.metric_name]

    @cached_property
    def errors(self) -> list[int]:
        """The error count of each utterance, in the order of `references`."""
        references = self.references.items()
        return [count_word_errors(words, self.hypotheses.get(key, ())) for key, words in references]

    @cached_property
    def reference_lengths(self) -> list[int]:
        return [len(words) for words in self.references.values()]

    @cached_property
    def wer(self) -> float:
        return compute_error_rate(sum(self.errors), sum(self.reference_lengths))

    @cached_property
    def interval(self) -> tuple[float, float]:
        return compute_wer_interval(self.errors, self.reference_lengths)

    @cached_property
    def alignments(self) -> dict[str, list[WordPair]]:
        references = sorted(self.references.items())
        return {key: align_words(words, self.hypotheses.get(key, ())) for key, words in references}

    @cached_property
    def counts(self) -> ErrorCounts:
        return ErrorCounts.from_alignments(self.alignments.values())

    def count_word_pairs(self) -> Counter[WordPair]:
        """Count the aligned (ref_word, hyp_word) pairs, including the correct ones."""
        return Counter(pair for pairs in self.alignments.values() for pair in pairs)

    def count_errors_by_speaker(self, speakers: Mapping[str, str]) -> dict[str, ErrorCounts]:
        speaker_alignments = defaultdict(list)
        for key, pairs in self.alignments.items():
            speaker_alignments[speakers[key]].append(pairs)
        return {
            speaker: ErrorCounts.from_alignments(speaker_alignments[speaker])
            for speaker in sorted(speaker_alignments)
        }
