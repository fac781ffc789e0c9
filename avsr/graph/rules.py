"""A rule grammar: a text file with one regular expression over words on each line.

$digit = zero | one | two        # defines a variable for the following lines
(call | dial) $digit+ [please]   # alternatives, one or more, optional; * is zero or more
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from avsr.base import UserError, prefix_errors, read_numbered_lines
from avsr.corpus.text import split_tokens
from avsr.graph.compilation import check_arc_limit
from avsr.graph.fsa import EPSILON, Arc, Fsa
from avsr.graph.grammar import Grammar, Transcripts, collect_words
from avsr.graph.openfst import determinize, is_determinizable
from avsr.graph.vocabulary import Vocabulary

TOKEN = re.compile(r"[|()\[\]+*={}]|[^\s|()\[\]+*={}]+")
CLOSING_BRACKETS = {"(": ")", "[": "]"}
MAX_DEPTH = 100  # of a `Pattern` tree; a pair of brackets adds 3
MAX_OPTIONALS = 200  # per sentence; epsilon removal is quadratic in their number
MAX_ADDED_STATES = 30_000  # by determinization


@dataclass(frozen=True, eq=False)
class Pattern:
    """A node of the syntax tree. A string is a word as written; an empty sequence is epsilon."""

    operator: Literal["sequence", "union", "repeat"]
    children: tuple["Pattern | str", ...] = ()

    @cached_property
    def words(self) -> set[str]:
        return set().union(*({c} if isinstance(c, str) else c.words for c in self.children))

    @cached_property
    def node_count(self) -> int:
        """The size of the expanded tree, which approximates the FSA's arc count."""
        return 1 + sum(
            len(split_tokens(c)) if isinstance(c, str) else c.node_count for c in self.children
        )

    @cached_property
    def depth(self) -> int:
        return 1 + max((c.depth for c in self.children if isinstance(c, Pattern)), default=0)

    @cached_property
    def optional_count(self) -> int:
        """The maximum number of optional items in one sentence."""
        counts = [0 if isinstance(c, str) else c.optional_count for c in self.children] or [1]
        return max(counts) if self.operator == "union" else sum(counts)

    def to_optional(self) -> "Pattern":
        return Pattern("union", (self, Pattern("sequence")))


@dataclass(frozen=True)
class RuleGrammar(Grammar, name="rules"):
    """Read from `file`. After any prefix, all allowed continuations are equally probable."""

    file: Path

    def get_vocabulary(self, transcripts: Transcripts, known_words: Vocabulary) -> set[str]:
        return collect_words(known_words.tokenize([text]) for text in self._pattern.words)

    def build_fsa(self, word_ids: Mapping[str, int], transcripts: Transcripts) -> Fsa:
        check_arc_limit(self._pattern.node_count)
        tokenize = Vocabulary(word_ids).tokenize
        labels = {text: [word_ids[w] for w in tokenize([text])] for text in self._pattern.words}
        fsa = Fsa.from_arcs(_iter_arcs(self._pattern, 0, 1, labels, itertools.count(2)), {1: 0.0})
        max_states = fsa.state_count + MAX_ADDED_STATES
        if self._pattern.optional_count > MAX_OPTIONALS or not is_determinizable(fsa, max_states):
            raise UserError(
                f"{self.file} has patterns that overlap in too many ways, or over {MAX_OPTIONALS} "
                "optional items in a sentence: simplify it, or use an n-gram."
            )
        fsa = determinize(fsa)
        is_final = np.isfinite(fsa.final_scores)
        out_degrees = np.bincount(fsa.sources, minlength=fsa.state_count) + is_final
        scores = -np.log(out_degrees, dtype=np.float32)
        return replace(fsa, scores=scores[fsa.sources], final_scores=fsa.final_scores + scores)

    @cached_property
    def _pattern(self) -> Pattern:
        variables: dict[str, Pattern] = {}
        sentences = []
        for line_number, tokens in _read_statements(self.file):
            with prefix_errors(f"{self.file}, line {line_number}"):
                if tokens[1:2] != ["="] or not tokens[0].startswith("$"):
                    # A final period ends the sentence, even if the lexicon has an abbreviation.
                    tokens[-1] = tokens[-1].removesuffix(".") or "."
                    sentences.append(_Parser(tokens, variables).parse_union())
                elif tokens[0].lower() in variables:
                    raise UserError(f"{tokens[0]} is already defined; join the definitions with |.")
                else:
                    variables[tokens[0].lower()] = _Parser(tokens[2:], variables).parse_union()
        if not sentences:
            raise UserError(
                f"{self.file} allows no sentence: add a line that is not `$name = ...`."
            )
        return Pattern("union", tuple(sentences))


def _read_statements(path: Path) -> list[tuple[int, list[str]]]:
    """Return (line number, tokens). A leading or trailing `|` continues a statement."""
    statements: list[tuple[int, list[str]]] = []
    for line_number, line in read_numbered_lines(path):
        tokens = TOKEN.findall(re.sub(r"(^|\s)#.*", "", line))
        if tokens and statements and "|" in (tokens[0], statements[-1][1][-1]):
            statements[-1][1].extend(tokens)
        elif tokens:
            statements.append((line_number, tokens))
    return statements


class _Parser:
    """A recursive descent parser of one expression."""

    def __init__(self, tokens: list[str], variables: Mapping[str, Pattern]) -> None:
        self._variables = variables
        self._stack = ["", *reversed(tokens)]  # the next token is last; "" marks the end

    def parse_union(self, terminator: str = "", depth: int = 0) -> Pattern:
        _check_depth(depth)
        alternatives = [self._parse_sequence(depth)]
        while (token := self._stack.pop()) == "|":
            alternatives.append(self._parse_sequence(depth))
        if token != terminator:
            raise UserError(
                f"a {terminator} is missing." if terminator else f"remove the unmatched {token}."
            )
        return Pattern("union", tuple(alternatives))

    def _parse_sequence(self, depth: int) -> Pattern:
        items = []
        while self._stack[-1] not in ("", "|", ")", "]"):
            item = self._parse_item(depth)
            if self._stack[-1] in ("+", "*"):
                repeat = Pattern("repeat", (item,))
                item = repeat if self._stack.pop() == "+" else repeat.to_optional()
            items.append(item)
        if not (sequence := Pattern("sequence", tuple(items))).words:
            raise UserError("an alternative has no words; write an optional item as [words].")
        return sequence

    def _parse_item(self, depth: int) -> Pattern:
        token = self._stack.pop()
        if token in CLOSING_BRACKETS:
            group = self.parse_union(CLOSING_BRACKETS[token], depth + 3)
            return group if token == "(" else group.to_optional()
        if token in ("+", "*", "=", "{", "}"):
            raise UserError(f"unexpected {token}; write `$name = words`, or `word+` to repeat.")
        if not token.startswith("$"):
            return Pattern("sequence", (token,) if split_tokens(token) else ())
        if (name := token.lower().rstrip(".,;:!?")) not in self._variables:
            raise UserError(f"define {token} on an earlier line, as `{token} = words`.")
        _check_depth(depth + self._variables[name].depth)
        return self._variables[name]


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UserError("the expression is nested too deeply; write it with fewer levels.")


def _iter_arcs(
    pattern: Pattern | str,
    start: int,
    end: int,
    labels: Mapping[str, Sequence[int]],
    new_states: Iterator[int],
) -> Iterator[Arc]:
    """Yield the arcs of Thompson's construction. No arc enters `start` or leaves `end`."""
    if isinstance(pattern, str):
        states = [start, *(next(new_states) for _ in labels[pattern][1:]), end]
        for label, source, target in zip(labels[pattern], states, states[1:], strict=False):
            yield source, target, label, label, 0.0
    elif pattern.operator == "union":
        for child in pattern.children:
            yield from _iter_arcs(child, start, end, labels, new_states)
    elif pattern.operator == "repeat":
        first, last = next(new_states), next(new_states)
        for source, target in (start, first), (last, first), (last, end):
            yield source, target, EPSILON, EPSILON, 0.0
        yield from _iter_arcs(pattern.children[0], first, last, labels, new_states)
    elif pattern.children:
        states = [start, *(next(new_states) for _ in pattern.children[1:]), end]
        for child, source, target in zip(pattern.children, states, states[1:], strict=False):
            yield from _iter_arcs(child, source, target, labels, new_states)
    else:
        yield start, end, EPSILON, EPSILON, 0.0
