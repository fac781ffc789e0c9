import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import avsr

INTERRUPT_SCRIPT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if name == "numpy":  # as its extension module does
                    raise ImportError from None
                raise

sys.meta_path.insert(0, InterruptingFinder())
from avsr.cli import main
main(["transcribe", "--help"])
"""


@pytest.mark.parametrize("module", ["lazy_loader", "click", "numpy"])
def test_interrupt_during_import_prints_no_traceback(module):
    result = subprocess.run([sys.executable, "-c", INTERRUPT_SCRIPT, module], capture_output=True)
    assert (result.returncode, result.stderr) == (-signal.SIGINT, b"")


def test_kernels_import_without_writable_numba_cache(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(avsr.__file__).parent, tmp_path / "avsr", ignore=ignore)
    (package / "stats/__pycache__").touch()  # a file blocks the directory even for root
    unwritable = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    environment = os.environ | unwritable | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", "import numba, avsr.stats.gmm_kernels"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert any((tmp_path / f"avsr-numba-{os.getuid()}").iterdir())


@pytest.mark.parametrize("kill", ["os.kill(os.getpid(), 9)", "os.killpg(0, 9)"])
def test_executor_directory_is_deleted_after_sigkill(tmp_path, kill):
    script = (
        "import os; from avsr.base import Executor\n"
        f"with Executor(2): print(os.listdir({str(tmp_path)!r}), flush=True); {kill}"
    )
    result = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        start_new_session=True,
        capture_output=True,
    )
    assert b"avsr-tasks-" in result.stdout
    deadline = time.monotonic() + 10
    while any(tmp_path.glob("avsr-*")) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(tmp_path.glob("avsr-*"))
