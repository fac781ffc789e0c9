"""WER reports in the formats of Kaldi's compute-wer and its `wer_details` directory."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from avsr.base import remove_output, write_text
from avsr.scoring.edit_distance import ErrorCounts, WordPair, compute_error_rate, get_operation
from avsr.scoring.wer import WerScorer

GAP_SYMBOL = "***"


def format_summary(scorer: WerScorer) -> str:
    """Format the three lines of `compute-wer --mode=all`, the confidence interval and the unit."""
    counts, missing_count = scorer.counts, len(scorer.missing_ids)
    low, high = scorer.interval
    sentence_error_rate = compute_error_rate(counts.sentence_errors, counts.sentence_count)
    token_note = scorer.token_note and f"{scorer.token_note}\n"
    return (
        f"%WER {counts.wer:.2f} [ {counts.errors} / {counts.word_count}, {counts.insertions} ins, "
        f"{counts.deletions} del, {counts.substitutions} sub ]"
        f"{' [PARTIAL]' if missing_count else ''}\n"
        f"%SER {sentence_error_rate:.2f} [ {counts.sentence_errors} / {counts.sentence_count} ]\n"
        f"Scored {counts.sentence_count} sentences, {missing_count} not present in hyp.\n"
        f"95% interval of the WER: {low:.2f} to {high:.2f}\n"
        f"{token_note}"
    )


def format_per_utterance(scorer: WerScorer) -> str:
    return "".join(_format_alignment(*entry) for entry in scorer.alignments.items())


def _format_alignment(utterance_id: str, pairs: Sequence[WordPair]) -> str:
    operations = [get_operation(pair)[0].upper() for pair in pairs]
    rows = [
        [utterance_id, "ref", *(ref_word or GAP_SYMBOL for ref_word, _ in pairs)],
        [utterance_id, "hyp", *(hyp_word or GAP_SYMBOL for _, hyp_word in pairs)],
        [utterance_id, "op", *operations],
    ]
    totals = " ".join(str(operations.count(operation)) for operation in "CSID")
    return f"{_format_columns(rows)}{utterance_id} #csid {totals}\n"


def format_per_speaker(scorer: WerScorer, speakers: Mapping[str, str]) -> str:
    groups = [*scorer.count_errors_by_speaker(speakers).items(), ("SUM", scorer.counts)]
    rows = [[name, *_get_speaker_columns(counts)] for name, counts in groups]
    return _format_columns([["SPEAKER", "#SENT", "#WORD", "Sub", "Ins", "Del", "%WER"], *rows])


def _get_speaker_columns(counts: ErrorCounts) -> list[object]:
    edits = counts.substitutions, counts.insertions, counts.deletions
    return [counts.sentence_count, counts.word_count, *edits, f"{counts.wer:.2f}"]


def format_operations(scorer: WerScorer) -> str:
    """Format the count of each word pair, sorted by operation and then by descending count."""
    counts = scorer.count_word_pairs()
    pairs = sorted(counts, key=lambda pair: (get_operation(pair), -counts[pair], pair))
    return _format_columns(
        [get_operation(pair), *(word or GAP_SYMBOL for word in pair), counts[pair]]
        for pair in pairs
    )


def write_details(directory: Path, scorer: WerScorer, speakers: Mapping[str, str] | None) -> None:
    write_text(directory / "wer", format_summary(scorer))
    write_text(directory / "per_utt", format_per_utterance(scorer))
    write_text(directory / "ops", format_operations(scorer))
    if speakers is None:
        remove_output(directory / "per_spk")  # it would be stale
    else:
        write_text(directory / "per_spk", format_per_speaker(scorer, speakers))


def _format_columns(rows: Iterable[Sequence[object]]) -> str:
    cells = [[str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(" ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)
