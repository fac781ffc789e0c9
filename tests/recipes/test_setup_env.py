"""utils/setup_env.sh in a temporary checkout, with stubs for pip and uv."""

import json
import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.recipes.running import ROOT

# Acts as `python3.14 -m venv`, as the pip of that environment, and as uv.
STUB = """
import json, os, shutil, sys, venv
from pathlib import Path

arguments = sys.argv[1:]
if arguments[:2] == ["-m", "venv"]:
    (directory := Path(arguments[-1], "bin")).mkdir(parents=True)
    for name in "python", "uv":
        shutil.copy(__file__, directory / name)
elif arguments[:3] == ["-m", "pip", "config"]:
    print(os.environ.get("STUB_PIP_CONFIG", ""))
elif arguments[0] != "-m":
    with open(os.environ["STUB_LOG"], "a") as log:
        print(json.dumps({"arguments": arguments, "environment": dict(os.environ)}), file=log)
    target = arguments[arguments.index("--python") + 1 :]
    if arguments[0] == "venv":
        venv.create(target[1], symlinks=True)
    else:
        [packages] = Path(target[0]).parents[1].glob("lib/*/site-packages")
        if "STUB_FAILS" in os.environ:
            (packages / "partial.py").touch()
            sys.exit(1)
        (packages / ("k2.py" if "--no-deps" in arguments else "avsr.py")).touch()
"""
needs_pypi_k2 = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="PyPI has no k2 here"
)


def create_environment(directory, *modules):
    venv.create(directory, symlinks=True)
    for module in modules:
        (next(directory.glob("lib/*/site-packages")) / f"{module}.py").touch()
    return directory


def list_files(directory):
    return sorted(directory.rglob("*"))


class Checkout:
    def __init__(self, directory):
        self.root, self.stubs = directory / "my checkout", directory / "stubs"
        self.active = create_environment(directory / "active")
        self.log = directory / "uv.jsonl"
        self.log.touch()
        (self.root / "utils").mkdir(parents=True)
        shutil.copy(ROOT / "utils/setup_env.sh", self.root / "utils")
        (self.root / "pyproject.toml").write_text("first")
        self.stubs.mkdir()
        stub = self.stubs / f"python{(ROOT / '.python-version').read_text().strip()}"
        stub.write_text(f"#!{Path(sys.executable).resolve()}\n{STUB}")
        stub.chmod(0o755)

    def run(self, *arguments, **variables):
        path = os.pathsep.join([str(self.stubs), str(self.active / "bin"), os.defpath])
        defaults = {"PATH": path, "STUB_LOG": self.log, "PYTHONDONTWRITEBYTECODE": "1"}
        command = ["bash", self.root / "utils/setup_env.sh", *arguments]
        return subprocess.run(
            command, cwd=self.root, env=defaults | variables, capture_output=True, text=True
        )

    def select_environment(self, **variables):
        result = self.run(**variables)
        assert result.returncode == 0, result.stderr
        return Path(result.stdout.strip()).parents[1]

    @property
    def uv_calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    @property
    def python_requests(self):
        commands = [call["arguments"] for call in self.uv_calls]
        return [c[c.index("--python") + 1] for c in commands if c[0] == "venv"]


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path.resolve())


def test_setup_env_creates_default_environment_on_pinned_python(checkout):
    assert checkout.select_environment() == checkout.root / ".venv"
    assert checkout.python_requests == [(ROOT / ".python-version").read_text().strip()]
    assert not any("k2==" in word or "torch" in word for word in checkout.uv_calls[-1]["arguments"])


def test_setup_env_reinstalls_only_for_new_dependencies(checkout):
    call_counts = []
    for extras in "", "", "test,", "test", "":
        checkout.select_environment(AVSR_EXTRAS=extras)
        call_counts.append(len(checkout.uv_calls))
    assert call_counts == [2, 2, 3, 3, 3]
    (checkout.root / "pyproject.toml").write_text("second")
    checkout.select_environment(AVSR_EXTRAS="test,lint")
    assert checkout.uv_calls[3]["arguments"][-1] == f"{checkout.root}[test,lint]"
    assert len(checkout.python_requests) == 1


def test_setup_env_recreates_environment_after_failure(checkout):
    assert checkout.run(STUB_FAILS="1").returncode != 0
    assert list(checkout.root.rglob("partial.py"))
    checkout.select_environment()
    assert not list(checkout.root.rglob("partial.py"))


def test_setup_env_uses_active_environment_with_avsr_unchanged(checkout):
    files = list_files(create_environment(checkout.active, "avsr"))
    assert checkout.select_environment(AVSR_EXTRAS="test") == checkout.active
    assert (checkout.uv_calls, list_files(checkout.active)) == ([], files)


def test_setup_env_adds_extras_to_active_default_environment(checkout):
    checkout.active = checkout.select_environment()
    assert checkout.select_environment(AVSR_EXTRAS="test") == checkout.root / ".venv"
    assert checkout.uv_calls[-1]["arguments"][-1].endswith("[test]")


def test_setup_env_prefers_avsr_env_to_active_environment(checkout):
    create_environment(checkout.active, "avsr")
    assert checkout.select_environment(AVSR_ENV="my env") == checkout.root / "my env"


def test_setup_env_uses_unmanaged_avsr_env_unchanged(checkout, tmp_path):
    environment = create_environment(tmp_path / "mine", "avsr")
    assert checkout.select_environment(AVSR_ENV=environment, AVSR_EXTRAS="test") == environment
    assert "has no k2" in checkout.run(AVSR_ENV=environment, AVSR_K2="true").stderr
    assert checkout.uv_calls == []


@pytest.mark.parametrize("name, variables", [("work", {"AVSR_ENV": "work"}), (".venv", {})])
def test_setup_env_rejects_unmanaged_directory(checkout, name, variables):
    (checkout.root / name / "lib").mkdir(parents=True)
    result = checkout.run(**variables)
    assert result.returncode == 1 and "set AVSR_ENV to a new directory" in result.stderr
    assert list_files(checkout.root / name) == [checkout.root / name / "lib"]


def test_setup_env_updates_environment_of_previous_release(checkout):
    environment = create_environment(checkout.root / ".venv", "avsr", "k2")
    (environment / "avsr-set-up.json").write_text('{"key": "0"}')
    assert checkout.select_environment(AVSR_K2="true") == environment
    [call] = checkout.uv_calls
    assert "--excludes" in call["arguments"]


@needs_pypi_k2
def test_setup_env_installs_k2_in_second_environment(checkout):
    default = checkout.select_environment()
    files = list_files(default)
    assert checkout.select_environment(AVSR_K2="true") == checkout.root / ".venv-k2"
    assert checkout.python_requests[-1] == "3.11"
    assert checkout.select_environment() == default and list_files(default) == files


@needs_pypi_k2
def test_setup_env_skips_active_environment_without_required_k2(checkout):
    create_environment(checkout.active, "avsr")
    assert checkout.select_environment(AVSR_K2="true") == checkout.root / ".venv-k2"


@pytest.mark.parametrize("value, has_k2", [("", True), ("true", True), ("false", False)])
def test_setup_env_uses_k2_of_active_environment(checkout, value, has_k2):
    files = list_files(create_environment(checkout.active, "k2"))
    python = checkout.select_environment(AVSR_K2=value) / "bin/python"
    result = subprocess.run([python, "-IB", "-c", "import k2; print(k2)"], capture_output=True)
    assert (bytes(checkout.active) in result.stdout) == has_k2
    assert not any("torch==1.13.1" in call["arguments"] for call in checkout.uv_calls)
    assert list_files(checkout.active) == files


def test_setup_env_installs_mediapipe_in_second_environment(checkout):
    environment = checkout.select_environment(AVSR_EXTRAS="mediapipe")
    assert environment == checkout.root / ".venv-mediapipe"
    assert checkout.python_requests == [">=3.11,<3.13"]


def test_setup_env_passes_pip_config_to_uv(checkout):
    pip_config = [
        "global.index-url='file:///overridden'",
        "global.extra-index-url='\\nfile:///a\\nfile:///b'",
        "global.find-links='/c /d'",
        "install.cert='/company.pem'",
        ":env:.index-url='file:///mirror?a=b'",
        ":env:.no-index='1'",
        "download.constraint='/unrelated'",
    ]
    checkout.select_environment(STUB_PIP_CONFIG="\n".join(pip_config), SSL_CERT_FILE="/system.pem")
    expected = {
        "UV_INDEX_URL": "file:///mirror?a=b",
        "UV_EXTRA_INDEX_URL": "file:///a file:///b",
        "UV_FIND_LINKS": "/c,/d",
        "SSL_CERT_FILE": "/company.pem",
        "UV_CONSTRAINT": None,
    }
    for call in checkout.uv_calls:
        assert {name: call["environment"].get(name) for name in expected} == expected
        assert "--no-index" in call["arguments"]


def test_setup_env_no_install_writes_nothing(checkout):
    files = list_files(checkout.root)
    assert checkout.run("--no-install").returncode == 1
    assert list_files(checkout.root) == files
