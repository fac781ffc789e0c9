import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from prepare_grid import DIGITS

ROOT = Path(__file__).parents[2]


def test_extending_examples_train_a_working_recognizer(shared, tmp_path):
    shutil.copytree(ROOT / "avsr", tmp_path / "avsr")
    (tmp_path / "local").mkdir()
    page = (ROOT / "docs/extending.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    (tmp_path / "digits").mkdir()
    for path in (shared / "data/digits").glob("*_[0-7].wav"):
        shutil.copyfile(path, tmp_path / "digits" / path.name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(tmp_path)}
    command = ["bash", "-e", "try.sh", "digits"]
    process = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    lines = [line.split() for line in process.stdout.splitlines()]
    assert len(lines) == 60
    assert sum(word == DIGITS[int(stem[0])] for stem, word in lines) >= 50
