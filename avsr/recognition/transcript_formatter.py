"""The output of `avsr transcribe`: the best hypothesis, n-best lists and lattices."""

from dataclasses import dataclass, replace
from pathlib import Path

from avsr.base import UserError, write_text
from avsr.recognition.alternatives import Alternatives
from avsr.recognition.output_formats import (
    FORMATS,
    SINGLE_RECORDING_FORMATS,
    format_json,
    format_textgrid,
)
from avsr.recognition.transcription import Transcript


@dataclass(frozen=True)
class TranscriptFormatter:
    output_format: str
    confidence: bool = False
    nbest: int | None = None

    def __post_init__(self) -> None:
        if self.confidence and self.output_format not in ("ctm", "json"):
            raise UserError(
                f"{self.output_format} has no field for confidences: add --format ctm or json."
            )
        if self.nbest and self.output_format in SINGLE_RECORDING_FORMATS:
            raise UserError(
                f"{self.output_format} holds one hypothesis: use --format text, ctm or json."
            )

    def format(self, name: str, transcript: Transcript) -> str:
        if self.nbest:
            segments = _get_segment_ids(name, transcript)
            return "".join(self._format_nbest(*segment, self.nbest) for segment in segments)
        if self.output_format == "textgrid":
            return format_textgrid(name, transcript.words, transcript.duration)
        unscored_words = [replace(word, confidence=None) for word in transcript.words]
        return FORMATS[self.output_format](
            name, transcript.words if self.confidence else unscored_words
        )

    def _format_nbest(self, name: str, alternatives: Alternatives, count: int) -> str:
        """Entries have ids in Kaldi's style: NAME-1, NAME-2 and so on."""
        entries = []
        for rank, entry in enumerate(alternatives.nbest(count), start=1):
            words = alternatives.add_confidences(entry.words) if self.confidence else entry.words
            if self.output_format == "json":
                entries.append(format_json(f"{name}-{rank}", words, score=round(entry.score, 2)))
            else:
                entries.append(FORMATS[self.output_format](f"{name}-{rank}", words))
        return "".join(entries)


def write_lattices(directory: Path, name: str, transcript: Transcript) -> None:
    for segment_id, alternatives in _get_segment_ids(name, transcript):
        write_text(directory / f"{segment_id}.slf", alternatives.to_slf(segment_id))


def _get_segment_ids(name: str, transcript: Transcript) -> list[tuple[str, Alternatives]]:
    """Append to `name` the start of each segment of a long recording, in centiseconds."""
    if len(transcript.alternatives) == 1:
        return [(name, transcript.alternatives[0])]
    return [
        (f"{name}_{100 * segment.start_time:07.0f}", segment) for segment in transcript.alternatives
    ]
