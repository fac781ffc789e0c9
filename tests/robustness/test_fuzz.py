"""A corrupt copy of each format that avsr parses gives a UserError or a valid result."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from prepare_cuave import read_labels

from avsr import Recognizer
from avsr.base import storage
from avsr.base.cache import compute_fingerprint
from avsr.base.config import deserialize, read_config, serialize
from avsr.base.errors import UserError
from avsr.corpus.importers.auto import read_corpus
from avsr.corpus.text import read_transcripts
from avsr.decoding.numba_engine import NumbaEngine
from avsr.graph.lang import LangConfig
from avsr.graph.pronunciations import read_pronunciations
from avsr.graph.rules import RuleGrammar
from avsr.training.trainer import StreamConfig
from tests.robustness.stored_fixtures import FORMATS_DIRECTORY, synthesize_av_input

ROOT = Path(__file__).parents[2]
MODEL = FORMATS_DIRECTORY / "1/model"
INDEX_ARRAYS = [
    name
    for name, array in storage.read_arrays(MODEL / storage.ARRAYS_FILE).items()
    if array.dtype.kind == "i"
]
TOKENS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#$'()*+,-.0:;=[]{|}&!\xff"),
    *(b"1e999", b"nan", b"9" * 30, "\ufeff".encode(), "\u2028".encode(), "٣".encode()),
]


def generate_mutants(content, count):
    rng = random.Random(0)
    for _ in range(count):
        mutant = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            index, source = (rng.randrange(len(mutant) + 1) for _ in range(2))
            replacement = rng.choice([rng.choice(TOKENS), b"", mutant[source : source + 9]])
            mutant[index : index + rng.choice([0, 1, 1, 6])] = replacement
        yield bytes(mutant)


def check_labels(path):
    for words in read_labels(path):
        assert all(0 <= word.start <= word.end < np.inf for word in words)
        assert [word.start for word in words] == sorted(word.start for word in words)


def check_corpus(path):
    entries = [entry for split in read_corpus(path).values() for entry in split]
    assert all(entry.id.split() == [entry.id] for entry in entries)
    assert all(0 <= entry.start < (entry.end or np.inf) for entry in entries)


def check_transcripts(path):
    words = [w for key, transcript in read_transcripts(path).items() for w in (key, *transcript)]
    assert words == path.read_text("utf-8-sig").split()


def check_lexicon(path):
    assert all(
        all(pronunciations) and pronunciations
        for pronunciations in read_pronunciations(path).values()
    )


def check_rules(path):
    grammar = RuleGrammar(path)
    lexicon = LangConfig(grammar=grammar).build_untied_lexicon([])
    fsa = grammar.build_fsa(lexicon.word_ids, [])
    outgoing_probs = np.bincount(fsa.sources, np.exp(fsa.scores), fsa.state_count) + np.exp(
        fsa.final_scores
    )
    assert outgoing_probs == pytest.approx(1, abs=1e-4)


def check_config(path):
    config = read_config(StreamConfig, path)
    assert deserialize(StreamConfig, serialize(config)) == config


SAMPLES = {
    "s01.lab": (
        b"#Normal\r\n00:00.780 00:01.448 zero\r\n# Moving\r\n7800000 9480000 one\r\n",
        check_labels,
    ),
    "table.csv": (
        b'file,text,speaker,start,end\na.mp4,"hi, you",ann,0.5,2\nb.mp4,no,bob,1:02,70\n',
        check_corpus,
    ),
    "text": (b"a one two\nb\nc three\n", check_transcripts),
    "lexicon.txt": (b";;; note\nwith W IH TH\nwith(2) W IH DH # soft\nat AE T\n", check_lexicon),
    "rules.txt": (
        b"$digit = one | two\n  | six\n(call | dial) $digit+ [please]\nhang up*\n",
        check_rules,
    ),
    "audio.yaml": ((ROOT / "utils/conf/audio.yaml").read_bytes(), check_config),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_parser_rejects_mutant_or_returns_valid_result(tmp_path, name):
    (content, check), path, rejected_count = SAMPLES[name], tmp_path / name, 0
    for mutant in generate_mutants(content, 400):
        path.write_bytes(mutant)
        try:
            check(path)
        except UserError as error:
            assert name in str(error), mutant
            rejected_count += 1
    assert 0 < rejected_count < 400


@pytest.mark.parametrize("name", [storage.DESCRIPTION_FILE, storage.ARRAYS_FILE])
def test_load_rejects_mutant_or_returns_same_model(tmp_path, name):
    directory = shutil.copytree(MODEL, tmp_path / "model")
    expected, rejected_count = compute_fingerprint(Recognizer.load(directory)), 0
    for mutant in generate_mutants((directory / name).read_bytes(), 100):
        (directory / name).write_bytes(mutant)
        try:
            assert compute_fingerprint(Recognizer.load(directory)) == expected
        except UserError as error:
            assert "model" in str(error)
            rejected_count += 1
    assert rejected_count > 30


def write_modified_model(directory, mutate):
    """Copy MODEL to `directory`, apply `mutate(description, arrays)`, and update the checksum."""
    shutil.copytree(MODEL, directory, dirs_exist_ok=True)
    description = json.loads((directory / storage.DESCRIPTION_FILE).read_text())
    arrays = storage.read_arrays(directory / storage.ARRAYS_FILE)
    mutate(description["value"], arrays)
    description["checksum"] = storage.compute_checksum(description["value"], arrays)
    (directory / storage.DESCRIPTION_FILE).write_text(json.dumps(description))
    np.savez(directory / storage.ARRAYS_FILE, **arrays)
    return directory


def decode_synthetic_input(directory):
    recognizer = Recognizer.load(directory)
    scores = recognizer.compute_scores(synthesize_av_input(recognizer))
    return recognizer.decode(scores, NumbaEngine()).words


@pytest.mark.parametrize("offset", [2**30, -(2**30)])  # far enough to crash a numba kernel
@pytest.mark.parametrize("name", INDEX_ARRAYS)
def test_out_of_range_indices_raise_user_error(tmp_path, name, offset):
    def mutate(_, arrays):
        arrays[name] = arrays[name] + offset

    assert decode_synthetic_input(write_modified_model(tmp_path, lambda *_: None))
    with pytest.raises(UserError):
        decode_synthetic_input(write_modified_model(tmp_path, mutate))


@pytest.mark.parametrize("name", ["../secret", "{tmp_path}/secret", "file0"])
def test_load_rejects_file_outside_model_directory(tmp_path, name):
    def mutate(description, _):
        description["tracker"]["face"]["model"] = name.format(tmp_path=tmp_path)

    (tmp_path / "secret").touch()
    directory = write_modified_model(tmp_path / "model", mutate)
    if name == "file0":
        (directory / name).symlink_to(tmp_path / "secret")
    with pytest.raises(UserError, match=r"is corrupt|is a symbolic link"):
        Recognizer.load(directory)
