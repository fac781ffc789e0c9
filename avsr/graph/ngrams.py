"""N-gram grammars, estimated from text or read from an ARPA file. kaldilm compiles both."""

import gzip
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import kaldifst
import numpy as np

from avsr.base import ConfigError, UserError, check_ranges, read_numbered_lines, read_text
from avsr.base.files import MAX_FILE_BYTES
from avsr.corpus.letter_case import to_lowercase
from avsr.corpus.text import Words, create_normalizer, normalize_characters
from avsr.graph.compilation import check_arc_limit
from avsr.graph.fsa import EPSILON, Fsa
from avsr.graph.grammar import Grammar, Transcripts, collect_words
from avsr.graph.kneser_ney import BOS, EOS, estimate_arpa
from avsr.graph.openfst import connect, from_openfst
from avsr.graph.vocabulary import Vocabulary

BACKOFF_SYMBOL, UNKNOWN_WORD = "<backoff>", "<unk>"
GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class NGramGrammar(Grammar, name="ngram"):
    """Estimated from the training transcripts and from `text`, which has one sentence per line."""

    order: int = 3
    text: Path | None = None
    transcripts: bool = True  # if False, use only `text`
    least_count: int = 1  # n-grams with n >= 3 and a lower count are pruned

    needs_all_pronunciations = False

    def __post_init__(self) -> None:
        check_ranges(self, order="[1, 5]", least_count="[1, inf)")
        if not (self.transcripts or self.text):
            raise ConfigError("text must be set if transcripts is false.")

    def get_vocabulary(self, transcripts: Transcripts, known_words: Vocabulary) -> set[str]:
        return collect_words(self._get_sentences(transcripts, known_words)) - {BOS, EOS}

    def build_fsa(self, word_ids: Mapping[str, int], transcripts: Transcripts) -> Fsa:
        arpa = self.to_arpa(transcripts, word_ids)
        return BackoffModel.from_arpa(arpa, "The n-gram").to_fsa(word_ids)

    def to_arpa(self, transcripts: Transcripts, known_words: Iterable[str] = ()) -> str:
        """Estimate the model, with `text` tokenized into `known_words` where that is possible."""
        sentences = self._get_sentences(transcripts, Vocabulary(known_words))
        return estimate_arpa(sentences, self.order, self.least_count)

    def _get_sentences(self, transcripts: Transcripts, vocabulary: Vocabulary) -> Transcripts:
        sentences = map(vocabulary.tokenize, self._text_sentences)
        return [*sentences, *(transcripts if self.transcripts else ())]

    @cached_property
    def _text_sentences(self) -> list[Words]:
        lines = [line for _, line in read_numbered_lines(self.text)] if self.text else []
        sentences = list(filter(None, map(create_normalizer(lines), lines)))
        if self.text and not sentences:
            raise UserError(f"{self.text} has no words: put a sentence on each line.")
        return sentences


@dataclass(frozen=True)
class ArpaGrammar(Grammar, name="arpa"):
    """Read from the ARPA `file`, which may be gzipped. Its words are normalized, but not split."""

    file: Path

    needs_all_pronunciations = False

    def get_vocabulary(self, transcripts: Transcripts, known_words: Vocabulary) -> set[str]:
        return set(self._map_words(known_words).values()) - {UNKNOWN_WORD}

    def build_fsa(self, word_ids: Mapping[str, int], transcripts: Transcripts) -> Fsa:
        return replace(self._model, words=self._map_words(Vocabulary(word_ids))).to_fsa(word_ids)

    def _map_words(self, vocabulary: Vocabulary) -> dict[int, str]:
        """Return the word of each label. A label of only punctuation has none."""
        words = {}
        for label, text in self._model.words.items():
            if len(tokens := vocabulary.tokenize([text])) > 1:
                words[label] = "_".join(to_lowercase(normalize_characters(text)).split())
            elif tokens:
                words[label] = tokens[0]
        return words

    @cached_property
    def _model(self) -> "BackoffModel":
        return BackoffModel.from_arpa(_read_arpa(self.file), str(self.file))


@dataclass(frozen=True, eq=False)
class BackoffModel:
    """An n-gram acceptor with one state per history, labeled by kaldilm's symbol table."""

    fsa: Fsa
    words: dict[int, str]  # by label
    backoff_label: int

    @classmethod
    def from_arpa(cls, arpa: str, source: str) -> "BackoffModel":
        """Compile the text `arpa`. `source` names it in error messages."""
        check_arc_limit(sum(map(int, re.findall(r"^ngram +\d+ *= *(\d+)", arpa, re.MULTILINE))))
        with tempfile.TemporaryDirectory() as directory:
            lm, fst, table = (Path(directory, name) for name in ("lm.arpa", "G.fst", "words.txt"))
            lm.write_text(arpa, encoding="utf-8")
            options = [f"--disambig-symbol={BACKOFF_SYMBOL}", f"--write-symbol-table={table}"]
            _run_kaldilm([*options, str(lm), str(fst)], source)
            # Only ASCII whitespace separates fields, so split the bytes.
            fields = [field.decode() for field in table.read_bytes().split()]
            symbols = dict(zip(fields[::2], fields[1::2], strict=True))
            fsa = from_openfst(kaldifst.StdVectorFst.read(str(fst)))
        words = {
            int(i) - 1: w
            for w, i in symbols.items()
            if i != "0" and w not in (BACKOFF_SYMBOL, BOS, EOS)
        }
        return cls(fsa, words, int(symbols[BACKOFF_SYMBOL]) - 1)

    def to_fsa(self, word_ids: Mapping[str, int]) -> Fsa:
        """Relabel with `word_ids` and epsilon back-off arcs, dropping the arcs of other words."""
        oov, fsa = EPSILON - 1, self.fsa
        mapping = np.full(
            fsa.labels.max(initial=max([self.backoff_label, *self.words])) + 1, oov, np.int32
        )
        mapping[list(self.words)] = [word_ids.get(word, oov) for word in self.words.values()]
        mapping[self.backoff_label] = EPSILON
        labels = mapping[fsa.labels]
        # Normalization can map several words to one id: keep each state's best arc for that id.
        arcs = np.argsort(-fsa.scores, kind="stable")
        arcs = arcs[labels[arcs] != oov]
        keys = fsa.sources[arcs].astype(np.int64) * (labels.max() + 2) + labels[arcs]
        arcs = arcs[np.unique(keys, return_index=True)[1]]
        sources, targets, labels = fsa.sources[arcs], fsa.targets[arcs], labels[arcs]
        return connect(Fsa(sources, targets, labels, labels, fsa.scores[arcs], fsa.final_scores))


def _read_arpa(path: Path) -> str:
    """Read the UTF-8 text of `path`, which may be gzipped."""
    try:
        with path.open("rb") as file:
            is_gzipped = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
        if is_gzipped:
            with gzip.open(path, "rt", encoding="utf-8-sig") as lines:
                # A longer file has more n-grams than the limit, which `from_arpa` reports.
                return lines.read(MAX_FILE_BYTES)
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", None) or f"it is not gzipped UTF-8 text ({error})"
        raise UserError(f"Cannot read {path}: {reason}.") from None
    return read_text(path)


def _run_kaldilm(arguments: list[str], source: str) -> None:
    """Run kaldilm in a subprocess, because it aborts the process on a malformed file."""
    command = [sys.executable, "-m", "kaldilm", *arguments]
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if result.returncode:
        lines = result.stderr.decode(errors="replace").strip().splitlines() or ["kaldilm crashed"]
        reason = next((line for line in lines if line.startswith("[E]")), lines[-1])
        reason = " ".join(reason.removeprefix("[E]").split()).rstrip(".")
        raise UserError(f"{source} cannot be read as an ARPA file: {reason}.")
