"""sclite's `trn` format: `words... (id)` on each line, with alternations such as { a / b / @ }."""

import re
from collections.abc import Sequence
from pathlib import Path

from avsr.base import UserError
from avsr.corpus.text import Words, normalised

NumberedLines = Sequence[tuple[int, str]]

# CMU Sphinx writes a score after the id.
_TRAILING_ID = re.compile(r"\(\s*([^\s()]+)(?: -?\d+)?\s*\)$")
_ALTERNATION = re.compile(r"\{([^{}/]*/[^{}]*)\}")
_ID_CHARACTER = re.compile(r"[\d_-]")
_COMMENT, _NULL_WORD = ";;", "@"


def is_trn(path: Path, lines: NumberedLines) -> bool:
    """Return whether the `lines` of `path` end with their ids, and do not start with them."""
    texts = [line for _, line in lines if not line.startswith(_COMMENT)]
    ids = [match[1] for text in texts if (match := _TRAILING_ID.search(text))]
    if not ids or path.suffix.lower() == ".trn":
        return bool(ids)
    # A line of a Kaldi file may end with a remark, such as (laughs).
    first_fields = [text.split()[0] for text in texts]
    return 2 * len(ids) > len(texts) and _score_ids(ids) >= _score_ids(first_fields)


def _score_ids(fields: Sequence[str]) -> tuple[bool, bool]:
    """Return a key that is greater if `fields` are more likely to be utterance ids."""
    return all(map(_ID_CHARACTER.search, fields)), len(set(fields)) == len(fields)


def convert_to_kaldi(path: Path, lines: NumberedLines) -> NumberedLines:
    """Move the id of each of `lines` to its start, and remove comments."""
    converted = []
    for line_number, line in lines:
        if line.startswith(_COMMENT):
            continue
        if not (match := _TRAILING_ID.search(line)):
            raise UserError(
                f"{path}:{line_number} has no id: end each line of a trn file with `(id)`."
            )
        text = line[: match.start()]
        if re.search(r"\{[^}]*\{", text):
            raise UserError(f"{path}:{line_number} has nested alternations: write them as one.")
        converted.append((line_number, f"{match[1]} {text}"))
    return converted


def select_alternatives(reference: Words, hypothesis: Words, normalize: bool) -> Words:
    """Replace each alternation in `reference` so as to minimize the errors of `hypothesis`."""
    parts = _ALTERNATION.split(" ".join(reference))
    if len(parts) == 1:
        return reference
    tokenize = normalised if normalize else str.split
    hyp_words = tokenize(" ".join(hypothesis))
    # For each prefix of the hypothesis: the minimum edit distance, and the reference that has it.
    row = [(length, "") for length in range(len(hyp_words) + 1)]
    for index, part in enumerate(parts):
        texts = part.replace(_NULL_WORD, "").split("/") if index % 2 else [part]
        rows = [_extend_row(row, text, tokenize(text), hyp_words) for text in texts]
        row = [min(cells, key=lambda cell: cell[0]) for cells in zip(*rows, strict=True)]
    return tuple(row[-1][1].split())


def _extend_row(
    row: list[tuple[int, str]], text: str, ref_words: Sequence[str], hyp_words: Sequence[str]
) -> list[tuple[int, str]]:
    """Advance a row of the Levenshtein table by `ref_words`, the tokens of `text`."""
    for ref_word in ref_words:
        previous, row = row, [(row[0][0] + 1, row[0][1])]
        for index, hyp_word in enumerate(hyp_words):
            steps = (previous[index], ref_word != hyp_word), (previous[index + 1], 1), (row[-1], 1)
            row.append(min((distance + cost, prefix) for (distance, prefix), cost in steps))
    return [(distance, f"{prefix} {text}") for distance, prefix in row]
