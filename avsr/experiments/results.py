"""The files in EXP/decode, which the report reads: unscored hypotheses, and diagnostics."""

import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from avsr.base import (
    ConfigError,
    UserError,
    deserialize,
    read_numbered_lines,
    read_text,
    serialize,
    write_text,
)
from avsr.corpus import get_manifest_path, read_cuts
from avsr.corpus.text import Words
from avsr.experiments.fingerprints import compute_cut_fingerprints

NO_NOISE = "clean"
SELECTION_FILE = "choice.json"  # in the directory of the model that `avsr choose` selected

Modality = Literal["audio", "video", "both"]


@dataclass(frozen=True)
class StreamInfo:
    """Fingerprints that identify one stream in every system that contains it."""

    modality: Modality
    model: str  # of the feature pipeline and the emission model
    features: str  # of the feature pipeline
    inputs: tuple[str, ...] = ()  # of each feature pipeline that this one concatenates


@dataclass(frozen=True)
class Decoding:
    """One system's hypotheses for one split in one condition. The fields are the JSON keys."""

    system: str
    training: str  # clean, multi or matched
    weights: str  # oracle, fixed or blind; empty for one stream
    split: str
    noise: str  # NO_NOISE if none was added, and then `snr` is None
    snr: float | None
    hypotheses: Mapping[str, Words]  # by cut id; a missing cut counts as deletions
    audio_weight: float | None = None  # the audio stream's weight, averaged over frames and cuts
    failures: Mapping[str, str] = field(default_factory=dict)  # the reason, by cut id
    video: str = ""  # the name of the video degradation
    # Empty for another program's hypotheses, and None if the file does not record them.
    streams: tuple[StreamInfo, ...] | None = ()
    # Of the inputs: `references`, `audio` and `video`, and with added noise `sweep` and `noise`.
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    noise_path: str = ""  # the recording whose fingerprint is `noise`

    @property
    def is_external(self) -> bool:
        return self.streams == ()

    @property
    def modalities(self) -> set[Modality]:
        return {stream.modality for stream in self.streams or ()}


@dataclass(frozen=True)
class UtteranceDiagnostics:
    """Each stream's forced alignment and weights for one cut. The fields are the JSON keys."""

    id: str
    condition: str  # for display, such as "white 0 dB"
    words: Words
    alignments: Mapping[str, tuple[tuple[str, float, float], ...]]  # by stream: word, start, end
    weights: Mapping[str, tuple[float, ...]]  # by stream: one per frame
    frame_shift: float = 0.01


def write_decodings(path: Path, decodings: Iterable[Decoding]) -> None:
    """Write one JSON line for each of `decodings`.

    If `path` is in EXP/decode, a decoding with no fingerprints gets those of its split in EXP/cuts.
    """

    @functools.cache
    def compute_fingerprints(split: str) -> dict[str, str]:
        manifest = get_manifest_path(path.absolute().parent.parent / "cuts", split)
        return compute_cut_fingerprints(read_cuts(manifest)) if manifest.exists() else {}

    decodings = (
        replace(d, fingerprints=d.fingerprints or compute_fingerprints(d.split)) for d in decodings
    )
    write_text(path, "".join(map(_format_json_line, decodings)))


def _format_json_line(decoding: Decoding) -> str:
    texts = {cut_id: " ".join(words) for cut_id, words in decoding.hypotheses.items()}
    record = vars(decoding) | {"hypotheses": texts, "failures": dict(decoding.failures)}
    record |= {key: serialize(record[key]) for key in ("streams", "fingerprints")}
    return json.dumps(record, ensure_ascii=False, default=float) + "\n"


def read_decodings(path: Path) -> list[Decoding]:
    decodings = []
    for line_number, line in read_numbered_lines(path):
        try:
            record = json.loads(line)
            hypotheses = {key: tuple(text.split()) for key, text in record["hypotheses"].items()}
            if (streams := record.get("streams")) is not None:
                streams = tuple(StreamInfo(**s | {"inputs": tuple(s["inputs"])}) for s in streams)
            record |= {"hypotheses": hypotheses, "streams": streams}
            record["fingerprints"] = dict(record.get("fingerprints", {}))
            decodings.append(Decoding(**record))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{path}:{line_number} is corrupt: delete the file and decode again."
            ) from None
    return decodings


def write_diagnostics(path: Path, diagnostics: UtteranceDiagnostics) -> None:
    write_text(path, json.dumps(serialize(diagnostics), ensure_ascii=False))


def read_diagnostics(path: Path) -> UtteranceDiagnostics:
    try:
        return deserialize(UtteranceDiagnostics, json.loads(read_text(path)))
    except (ValueError, ConfigError):
        raise UserError(f"{path} is corrupt: delete it and run `avsr inspect` again.") from None
