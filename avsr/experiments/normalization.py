"""Whether an experiment's hypotheses are normalized for scoring."""

from collections.abc import Callable

from avsr.scoring import WerScorer, score_transcripts
from avsr.scoring.wer import Transcripts


def select_score_function(
    references: Transcripts,
) -> Callable[[Transcripts, Transcripts], WerScorer]:
    """Score as `avsr score` does, unless the corpus was prepared with its case and punctuation."""
    normalized = score_transcripts(references, {}).references
    is_normalized = all("".join(normalized[key]) == "".join(references[key]) for key in references)
    return score_transcripts if is_normalized else WerScorer
