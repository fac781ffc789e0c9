"""utils/recipe.sh, through a small recipe in a directory whose name needs quoting."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from tests.recipes.running import ROOT, make_process_environment

RECIPE = """#!/usr/bin/env bash
# A toy recipe.
#   --wait  stay in stage 2
demo=false wait=false
folds=1
title=
. "$(dirname "$0")/../../utils/recipe.sh"

if stage 1 "Show"; then
  printf '%s\\n' "$demo" "$folds" "$title" "$corpus" "$exp" "$conf" "$root" "$stop_stage"
fi
if stage 2 "Work"; then
  python -c 'import sys; print("terminal:", sys.stderr.isatty(), file=sys.stderr)'
  if $wait; then python -u -c 'import time; print("waiting"); time.sleep(60)'; fi
  if [ "$title" = fail ]; then avsr validate "$exp/missing"; fi
fi
if stage 3 "Finish"; then
  python "$root/echo.py" "$title" "$exp/models/toy"
fi
"""
ECHO_SCRIPT = """import sys
sys.stderr.write("Pass 1: log-likelihood -3.5\\n")
sys.stderr.write("a warning\\n")
print("finished", *sys.argv[1].split())
"""


class Recipe:
    def __init__(self, directory):
        self.directory, self.root = directory, directory / "it's $my dir"
        shutil.copytree(ROOT / "utils", self.root / "utils")
        shutil.copy(ROOT / "path.sh", self.root)
        (self.root / "echo.py").write_text(ECHO_SCRIPT)
        self.script = self.root / "egs/toy/run.sh"
        self.script.parent.mkdir(parents=True)
        self.script.write_text(RECIPE)

    def start(self, *arguments, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        environment = make_process_environment() | {"nj": "inherited"}
        command = ["bash", self.script, *arguments]
        return subprocess.Popen(command, cwd=self.directory, env=environment, text=True, **streams)

    def run(self, *arguments):
        process = self.start(*arguments)
        output, errors = process.communicate(timeout=60)
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)


@pytest.fixture
def recipe(tmp_path):
    return Recipe(tmp_path.resolve())


def test_parse_options_accepts_both_forms_and_resolves_paths(recipe):
    (recipe.directory / "my corpus").mkdir()
    arguments = ["--demo", "--folds=5", "--title", "$(x) a=b", "--corpus", "my corpus", "--exp=out"]
    result = recipe.run(*arguments, "--stop_stage", "1")
    relative_paths = ["my corpus", "out", recipe.script.parent / "conf", recipe.root]
    paths = [str(recipe.directory / path) for path in relative_paths]
    assert result.stdout.splitlines() == ["true", "5", "$(x) a=b", *paths, "1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--demo --colour red", "unknown option --colour"),
        ("--demo --root /", "unknown option --root"),
        ("--demo --folds two", "--folds must be an integer, got 'two'"),
        ("--demo --nj 0", "at least 1"),
        ("--demo yes", "--demo must be true or false"),
        ("--exp --demo", "--exp needs a value"),
        ("--demo --engine fast", "--engine must be one of: auto k2 numba"),
        ("--demo --stage 3 --stop-stage 2", "greater than"),
        ("--demo false", "--corpus PATH"),
        ("--corpus nowhere", "nowhere does not exist"),
        ("corpus", "not an option"),
    ],
)
def test_parse_options_rejects_invalid_option_before_writing(recipe, arguments, message):
    result = recipe.run(*arguments.split())
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert message in line
    assert list(recipe.script.parent.iterdir()) == [recipe.script]


def test_help_prints_header_and_common_options(recipe):
    result = recipe.run("--help")
    assert result.stdout.startswith("A toy recipe.\n  --wait  stay in stage 2\n\n")
    assert "--stop-stage N" in result.stdout


def test_stage_selects_times_and_logs(recipe):
    result = recipe.run("--exp", "out", "--stage", "2", "--stop-stage", "2")
    assert (result.returncode, result.stdout) == (0, "")
    for log in result.stderr, (recipe.directory / "out/log/run.log").read_text():
        assert re.search(r"== Stage 2: Work\n.*\nterminal: False\n== Stage 2 ran for \d+ s", log)
        assert "Stage 1" not in log and "Stage 3" not in log


def test_run_command_logs_command_and_output(recipe):
    title = "it's $(x) *"
    result = recipe.run("--exp", "out", "--stage", "3", "--title", title)
    exp = recipe.directory / "out"
    run_log = (exp / "log/run.log").read_text()
    command_log = (exp / "log/echo.toy.log").read_text()
    [line] = (line for line in run_log.splitlines() if line.startswith("python "))
    assert shlex.split(line) == ["python", f"{recipe.root}/echo.py", title, f"{exp}/models/toy"]
    assert line in command_log and "status 0" in command_log
    assert result.stdout == f"finished {title}\n" and result.stdout in command_log
    assert all("a warning" in log for log in (result.stderr, run_log, command_log))
    assert ["Pass 1" in log for log in (result.stderr, run_log, command_log)] == [0, 0, 1]


def test_dry_run_output_is_an_executable_script(recipe):
    script = recipe.run("--stage", "3", "--title", "it's $(x) *", "--dry-run").stdout
    assert list(recipe.script.parent.iterdir()) == [recipe.script]
    output = subprocess.check_output(["bash", "-ec", script], env=make_process_environment())
    assert output == b"finished it's $(x) *\n"


def test_stage_failure_exits_with_resume_hint(recipe):
    result = recipe.run("--stage", "2", "--title", "fail")
    assert (result.returncode, result.stdout) == (1, "")
    assert "resume with --stage 2" in result.stderr
    log = (recipe.script.parent / "exp/log/validate.missing.log").read_text()
    assert (
        "status 1" in log and re.search(r"^avsr: .*missing", log, re.MULTILINE)[0] in result.stderr
    )


def test_run_command_keeps_stderr_a_terminal(recipe):
    terminal_reader, terminal_writer = os.openpty()
    recipe.start("--exp", "out", "--stage", "2", stderr=terminal_writer).communicate(timeout=60)
    assert b"terminal: True" in os.read(terminal_reader, 4096)
    assert "terminal: True\n" in (recipe.directory / "out/log/run.log").read_text()
    os.close(terminal_reader)
    os.close(terminal_writer)


def reset_sigint():
    """Undo the SIG_IGN that a background job, such as the tests in CI, inherits."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("kill", "signal_number"),
    [
        (os.kill, signal.SIGTERM),
        (os.killpg, signal.SIGTERM),
        (os.killpg, signal.SIGINT),
        (os.killpg, signal.SIGKILL),
    ],
)
def test_lock_rejects_second_run_until_first_is_killed(recipe, kill, signal_number):
    first = recipe.start("--stage", "2", "--wait", start_new_session=True, preexec_fn=reset_sigint)
    try:
        assert first.stdout.readline() == "waiting\n"
        second = recipe.run("--stage", "3")
        assert (second.returncode, second.stdout) == (1, "")
        assert "another run is using" in second.stderr
        kill(first.pid, signal_number)
        first.communicate(timeout=30)  # returns when all processes of the run have exited
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(first.pid, signal.SIGKILL)
    log = (recipe.script.parent / "exp/log/run.log").read_text()
    assert "Stage 2 ran" not in log
    assert ("resume with --stage 2" in log) == (signal_number != signal.SIGKILL)
    assert recipe.run("--stage", "3").stdout == "finished\n"
