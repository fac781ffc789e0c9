import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from avsr.base.errors import UserError
from avsr.cli.init_templates import list_recipes, write_recipe
from tests.recipes.running import ROOT


def read_tree(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


@pytest.mark.parametrize("name", list_recipes())
def test_write_recipe_records_the_python_that_has_avsr(tmp_path, name):
    write_recipe(name, tmp_path / "my recipe")
    command = [tmp_path / "my recipe/run.sh", "--corpus", ".", "--stop-stage", "0"]
    path = os.pathsep.join(["/usr/bin", "/bin", str(Path(sys.executable).resolve().parent)])
    subprocess.run(command, cwd=tmp_path, env={"PATH": path, "PIP_NO_INDEX": "1"}, check=True)
    assert (tmp_path / "my recipe/exp/log/run.log").exists()
    assert not (tmp_path / "my recipe/.venv").exists()


def test_write_recipe_includes_local_scripts(tmp_path):
    write_recipe("grid", tmp_path)
    command = [tmp_path / "run.sh", "--neural", "--compare-fusion", "--degrade-video", "--dry-run"]
    output = subprocess.check_output(command, text=True)
    assert all(name in output for name in ("av-net.multi", "late.multi", "blur_4"))
    assert str(ROOT / "utils") not in output


def test_write_recipe_rejects_conflict_in_unrelated_directory(tmp_path):
    (tmp_path / "path.sh").write_text("mine")
    with pytest.raises(UserError, match=r"path\.sh already exists"):
        write_recipe("grid", tmp_path)
    assert read_tree(tmp_path) == {"path.sh": b"mine"}


def test_write_recipe_restores_deleted_file(tmp_path):
    write_recipe("grid", tmp_path)
    (tmp_path / "run.sh").unlink()
    assert write_recipe("grid", tmp_path) is None
    assert os.access(tmp_path / "run.sh", os.X_OK)


def test_write_recipe_refuses_directory_of_another_recipe(tmp_path):
    write_recipe("grid", tmp_path)
    original = read_tree(tmp_path)
    with pytest.raises(UserError, match="holds the grid recipe"):
        write_recipe("custom", tmp_path)
    assert read_tree(tmp_path) == original


def test_write_recipe_upgrades_without_losing_edits(tmp_path):
    write_recipe("grid", tmp_path)
    original = read_tree(tmp_path)
    preserved = dict.fromkeys(["conf/video.yaml", "utils/conf/audio.yaml", "local/mine.py"], b"1")
    replaced = dict.fromkeys(["run.sh", "local/prepare_grid.py", "utils/steps.sh"], b"2")
    for name, content in (preserved | replaced).items():
        (tmp_path / name).write_bytes(content)
    assert write_recipe("grid", tmp_path) == tmp_path / "backup.1"
    backups = {f"backup.1/{name}": content for name, content in replaced.items()}
    assert read_tree(tmp_path) == original | preserved | backups

    (tmp_path / "run.sh").write_bytes(b"3")
    write_recipe("grid", tmp_path)
    assert read_tree(tmp_path) == original | preserved | backups | {"backup.2/run.sh": b"3"}


@pytest.mark.skipif(not importlib.util.find_spec("hatchling"), reason="needs hatchling")
def test_wheel_writes_same_recipes_as_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert list((tmp_path / "site/avsr/experiments").rglob("report.css"))
    for name in list_recipes():
        init = [sys.executable, "-m", "avsr", "init", tmp_path / name, "--recipe", name]
        subprocess.run(init, cwd=tmp_path / "site", check=True, capture_output=True)
        write_recipe(name, tmp_path / "checkout" / name)
        actual, expected = read_tree(tmp_path / name), read_tree(tmp_path / "checkout" / name)
        assert {p for p in expected if actual.get(p) != expected[p]} <= {"utils/origin.json"}
