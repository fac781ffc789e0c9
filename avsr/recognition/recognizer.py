"""The Recognizer: a facade over the acoustic model, decoding parameters and transcriber."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from avsr.base import Storable
from avsr.decoding import Engine, NumbaEngine
from avsr.features import AudioVisualInput, VisualExtractor
from avsr.features.precomputed import has_precomputed_audio
from avsr.graph import GraphCompiler
from avsr.lips import Tracker, create_tracker
from avsr.recognition.acoustic_model import AcousticModel
from avsr.recognition.hypothesis import Hypothesis
from avsr.recognition.input_loading import InputLoader, StreamSelection
from avsr.recognition.offset_estimation import OffsetEstimator
from avsr.recognition.stream import Stream
from avsr.recognition.transcription import Transcriber, Transcript
from avsr.recognition.weights import DecodingParams, UtteranceScores
from avsr.signals import Segmenter, SyncModel


@dataclass(frozen=True)
class SystemInfo:
    """The name and training condition that identify a recognizer in result tables."""

    system: str
    training: Literal["clean", "multi", "matched"] = "clean"
    condition: str | None = None  # the noise condition of a matched system

    @classmethod
    def from_training(cls, system: str, training: str, degraded: bool = False) -> "SystemInfo":
        """`training` is `clean`, `multi` or a condition's name; `degraded` refers to the video."""
        if training not in ("clean", "multi"):
            return cls(system, "matched", training)
        return cls(system, "matched" if degraded else "clean" if training == "clean" else "multi")


@dataclass(frozen=True, eq=False)
class Recognizer(Storable):
    """Everything needed to go from a media file to words, stored as one movable directory."""

    type_tag = "recognizer"

    info: SystemInfo
    acoustic_model: AcousticModel
    tracker: Tracker
    params: DecodingParams = DecodingParams()  # used when the noise condition is unknown
    # The oracle parameters by condition name, and the best constant weights under `fixed`.
    params_by_condition: Mapping[str, DecodingParams] = field(default_factory=dict)
    sync_model: SyncModel | None = None  # only with both audio and visual streams
    segmenter: Segmenter = Segmenter()
    # Whether `avsr decode` corrects offsets and mirroring, and rejects, as `transcribe` does.
    decodes_as_transcriber: bool = False

    def transcribe(
        self, file: str | PathLike[str], streams: StreamSelection = "both", lattices: bool = False
    ) -> Transcript:
        """Recognize a video or audio `file`. `str()` of the result is the sentence.

        With `lattices`, words have confidences and the result has `alternatives`.
        """
        return self.create_transcriber(streams, lattices=lattices)(Path(file))

    def create_transcriber(
        self,
        streams: StreamSelection = "both",
        engine: Engine = NumbaEngine(),  # noqa: B008
        sync: bool = True,
        lattices: bool = False,
    ) -> Transcriber:
        """Return a transcriber of files. With `sync`, it corrects audio-video offsets."""
        offset_estimator = self.create_offset_estimator(engine) if sync else None
        model = self.acoustic_model
        loader = InputLoader(model, self.tracker, self.sync_model, streams, offset_estimator)
        return Transcriber(model, self.params, self.segmenter, loader, engine, lattices)

    def create_offset_estimator(self, engine: Engine | None) -> OffsetEstimator:
        model = self.acoustic_model
        return OffsetEstimator(self.sync_model, model, self.params, self.segmenter, engine)

    def with_tracker(self, name: str | None = None, face: int | None = None) -> "Recognizer":
        """Return a copy with the tracker `name` (or YAML file), following `face` from the left."""
        tracker = create_tracker(name) if name else self.tracker
        return replace(self, tracker=tracker.with_options(face=face) if face else tracker)

    def replace_acoustic_model(self, **changes: Any) -> "Recognizer":
        """Return a copy with `changes` to the fields of `acoustic_model`."""
        return replace(self, acoustic_model=replace(self.acoustic_model, **changes))

    @property
    def streams(self) -> tuple[Stream, ...]:
        return self.acoustic_model.streams

    @property
    def graph_compiler(self) -> GraphCompiler:
        return self.acoustic_model.graph_compiler

    @property
    def uses_audio(self) -> bool:
        return self.acoustic_model.uses_audio

    @property
    def visual_extractors(self) -> list[VisualExtractor]:
        return self.acoustic_model.visual_extractors

    @property
    def has_precomputed_audio(self) -> bool:
        """Whether a stream reads attached arrays of the audio, to which no noise can be added."""
        return any(has_precomputed_audio(stream.pipeline.extractor) for stream in self.streams)

    def compute_scores(self, av_input: AudioVisualInput) -> UtteranceScores:
        return self.acoustic_model.compute_scores(av_input)

    def decode(self, scores: UtteranceScores, engine: Engine) -> Hypothesis | None:
        """Return the best hypothesis under `params`, or None if no path is complete."""
        return self.acoustic_model.decode(scores, [self.params], engine)[0]

    def align(
        self, scores: UtteranceScores, words: Sequence[str], engine: Engine
    ) -> Hypothesis | None:
        """Force-align `words` under `params`. Return None if there are too few frames."""
        return self.acoustic_model.align(scores, words, self.params, engine)
