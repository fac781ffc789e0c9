from pathlib import Path

import click

from avsr.base import storage
from avsr.cli import options
from avsr.cli.path_types import OutputPath
from avsr.graph import GraphCompiler, Lang
from avsr.graph.drawing import format_dot, write_drawing
from avsr.graph.export import get_label_names, write_graph
from avsr.recognition import Recognizer


@click.command()
@click.argument("source", type=options.INPUT_DIRECTORY)
@click.option(
    "--out-dir",
    type=OutputPath("graph.fst.txt", "graph.k2.txt", "labels.txt", "words.txt"),
    help="Export in OpenFst's and k2's text formats.",
)
@click.option(
    "--draw", type=options.OUTPUT_FILE, metavar="FILE", help="Draw as .dot, .svg, .pdf or .png."
)
@click.option("--words", help="Use the training graph of this sentence.")
@click.option("--states", is_flag=True, help="Draw HMM states instead of units.")
def command(
    source: Path, out_dir: Path | None, draw: Path | None, words: str | None, states: bool
) -> None:
    """Export or draw the decoding graph of SOURCE, a model or a `lang` directory."""
    if not (out_dir or draw):
        raise click.UsageError("Give --out-dir, --draw or both.")
    compiler = _load_graph_compiler(source)
    lexicon, lg = compiler.lexicon, compiler.lang.lg
    if words is not None:
        lexicon.require_known_words(words.split(), "--words", f"use the words of {source}")
        lg = compiler.lang.compile_transcript(words.split())
    graph = compiler.topology.compile_graph(lg)
    if draw:
        fsa, labels = (graph, get_label_names(graph)) if states else (lg, list(lexicon.units))
        write_drawing(draw, format_dot(fsa, labels, lexicon.words))
    if out_dir:
        write_graph(out_dir, graph, lexicon)


def _load_graph_compiler(source: Path) -> GraphCompiler:
    if storage.read_type_tag(source) == Lang.type_tag:
        return GraphCompiler.from_lang(storage.load(Lang, source))
    return Recognizer.load(source).graph_compiler
