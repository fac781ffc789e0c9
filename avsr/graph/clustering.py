"""Building the phonetic decision tree, with questions from bottom-up clustering of the phones.

The objective is the log-likelihood of each leaf's frames under one diagonal Gaussian. Each HMM
state of each phone has a root, and leaves are split greedily in order of likelihood gain.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from avsr.base import Bools, Floats, Ints, check_ranges
from avsr.graph.lexicon import Lexicon
from avsr.graph.tree import WORD_BOUNDARY, Node, PhoneticDecisionTree, Question, Side, Triphone

VARIANCE_FLOOR = 0.01  # relative to the global variance
# A split must gain this multiple of the BIC penalty, because adjacent frames are correlated. With
# a lower factor, the tree overfits the training words and generalizes poorly to new words.
BIC_FACTOR = 3.0
SIDES: tuple[Side, Side] = (0, 2)
# By (triphone, HMM state index): the concatenated sums of 1, x and x² over its frames.
TriphoneStats = Mapping[tuple[Triphone, int], Floats]


@dataclass(frozen=True)
class StateTyingConfig:
    """Splitting stops at `states` leaves, or earlier if no split passes the BIC threshold."""

    states: int = 2000
    least_frames: int = 100  # minimum frame count of each child of a split

    def __post_init__(self) -> None:
        check_ranges(self, states="[1, inf)", least_frames="[1, inf)")

    def build_tree(self, monophones: Lexicon, stats: TriphoneStats) -> PhoneticDecisionTree:
        table = _TreeStats(monophones, stats, self.least_frames)
        roots = {
            phone: [_Cluster(table.rows[phone, state]) for state in range(len(pdf_ids))]
            for phone, pdf_ids in zip(monophones.units, monophones.unit_pdf_ids, strict=True)
        }
        queue: list[tuple[float, int, _Cluster, _Split]] = []
        new_leaves, tie_breaker = list(itertools.chain(*roots.values())), itertools.count()
        for _ in range(len(new_leaves), self.states):
            for cluster in new_leaves:
                if split := table.find_best_split(cluster.rows):
                    heapq.heappush(queue, (-split.gain, next(tie_breaker), cluster, split))
            if not queue:
                break
            *_, cluster, cluster.split = heapq.heappop(queue)
            new_leaves = [cluster.split.yes, cluster.split.no]
        new_pdf_ids = itertools.count()
        return PhoneticDecisionTree(
            {phone: tuple(root.to_node(new_pdf_ids) for root in roots[phone]) for phone in roots}
        )


@dataclass
class _Cluster:
    rows: list[int]  # of `_TreeStats`
    split: "_Split | None" = None

    def to_node(self, pdf_ids: Iterator[int]) -> Node:
        """Convert to a subtree whose leaves take the next `pdf_ids` in depth-first order."""
        if (split := self.split) is None:
            return next(pdf_ids)
        return Question(
            split.side, split.phones, split.yes.to_node(pdf_ids), split.no.to_node(pdf_ids)
        )


@dataclass(frozen=True)
class _Split:
    gain: float
    side: Side
    phones: tuple[str, ...]
    yes: _Cluster
    no: _Cluster


class _TreeStats:
    """`TriphoneStats` as a matrix, with one row for each observed (triphone, HMM state)."""

    def __init__(self, monophones: Lexicon, stats: TriphoneStats, min_frames: int) -> None:
        keys, self._phones = sorted(stats), np.array([WORD_BOUNDARY, *monophones.units[1:]])
        phone_ids = {monophones.units[0]: 0} | {p: i for i, p in enumerate(self._phones.tolist())}
        self._stats = np.array([stats[key] for key in keys])
        self._triphones = np.array([[phone_ids[p] for p in triphone] for triphone, _ in keys])
        self.rows: dict[tuple[str, int], list[int]] = defaultdict(list)
        for row, (triphone, state) in enumerate(keys):
            self.rows[triphone[1], state].append(row)
        global_stats = self._stats.sum(axis=0)
        self._variance_floor = VARIANCE_FLOOR * _compute_variances(global_stats) + 1e-10
        self._min_frames = min_frames
        self._min_gain = BIC_FACTOR * len(self._variance_floor) * np.log(global_stats[0])
        self._questions = self._cluster_phones(np.array([state for _, state in keys]))

    def find_best_split(self, rows: list[int]) -> _Split | None:
        if len(rows) < 2:
            return None
        answers = np.vstack([self._questions[:, self._triphones[rows, side]] for side in SIDES])
        yes, total = answers @ self._stats[rows], self._stats[rows].sum(axis=0)
        gains = (
            self._compute_log_likelihood(yes)
            + self._compute_log_likelihood(total - yes)
            - self._compute_log_likelihood(total)
        )
        gains[np.minimum(yes[:, 0], total[0] - yes[:, 0]) < self._min_frames] = 0
        if gains.max() <= self._min_gain:
            return None
        best = int(gains.round(6).argmax())  # rounding selects the first of equivalent questions
        side, question = divmod(best, len(self._questions))
        children = (_Cluster(np.array(rows)[answers[best] == a].tolist()) for a in (True, False))
        phones = tuple(self._phones[self._questions[question]].tolist())
        return _Split(gains[best], SIDES[side], phones, *children)

    def _cluster_phones(self, hmm_states: Ints) -> Bools:
        """Return (questions, phones): each single phone, then each agglomerated cluster."""
        singletons = np.eye(len(self._phones), dtype=bool)
        stats = np.zeros((len(singletons), hmm_states.max() + 1, self._stats.shape[1]))
        np.add.at(stats, (self._triphones[:, 1], hmm_states), self._stats)
        observed = 1 + np.flatnonzero(stats[1:, 0, 0])  # excludes silence
        stats, members, questions = stats[observed], singletons[observed], list(singletons)
        costs = np.array([self._compute_merge_costs(stats, index) for index in range(len(stats))])
        for _ in range(len(stats) - 2):
            target, source = np.unravel_index(costs.argmin(), costs.shape)
            stats[target], stats[source] = stats[target] + stats[source], 0
            members[target] |= members[source]
            costs[target] = costs[:, target] = self._compute_merge_costs(stats, int(target))
            costs[source] = costs[:, source] = np.inf
            questions.append(members[target].copy())
        return np.array(questions)

    def _compute_merge_costs(self, stats: Floats, index: int) -> Floats:
        """Return the log-likelihood loss of merging cluster `index` with each other cluster."""
        separate = self._compute_log_likelihood(stats) + self._compute_log_likelihood(stats[index])
        costs = (separate - self._compute_log_likelihood(stats + stats[index])).sum(axis=1)
        costs[index] = costs[stats[:, 0, 0] == 0] = np.inf
        return costs

    def _compute_log_likelihood(self, stats: Floats) -> Floats:
        """Return the Gaussian log-likelihood of `stats`, omitting the constant per-frame term."""
        variances = np.maximum(_compute_variances(stats), self._variance_floor)
        return -0.5 * stats[..., 0] * np.log(variances).sum(axis=-1)


def _compute_variances(stats: Floats) -> Floats:
    means, squares = np.split(stats[..., 1:] / np.maximum(stats[..., :1], 1e-10), 2, axis=-1)
    return squares - means**2
