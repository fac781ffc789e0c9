"""The graph compiler: a `Lang` and an HMM topology, from which every graph is built."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from avsr.base import compute_fingerprint
from avsr.graph.fit_graphs import allow_fragments, compile_unit_loop
from avsr.graph.fsa import DecodingGraph
from avsr.graph.grammar import Transcripts
from avsr.graph.lang import Lang, LangConfig
from avsr.graph.lexicon import Lexicon
from avsr.graph.topology import Topology
from avsr.graph.tree import PhoneticDecisionTree

MAX_VERIFICATION_ARCS = 5000  # of LG


@dataclass(frozen=True, eq=False)
class GraphCompiler:
    lang: Lang
    topology: Topology

    @classmethod
    def from_lang(cls, lang: Lang) -> "GraphCompiler":
        """Create a single-stream compiler with the initial transition probabilities."""
        return cls(lang, Topology.from_units(lang.lexicon.unit_pdf_ids))

    @property
    def lexicon(self) -> Lexicon:
        return self.lang.lexicon

    @cached_property
    def decoding_graph(self) -> DecodingGraph:
        return _compile_decoding_graph(
            _GraphCacheKey(compute_fingerprint(self.lang.lg, self.topology), self)
        )

    @cached_property
    def verification_graphs(self) -> tuple[DecodingGraph, DecodingGraph]:
        """Single-stream graphs of the grammar's sentences, and of any fragments of them.

        A large grammar accepts almost any speech, so the much smaller unit loop serves as both.
        """
        if len(self.lang.lg.sources) > MAX_VERIFICATION_ARCS:
            return (compile_unit_loop(self.lexicon.unit_pdf_ids),) * 2
        sentences, fragments = map(self.from_lang, (self.lang, allow_fragments(self.lang)))
        return sentences.decoding_graph, fragments.decoding_graph

    @property
    def summary(self) -> str:
        lexicon, arc_count = self.lexicon, len(self.decoding_graph.sources)
        return (
            f"{len(lexicon.words) - 1:,} words, {len(lexicon.units):,} units, "
            f"{lexicon.pdf_count:,} states, and a graph of {arc_count:,} arcs"
        )

    def compile_training_graph(self, words: Sequence[str]) -> DecodingGraph:
        return self.topology.compile_graph(self.lang.compile_transcript(words))

    def to_multi_stream(self, stream_count: int, asynchrony: int) -> "GraphCompiler":
        """Convert single-stream HMMs to multi-stream HMMs, or product HMMs if `asynchrony` > 0."""
        topology = Topology.from_units(
            self.lexicon.unit_pdf_ids, stream_count, asynchrony, self.topology.self_loop_probs
        )
        return GraphCompiler(self.lang, topology)

    def with_vocabulary(self, config: LangConfig, transcripts: Transcripts) -> "GraphCompiler":
        """Return a compiler for the words and the grammar of `config`, with the same pdf ids."""
        tree = self.lang.tree or PhoneticDecisionTree.from_monophones(self.lexicon)
        untied_lexicon = config.build_untied_lexicon(transcripts, self.lexicon.words[1:])
        lexicon = tree.tie_lexicon(untied_lexicon, self.lexicon)
        topology = self.topology.add_units(lexicon.unit_pdf_ids[len(self.lexicon.units) :])
        return GraphCompiler(config.compile_lang(lexicon, transcripts, self.lang.tree), topology)


@dataclass(frozen=True)
class _GraphCacheKey:
    fingerprint: str
    compiler: GraphCompiler = field(compare=False)


@lru_cache(maxsize=16)
def _compile_decoding_graph(key: _GraphCacheKey) -> DecodingGraph:
    """Cache by content: workers unpickle new compilers in each `map`, and a graph takes seconds."""
    return key.compiler.topology.compile_graph(key.compiler.lang.lg)
