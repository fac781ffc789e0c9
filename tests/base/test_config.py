from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from avsr.base.config import ConfigError, check_ranges, read_config
from avsr.base.errors import UserError
from avsr.features.transforms import Cmvn, FeatureTransform, Splice


@dataclass(frozen=True)
class ExampleConfig:
    steps: tuple[FeatureTransform, ...]
    rate: float = 1.0


def parse_config(tmp_path, text):
    (tmp_path / "conf.yaml").write_bytes(text.encode())
    return read_config(ExampleConfig, tmp_path / "conf.yaml")


def test_read_config_accepts_bom_and_crlf(tmp_path):
    text = "\ufeffrate: 1e-3\r\nsteps:\r\n  - normalise \r\n\r\n  - splice: {context: 5}"
    assert parse_config(tmp_path, text) == ExampleConfig((Cmvn(), Splice(5)), 0.001)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("steps: [splce]", "did you mean `splice`"),
        ("steps: [{splice: {contxt: 1}}]", "did you mean `context`"),
        ("steps: [{splice: {context: many}}]", "steps: splice: context: expected an integer"),
        ("steps: [{splice: {context: true}}]", "expected an integer, got True"),
        ("steps: [{splice: {context: -1}}]", "steps: splice: .*0.*50"),
        ("steps: []\nrate: yes", "rate: expected a number, got True"),
        ("rate: 2", "`steps` is missing"),
        ("steps: normalise", "expected a list"),
        ("steps: [", "not valid YAML"),
        ("steps: []\nrate: 1\nrate: 2", "`rate` is set twice"),
    ],
)
def test_read_config_reports_file_and_key(tmp_path, text, expected_message):
    with pytest.raises(UserError, match=f"conf.yaml.*{expected_message}"):
        parse_config(tmp_path, text)


@pytest.mark.parametrize("value", [-1, 2, float("nan")])
def test_check_ranges_reports_name_bounds_and_value(value):
    with pytest.raises(ConfigError, match=rf"dropout must be in \[0, 1\], got {value}"):
        check_ranges(SimpleNamespace(dropout=value), dropout="[0, 1]")
