"""The cached step of `avsr lang`, which imports numba and the decoders only for state tying."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from avsr.base import Executor, get_file_signatures, run_cached, storage
from avsr.corpus import read_cuts
from avsr.graph import GraphCompiler, LangConfig

if TYPE_CHECKING:
    from avsr.recognition.recognizer import Recognizer

log = logging.getLogger(__name__)


def compile_lang(
    output: Path,
    config: LangConfig,
    manifest: Path,
    alignment_model: "Recognizer | None" = None,
    executor: Executor | None = None,
) -> None:
    """Compile a `Lang` for `manifest`; tie triphone states on `alignment_model`'s alignments."""

    def write() -> None:
        cuts = read_cuts(manifest)
        if alignment_model:
            from avsr.decoding.numba_engine import NumbaEngine
            from avsr.training.convert_alignments import build_tied_lang

            lang = build_tied_lang(
                config, alignment_model, cuts, NumbaEngine(), executor or Executor()
            )
        else:
            lang = config.build_lang([cut.words for cut in cuts])
        log.info("%s: %s.", output, GraphCompiler.from_lang(lang).summary)
        storage.save(lang, output)

    run_cached(
        output, (config, get_file_signatures([*config.files, manifest]), alignment_model), write
    )
