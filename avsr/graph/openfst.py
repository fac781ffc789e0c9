"""Conversion of acceptors to and from OpenFst, and the OpenFst algorithms that are used on them.

Label l is l + 1 in OpenFst, where 0 is epsilon. OpenFst's costs are negated scores.
"""

from collections.abc import Iterable, Iterator

import kaldifst
import numpy as np

from avsr.graph.fsa import Fsa


def format_fst(fsa: Fsa, *labels: np.ndarray) -> str:
    """Format for `fstcompile`, with one array of `labels` for an acceptor or two for an FST."""
    order = np.argsort(fsa.sources, kind="stable")  # the first line defines the start state
    columns = [fsa.sources, fsa.targets, *labels, 0 - fsa.scores]
    line_format = "%s " * (len(columns) - 1) + "%.7g\n"
    arcs = zip(*(column[order].tolist() for column in columns), strict=True)
    finals = (f"{state} {0 - fsa.final_scores[state]:.7g}\n" for state in fsa.final_states)
    return "".join([*(line_format % arc for arc in arcs), *finals])


def to_openfst(fsa: Fsa) -> kaldifst.StdVectorFst:
    return kaldifst.compile(format_fst(fsa, fsa.labels + 1), acceptor=True)


def from_openfst(fst: kaldifst.StdVectorFst) -> Fsa:
    """Convert to an acceptor whose labels and word ids are the input labels of `fst`."""
    lines = fst.to_str(show_weight_one=True, fst_field_separator=" ").splitlines()
    arcs, finals = _parse_columns(lines, 5), _parse_columns(lines, 2)
    state_ids = np.arange(fst.num_states, dtype=np.int32)  # swaps the start state with state 0
    state_ids[[0, fst.start]] = fst.start, 0
    sources, targets, labels = arcs[:3].astype(np.int32)
    final_scores = np.full(fst.num_states, -np.inf, np.float32)
    final_scores[state_ids[finals[0].astype(int)]] = -finals[1]
    scores = -arcs[4].astype(np.float32)
    return Fsa(state_ids[sources], state_ids[targets], labels - 1, labels - 1, scores, final_scores)


def connect(fsa: Fsa) -> Fsa:
    """Remove the states that are on no successful path."""
    fst = to_openfst(fsa)
    kaldifst.connect(fst)
    return from_openfst(fst)


def is_determinizable(fsa: Fsa, max_states: int) -> bool:
    """Return whether determinization, which can be exponential, needs < `max_states` states."""
    fst = to_openfst(fsa)
    kaldifst.rmepsilon(fst)
    return bool(kaldifst.determinize(fst, nstate=max_states).num_states < max_states)


def determinize(fsa: Fsa) -> Fsa:
    """Remove epsilons, determinize in the tropical semiring, and minimize."""
    return next(iter_pruned_determinizations(fsa, [np.inf]))


def iter_pruned_determinizations(fsa: Fsa, beams: Iterable[float]) -> Iterator[Fsa]:
    """Yield `determinize(fsa)` pruned with each of `beams`, relative to the best path."""
    fst = to_openfst(fsa)
    kaldifst.rmepsilon(fst)
    for beam in beams:
        pruned = kaldifst.determinize(fst, weight=str(beam) if beam < np.inf else "")
        kaldifst.connect(pruned)
        kaldifst.minimize_encoded(pruned)
        yield from_openfst(pruned)


def _parse_columns(lines: list[str], field_count: int) -> np.ndarray:
    """Parse the `lines` that have `field_count` fields into a (field_count, lines) array."""
    text = " ".join([line for line in lines if line.count(" ") == field_count - 1])
    return np.fromstring(text, sep=" ").reshape(-1, field_count).T
