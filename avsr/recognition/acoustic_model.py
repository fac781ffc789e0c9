"""The acoustic model: the streams that score an utterance, and the HMMs that decode the scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from avsr.decoding import Engine
from avsr.features import AudioVisualInput, VisualExtractor
from avsr.graph import GraphCompiler, Lexicon
from avsr.graph.closure import apply_closure
from avsr.recognition.fusion import Fusion, JointDecoding, find_best_hypotheses
from avsr.recognition.hypothesis import Hypothesis
from avsr.recognition.stream import Stream
from avsr.recognition.weights import DecodingParams, UtteranceScores


@dataclass(frozen=True, eq=False)
class AcousticModel:
    streams: tuple[Stream, ...]
    graph_compiler: GraphCompiler
    fusion: Fusion = JointDecoding()

    @property
    def lexicon(self) -> Lexicon:
        return self.graph_compiler.lexicon

    @property
    def uses_audio(self) -> bool:
        return any(stream.uses_audio for stream in self.streams)

    @property
    def visual_extractors(self) -> list[VisualExtractor]:
        return [e for s in self.streams for e in s.pipeline.extractor.get_visual_extractors()]

    @cached_property
    def closure(self) -> "AcousticModel":
        """This model for any number of sentences, including none."""
        return replace(self, graph_compiler=apply_closure(self.graph_compiler))

    def compute_scores(self, av_input: AudioVisualInput) -> UtteranceScores:
        """Compute each stream's log-likelihoods of every pdf."""
        scores = [s.compute_scores(av_input, self.lexicon) for s in self.streams]
        return UtteranceScores(av_input, scores)

    def decode(
        self, scores: UtteranceScores, params: Sequence[DecodingParams], engine: Engine
    ) -> list[Hypothesis | None]:
        """Return the best hypothesis for each of `params`, or None where no path is complete."""
        return self.fusion.decode(self.graph_compiler, scores, params, engine)

    def align(
        self, scores: UtteranceScores, words: Sequence[str], params: DecodingParams, engine: Engine
    ) -> Hypothesis | None:
        """Force-align `words`. Return None if the utterance has too few frames for them."""
        graph = self.graph_compiler.compile_training_graph(words)
        return find_best_hypotheses(self.lexicon, graph, scores, [params], engine)[0]
