"""The phonetic decision tree, which maps a word-internal triphone to its pdf ids."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from avsr.base import UserError, format_list
from avsr.graph.lexicon import Lexicon

WORD_BOUNDARY = "#"  # the context before a word's first phone and after its last
Triphone = tuple[str, str, str]  # left context, central phone, right context
Side = Literal[0, 2]  # the index of a context in a Triphone


@dataclass(frozen=True)
class Question:
    """An internal node: is `triphone[side]` in `phones`?"""

    side: Side
    phones: tuple[str, ...]
    yes: "Node"
    no: "Node"


Node = int | Question  # a leaf is a pdf id


@dataclass(frozen=True)
class PhoneticDecisionTree:
    roots: Mapping[str, tuple[Node, ...]]  # by central phone: one for each HMM state

    @classmethod
    def from_monophones(cls, lexicon: Lexicon) -> "PhoneticDecisionTree":
        """Create the context-independent tree of an untied `lexicon`."""
        return cls(dict(zip(lexicon.units, lexicon.unit_pdf_ids, strict=True)))

    def get_pdf_ids(self, triphone: Triphone) -> tuple[int, ...]:
        return tuple(_find_leaf(root, triphone) for root in self.roots[triphone[1]])

    def tie_lexicon(self, monophones: Lexicon, base_lexicon: Lexicon | None = None) -> Lexicon:
        """Convert `monophones` to triphones. Triphones with equal pdf ids become one unit.

        The units of `base_lexicon`, which this tree must have tied, keep their ids.
        """
        if unknown := sorted(set(monophones.units) - self.roots.keys()):
            raise UserError(
                f"The model has no HMM for {format_list(unknown)}: use the `units` (words, letters "
                "or phones) and the lexicon that it was trained with, or train it again."
            )
        silence = self.get_pdf_ids((WORD_BOUNDARY, monophones.units[0], WORD_BOUNDARY))
        names = list(base_lexicon.units if base_lexicon else monophones.units[:1])
        base_pdf_ids = base_lexicon.unit_pdf_ids if base_lexicon else [silence]
        ids_by_pdfs = {pdf_ids: unit_id for unit_id, pdf_ids in enumerate(base_pdf_ids)}

        @functools.cache
        def get_unit_id(triphone: Triphone) -> int:
            unit_id = ids_by_pdfs.setdefault(self.get_pdf_ids(triphone), len(names))
            if unit_id == len(names):
                is_split = any(isinstance(root, Question) for root in self.roots[triphone[1]])
                names.append("{}-{}+{}".format(*triphone) if is_split else triphone[1])
            return unit_id

        pronunciations = tuple(
            tuple(
                tuple(map(get_unit_id, get_triphones([monophones.units[p] for p in variant])))
                for variant in variants
            )
            for variants in monophones.pronunciations
        )
        return replace(
            monophones,
            pronunciations=pronunciations,
            units=tuple(names),
            unit_pdf_ids=tuple(ids_by_pdfs),
        )


def get_triphones(phones: Sequence[str]) -> list[Triphone]:
    return list(zip([WORD_BOUNDARY, *phones], phones, [*phones[1:], WORD_BOUNDARY], strict=False))


def _find_leaf(node: Node, triphone: Triphone) -> int:
    while isinstance(node, Question):
        node = node.yes if triphone[node.side] in node.phones else node.no
    return node
