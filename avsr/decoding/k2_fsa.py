"""Detection of k2, and conversion to its FSAs. Importing this module does not import k2."""

import importlib.util
from typing import TYPE_CHECKING

import numpy as np

from avsr.base import UserError
from avsr.graph import Fsa

if TYPE_CHECKING:
    import k2


def has_k2() -> bool:
    return importlib.util.find_spec("k2") is not None


def require_k2(feature: str) -> None:
    if not has_k2():
        raise UserError(f"{feature} needs k2, which is not installed: see `avsr doctor`.")


def to_k2_fsa(graph: Fsa) -> "k2.Fsa":
    """Convert `graph` to an arc-sorted FSA, in which label l is l + 1 because 0 is epsilon.

    `aux_labels` are word ids, with 0 for none or silence. `graph_arcs` index the arcs of `graph`;
    the final arc from state s has the index arc_count + s.
    """
    require_k2("Conversion to a k2.Fsa")
    import k2
    import torch

    final_states = np.flatnonzero(np.isfinite(graph.final_scores))
    final_labels = np.full(len(final_states), -1)
    scores = np.concatenate([graph.scores, graph.final_scores[final_states]], dtype=np.float32)
    columns = [
        np.concatenate([graph.sources, final_states]),
        np.concatenate([graph.targets, np.full(len(final_states), graph.state_count)]),
        np.concatenate([graph.labels + 1, final_labels]),
        scores.view(np.int32),
        np.concatenate([np.maximum(graph.words, 0), final_labels]),
        np.concatenate([np.arange(len(graph.sources)), len(graph.sources) + final_states]),
    ]
    table = torch.from_numpy(np.array(columns, np.int32).T[np.argsort(columns[0], kind="stable")])
    fsa = k2.Fsa(table[:, :4].contiguous(), aux_labels=table[:, 4].contiguous())
    fsa.graph_arcs = table[:, 5].contiguous()
    return k2.arc_sort(fsa)
