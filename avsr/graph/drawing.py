"""Drawing a small FSA with Graphviz."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from avsr.base import UserError, write_bytes
from avsr.graph.fsa import SILENCE, Fsa

MAX_DRAWN_ARCS = 400
DOT_SUFFIXES, IMAGE_SUFFIXES = (".dot", ".gv"), (".svg", ".pdf", ".png")


def format_dot(fsa: Fsa, labels: Sequence[str], words: Sequence[str]) -> str:
    """Format each arc as `label:word/score`, omitting a word that equals the label."""
    if len(fsa.sources) > MAX_DRAWN_ARCS:
        raise UserError(
            f"The graph has {len(fsa.sources):,} arcs, and the limit for a drawing is "
            f"{MAX_DRAWN_ARCS}: draw one sentence, with --words."
        )
    lines = ["digraph {", "rankdir=LR", "node [shape=circle, margin=0]", "0 [style=bold]"]
    lines += (
        f'{state} [shape=doublecircle, label="{state}{_format_score(fsa.final_scores[state])}"]'
        for state in fsa.final_states
    )
    for arc in np.argsort(fsa.sources, kind="stable"):
        text = labels[fsa.labels[arc]] if fsa.labels[arc] >= 0 else "ε"
        if fsa.words[arc] >= SILENCE and words[fsa.words[arc]] != text:
            text += f":{words[fsa.words[arc]]}"
        label = _escape_label(text) + _format_score(fsa.scores[arc])
        lines.append(f'{fsa.sources[arc]} -> {fsa.targets[arc]} [label="{label}"]')
    return "\n  ".join(lines) + "\n}\n"


def write_drawing(path: Path, dot: str) -> None:
    """Write `dot` as text, or render it in the image format of the suffix of `path`."""
    write_bytes(
        path, dot.encode() if path.suffix.lower() in DOT_SUFFIXES else _run_graphviz(dot, path)
    )


def _run_graphviz(dot: str, path: Path) -> bytes:
    if (suffix := path.suffix.lower()) not in IMAGE_SUFFIXES:
        raise UserError(f"The suffix of {path} must be .dot, .svg, .pdf or .png.")
    if not shutil.which("dot"):
        raise UserError(f"Drawing {path} needs Graphviz's `dot`: install it, or write a .dot file.")
    result = subprocess.run(["dot", f"-T{suffix[1:]}"], input=dot.encode(), capture_output=True)
    if result.returncode:
        raise UserError(f"Graphviz cannot draw {path}: {result.stderr.decode().strip()}")
    return result.stdout


def _format_score(score: float) -> str:
    return f"/{score:.2f}" if abs(score) >= 0.005 else ""


def _escape_label(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
