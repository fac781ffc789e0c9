"""Writing a decoding graph in the text formats of OpenFst and k2."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from avsr.base import write_text
from avsr.graph.fsa import DecodingGraph
from avsr.graph.lexicon import Lexicon
from avsr.graph.openfst import format_fst


def write_graph(directory: Path, graph: DecodingGraph, lexicon: Lexicon) -> None:
    """Write a transducer from `graph.labels` + 1 to word ids, and its two symbol tables."""
    labels, words = graph.labels + 1, np.maximum(graph.words, 0)
    write_text(directory / "graph.fst.txt", format_fst(graph, labels, words))
    write_text(directory / "graph.k2.txt", _format_k2_fsa(graph, labels, words))
    write_text(directory / "labels.txt", _format_symbol_table(get_label_names(graph)))
    write_text(directory / "words.txt", _format_symbol_table(lexicon.words[1:]))


def get_label_names(graph: DecodingGraph) -> list[str]:
    """Name each label by its pdf id in each stream, as in `17` or `17_18`."""
    return ["_".join(map(str, row)) for row in graph.pdf_ids]


def _format_symbol_table(symbols: Iterable[str]) -> str:
    return "".join(f"{symbol} {index}\n" for index, symbol in enumerate(["<eps>", *symbols]))


def _format_k2_fsa(graph: DecodingGraph, labels: np.ndarray, words: np.ndarray) -> str:
    """Add k2's super-final state, and sort by source, then unsigned label, like `k2.arc_sort`."""
    finals = graph.final_states
    columns = [
        np.append(graph.sources, finals),
        np.append(graph.targets, np.full_like(finals, graph.state_count)),
        np.append(labels, np.full_like(finals, -1)),
        np.append(words, np.full_like(finals, -1)),
        np.append(graph.scores, graph.final_scores[finals]),
    ]
    order = np.lexsort([columns[1], columns[2].astype(np.uint32), columns[0]])
    arcs = zip(*(column[order].tolist() for column in columns), strict=True)
    return "".join("{} {} {} {} {:.7g}\n".format(*arc) for arc in arcs) + f"{graph.state_count}\n"
