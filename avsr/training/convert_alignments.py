"""Convert a model's alignments to another lexicon, to build a tree or to train on them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from avsr.base import Executor, Floats, Ints, UserError, split_into_chunks
from avsr.corpus import Utterance
from avsr.decoding import Engine
from avsr.features import AudioVisualInput
from avsr.graph import Lang, LangConfig, Lexicon
from avsr.graph.fsa import NO_WORD, SILENCE
from avsr.graph.topology import EXIT
from avsr.graph.tree import Triphone, get_triphones
from avsr.recognition import Recognizer
from avsr.training.alignments import CUTS_PER_TASK, Aligner, get_single_stream
from avsr.training.conditions import TrainingExample

# By triphone and state index: the frame count, then the sums of features and of their squares.
TreeStats = dict[tuple[Triphone, int], Floats]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class AlignedWord:
    """A word or a silence in a forced alignment."""

    word: str
    pronunciation_index: int
    features: Floats  # (frames, dims) the input of the alignment model
    positions: Floats  # (frames,) in [0, 1), where each HMM state covers an equal interval

    def get_units(self, lexicon: Lexicon) -> tuple[int, ...]:
        pronunciations = lexicon.pronunciations[lexicon.word_ids[self.word]]
        return pronunciations[min(self.pronunciation_index, len(pronunciations) - 1)]

    def get_state_indices(self, state_count: int) -> Ints:
        """Map each frame to a state of an HMM of this word that has `state_count` states."""
        return (self.positions * state_count).astype(int)


def make_converting_aligner(
    model: Recognizer, lexicon: Lexicon, examples: Sequence[TrainingExample], engine: Engine
) -> Aligner:
    """Return an aligner that maps a single-stream `model`'s alignments to pdfs of `lexicon`."""
    _require_convertible(model, lexicon, [cut for cut, _ in examples])
    return partial(_convert_alignment, model, lexicon, engine)


def build_tied_lang(
    config: LangConfig,
    model: Recognizer,
    cuts: Sequence[Utterance],
    engine: Engine,
    executor: Executor,
) -> Lang:
    """Build the lang of `config` with tied triphone states, from `model`'s alignments of `cuts`."""
    transcripts = [cut.words for cut in cuts]
    monophones = config.build_untied_lexicon(transcripts)
    if all(len(units) == 1 for variants in monophones.pronunciations for units in variants):
        return config.compile_lang(monophones, transcripts)
    _require_convertible(model, monophones, cuts)
    chunks = split_into_chunks([cut for cut in cuts if not cut.load_error], CUTS_PER_TASK)
    task = partial(_accumulate_tree_stats, model, monophones, engine)
    stats: TreeStats = {}
    for chunk_stats in executor.map(task, chunks, "Tree statistics"):
        for key, sums in chunk_stats.items():
            stats[key] = stats.get(key, 0) + sums
    if not stats:
        raise UserError(f"`{model.info.system}` could align none of the cuts: give another model.")
    tree = config.tying.build_tree(monophones, stats)
    lexicon = tree.tie_lexicon(monophones)
    log.info("Tied %d observed triphone states into %d pdfs.", len(stats), lexicon.pdf_count)
    return config.compile_lang(lexicon, transcripts, tree)


def _require_convertible(model: Recognizer, lexicon: Lexicon, cuts: Sequence[Utterance]) -> None:
    name, model_lexicon = model.info.system, model.graph_compiler.lexicon
    get_single_stream(model)
    words = (word for cut in cuts for word in cut.words)
    model_lexicon.require_known_words(words, "The manifest", f"train `{name}` on these cuts")
    if bool(model_lexicon.unit_pdf_ids[SILENCE]) != bool(lexicon.unit_pdf_ids[SILENCE]):
        raise UserError(f"`silence_states` must be 0 in both the lang and `{name}`, or in neither.")


def _convert_alignment(
    model: Recognizer, lexicon: Lexicon, engine: Engine, cut: Utterance, av_input: AudioVisualInput
) -> Ints | None:
    segments = []
    for word in _align_words(model, engine, cut, av_input):
        pdf_ids = [pdf for unit in word.get_units(lexicon) for pdf in lexicon.unit_pdf_ids[unit]]
        segments.append(np.take(pdf_ids, word.get_state_indices(len(pdf_ids))))
    return np.concatenate(segments) if segments else None


def _accumulate_tree_stats(
    model: Recognizer, monophones: Lexicon, engine: Engine, cuts: Sequence[Utterance]
) -> TreeStats:
    stats: TreeStats = {}
    for cut in cuts:
        for word in _align_words(model, engine, cut, AudioVisualInput.from_utterance(cut)):
            units, features = word.get_units(monophones), word.features
            triphones = get_triphones([monophones.units[unit] for unit in units])
            keys = [
                (triphone, index)
                for triphone, unit in zip(triphones, units, strict=True)
                for index in range(len(monophones.unit_pdf_ids[unit]))
            ]
            rows = np.column_stack(
                [np.ones(len(features)), features, np.square(features, dtype=float)]
            )
            indices, starts = np.unique(word.get_state_indices(len(keys)), return_index=True)
            for index, sums in zip(indices, np.add.reduceat(rows, starts), strict=True):
                stats[keys[index]] = stats.get(keys[index], 0) + sums
    return stats


def _align_words(
    model: Recognizer, engine: Engine, cut: Utterance, av_input: AudioVisualInput
) -> Iterator[AlignedWord]:
    """Yield the words and silences of `cut` in order, or nothing if alignment fails."""
    topology, lexicon = model.graph_compiler.topology, model.graph_compiler.lexicon
    graph = model.graph_compiler.compile_training_graph(cut.words)
    if (path := model.streams[0].find_best_path(av_input, graph, engine)) is None:
        return
    word_ids, transition_ids = graph.words[path.arcs], graph.transition_ids[path.arcs]
    sources, targets = topology.sources[transition_ids], topology.targets[transition_ids]
    frame_units = np.searchsorted(topology.unit_offsets, sources, side="right") - 1
    for start, end in pairwise([*np.flatnonzero(word_ids != NO_WORD), len(word_ids)]):
        frames, word_id = slice(start, end), word_ids[start]
        units = tuple(frame_units[frames][targets[frames] == EXIT].tolist())
        boundaries = np.append(0, 1 + np.flatnonzero(targets[frames] != sources[frames]))
        centers = np.arange(end - start) + 0.5
        positions = np.interp(centers, boundaries, np.linspace(0, 1, len(boundaries)))
        index = lexicon.pronunciations[word_id].index(units)
        yield AlignedWord(lexicon.words[word_id], index, path.features[frames], positions)
