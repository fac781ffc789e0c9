from .bootstrap import (
    compute_paired_p_value as compute_paired_p_value,
    compute_wer_interval as compute_wer_interval,
)
from .edit_distance import (
    ErrorCounts as ErrorCounts,
    align_words as align_words,
    compute_error_rate as compute_error_rate,
    count_word_errors as count_word_errors,
)
from .kaldi_text import read_transcript_file as read_transcript_file, score_files as score_files
from .normalization import (
    count_token_errors as count_token_errors,
    score_transcripts as score_transcripts,
)
from .verification import VerificationScores as VerificationScores
from .wer import WerScorer as WerScorer
