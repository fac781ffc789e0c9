"""Interpolated Kneser-Ney n-gram estimation, with one discount D per order.

P(w | h) = (c(hw) - D) / c(h) + b(h) P(w | h'), where h' is h without its first word and b(h) is
the discounted probability mass. Below the highest order, c is the continuation count: the number
of distinct preceding words.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

BOS, EOS = "<s>", "</s>"
NGram = tuple[str, ...]
Counts = Counter[NGram]


def estimate_arpa(sentences: Iterable[Sequence[str]], order: int, min_count: int = 1) -> str:
    """Return the model in ARPA format, pruning n-grams with n >= 3 and count < `min_count`."""
    raw_counts = _count_ngrams(sentences, order)
    probs: list[dict[NGram, float]] = [{(): 1 / (len(raw_counts[0]) - 1)}]
    backoffs: dict[NGram, float] = {}
    for n, counts in enumerate(_count_continuations(raw_counts), start=1):
        discount = _estimate_discount(counts)
        history_counts, history_mass = Counts(), defaultdict[NGram, float](float)
        for ngram, count in counts.items():
            history_counts[ngram[:-1]] += count
        discounted = {
            ngram: (count - discount) / history_counts[ngram[:-1]]
            for ngram, count in counts.items()
            if n < 3 or raw_counts[n - 1][ngram] >= min_count
        }
        for ngram, prob in discounted.items():
            history_mass[ngram[:-1]] += prob
        backoffs |= {history: 1 - mass for history, mass in history_mass.items()}
        probs.append({g: p + backoffs[g[:-1]] * probs[-1][g[1:]] for g, p in discounted.items()})
    probs[1][BOS,] = 1e-99
    return _format_arpa([table for table in probs[1:] if table], backoffs)


def _count_ngrams(sentences: Iterable[Sequence[str]], order: int) -> list[Counts]:
    counts_by_order = [Counts() for _ in range(order)]
    for sentence in sentences:
        words = (BOS, *(word for word in sentence if word not in (BOS, EOS)), EOS)
        for n, counts in enumerate(counts_by_order, start=1):
            counts.update(zip(*(words[shift:] for shift in range(n)), strict=False))
    return counts_by_order


def _count_continuations(raw_counts: Sequence[Counts]) -> list[Counts]:
    """Keep the raw counts of the highest order, and of n-grams that start with BOS."""
    counts = [Counts(g[1:] for g in higher) for higher in raw_counts[1:]] + [raw_counts[-1].copy()]
    for continuations, raw in zip(counts[:-1], raw_counts, strict=False):
        continuations.update({ngram: count for ngram, count in raw.items() if ngram[0] == BOS})
    del counts[0][BOS,]
    return counts


def _estimate_discount(counts: Counts) -> float:
    """Return n1 / (n1 + 2 n2), with add-one smoothing of the counts of counts n1 and n2."""
    counts_of_counts = Counter(counts.values())
    return (counts_of_counts[1] + 1) / (counts_of_counts[1] + 2 * counts_of_counts[2] + 3)


def _format_arpa(probs: Sequence[dict[NGram, float]], backoffs: dict[NGram, float]) -> str:
    lines = ["\\data\\", *(f"ngram {n}={len(table)}" for n, table in enumerate(probs, start=1))]
    for n, table in enumerate(probs, start=1):
        lines += ["", f"\\{n}-grams:"]
        for ngram, prob in table.items():
            backoff = f"\t{math.log10(backoffs[ngram]):.6f}" if ngram in backoffs else ""
            lines.append(f"{math.log10(prob):.6f}\t{' '.join(ngram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])
