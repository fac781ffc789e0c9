import os
import subprocess
import sys

import pytest

from avsr.base.errors import UserError
from avsr.base.executor import Executor

KILL_WORKER_SCRIPT = """
import multiprocessing, random, threading
from avsr.base.errors import UserError
from avsr.base.executor import Executor

def kill_worker():
    multiprocessing.active_children()[0].kill()

if __name__ == "__main__":
    for seed in range(6):
        try:
            with Executor(2) as executor:
                results = executor.map(bytearray, [bytes(2**23)] * 10_000)
                next(results)
                threading.Timer(random.Random(seed).uniform(0, 0.1), kill_worker).start()
                sum(map(len, results))
        except UserError as error:
            print(error)
"""


@pytest.mark.parametrize("nj", [1, 2])
def test_map_preserves_order(nj):
    with Executor(nj) as executor:
        assert list(executor.map(abs, range(-30, 0))) == list(range(30, 0, -1))


def test_map_raises_when_worker_exits():
    with Executor(2) as executor, pytest.raises(UserError, match="worker died"):
        list(executor.map(os._exit, [1]))


def test_map_raises_when_worker_is_killed_during_large_transfer(tmp_path):
    (script := tmp_path / "script.py").write_text(KILL_WORKER_SCRIPT)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=90)
    assert result.stdout.count("A worker died") == 6, result.stderr
