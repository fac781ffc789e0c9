import numpy as np
import pytest

from avsr.base.errors import UserError
from avsr.experiments.results import (
    Decoding,
    UtteranceDiagnostics,
    read_decodings,
    read_diagnostics,
    write_decodings,
    write_diagnostics,
)


def test_decodings_round_trip(tmp_path):
    hypotheses = {"a b": ("é", "x"), "c": ()}
    decodings = [
        Decoding("audio", "clean", "", "dev", "clean", None, hypotheses),
        Decoding("late", "multi", "fixed", "test", "white", 0, {}, np.float32(0.5), {"c": "short"}),
    ]
    write_decodings(tmp_path / "test.jsonl", decodings)
    assert read_decodings(tmp_path / "test.jsonl") == decodings


def test_diagnostics_round_trip(tmp_path):
    weights = {"audio": tuple(np.float32([1, 0.5]))}
    diagnostics = UtteranceDiagnostics(
        "a", "white 0 dB", ("x",), {"audio": (("x", 0, 0.5),)}, weights
    )
    write_diagnostics(tmp_path / "example.json", diagnostics)
    assert read_diagnostics(tmp_path / "example.json") == diagnostics


@pytest.mark.parametrize("read", [read_decodings, read_diagnostics])
def test_read_names_corrupt_file(tmp_path, read):
    (tmp_path / "truncated").write_text('{"system": "au')
    with pytest.raises(UserError, match=r"truncated.* is corrupt"):
        read(tmp_path / "truncated")
