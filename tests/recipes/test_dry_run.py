"""The commands that the recipes print with --dry-run."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest

from avsr.cli import main
from tests.recipes.running import ROOT

OPTIONAL_SYSTEMS = "--compare-fusion --degrade-video --neural"


def list_commands(script, *options):
    """Return the `avsr` and `python` commands of a dry run, as lists of words."""
    output = subprocess.check_output([script, "--dry-run", *options], env={"PATH": os.defpath})
    commands = (shlex.split(line, comments=True) for line in output.decode().splitlines())
    return [words for words in commands if words[:1] in (["avsr"], ["python"])]


@pytest.mark.parametrize(
    "name, options",
    [
        ("grid", f"{OPTIONAL_SYSTEMS} --compare-features --example x --noise-dir n"),
        ("cuave", f"{OPTIONAL_SYSTEMS} --compare-features --demo"),
        ("custom", OPTIONAL_SYSTEMS),
        ("ravdess", ""),
    ],
)
def test_dry_run_prints_valid_commands_in_dependency_order(tmp_path, name, options):
    exp = tmp_path / "it's $my exp"
    commands = list_commands(ROOT / "egs" / name / "run.sh", "--exp", exp, *options.split())
    assert len(commands) > 5
    outputs = []
    for program, subcommand, *arguments in commands:
        if program == "avsr":
            context = click.Context(main.get_command(click.Context(main), subcommand))
            context.command.make_parser(context).parse_args(list(arguments))
        paths = [Path(word) for word in arguments if word.startswith("/")]
        output = paths[-1 if program == "python" else 1 if subcommand == "extract" else 0]
        for path in paths:
            is_written = any(path.is_relative_to(earlier) for earlier in [*outputs, output])
            assert is_written or path.exists() or path.name in ("corpus", "n"), (subcommand, path)
        outputs.append(output)


def test_dry_run_tunes_every_trained_system():
    commands = list_commands(ROOT / "egs/grid/run.sh", "--compare-fusion", "--neural")
    trained = {Path(c[2]).name for c in commands if c[1] in ("train", "combine")}
    [tune] = (c for c in commands if c[1] == "tune")
    tuned = [Path(word).name for word in tune[3 : tune.index("--cuts")]]
    assert sorted(tuned) == sorted(trained - {"bootstrap"})
    assert "late.multi" in tuned


def test_dry_run_writes_and_installs_nothing(tmp_path):
    for name in "egs/custom", "local", "utils":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("exp*"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    files = sorted(tmp_path.rglob("*"))
    assert list_commands(tmp_path / "egs/custom/run.sh", "--engine", "k2", "--neural")
    assert sorted(tmp_path.rglob("*")) == files


def test_get_config_path_falls_back_to_shared_config(tmp_path):
    (tmp_path / "audio.yaml").touch()
    options = "--conf", tmp_path, "--stage", "3", "--stop-stage", "3"
    commands = list_commands(ROOT / "egs/grid/run.sh", *options)
    configs = [Path(words[words.index("--config") + 1]) for words in commands]
    assert configs == [ROOT / "utils/conf/bootstrap.yaml", *[tmp_path / "audio.yaml"] * 2]


def test_decode_adapted_runs_without_run_sh(tmp_path):
    options = "--exp", tmp_path, "--conf", tmp_path, "--systems", "audio video"
    [command] = list_commands(ROOT / "local/decode_adapted.sh", *options)
    names = "decode/adapted.test.jsonl", "tuned/audio", "tuned/video", "final"
    assert command[:7] == ["avsr", "decode", *(str(tmp_path / name) for name in names), "--adapt"]
