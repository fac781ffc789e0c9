import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from avsr.base import slurm
from avsr.base.errors import UserError
from avsr.base.file_queue import FileTaskQueue
from avsr.base.slurm import create_executor, parse_sbatch_options
from avsr.cli import main
from avsr.corpus.manifests import write_cuts
from avsr.training import shards
from tests.training.vowel_corpus import synthesize_cuts

CLUSTER_SCRIPT = Path(__file__).parents[2] / "utils" / "one_node_slurm.sh"
NODES = ("node1", "node2", "node3")


@pytest.fixture(scope="module")
def cluster_directory():
    """The state directory of a private Slurm with one slurmd daemon for each of `NODES`."""
    if not (shutil.which("sbatch") and shutil.which("slurmd", path="/usr/sbin")):
        pytest.skip("needs Debian's slurm-wlm and munge")
    # pytest's temporary paths are too long for a Unix socket.
    with tempfile.TemporaryDirectory() as directory:
        command = [CLUSTER_SCRIPT, "start", directory, str(len(NODES))]
        result = subprocess.run(command, capture_output=True, text=True)
        if "beyond loopback" in result.stderr:
            pytest.skip(result.stderr)
        assert result.returncode == 0, result.stderr
        yield Path(directory)
        subprocess.run([CLUSTER_SCRIPT, "stop", directory], check=True)


@pytest.fixture
def cluster(cluster_directory, tmp_path, monkeypatch):
    """Select the private Slurm, and check that the test leaves no job and no queue directory."""
    monkeypatch.setenv("SLURM_CONF", str(cluster_directory / "slurm.conf"))
    monkeypatch.setenv("AVSR_JOBS", str(tmp_path))
    monkeypatch.setattr(slurm, "SQUEUE_INTERVAL", 0.3)
    yield cluster_directory
    assert list_active_jobs("%i") == []
    assert not list(tmp_path.glob(".avsr-jobs-*"))


def list_active_jobs(output_format):
    command = ["squeue", "--noheader", f"--format={output_format}", "--states=pending,running"]
    return subprocess.check_output(command, text=True).split()


def set_node_state(node, state):
    command = ["scontrol", "update", f"NodeName={node}", f"State={state}", "Reason=test"]
    subprocess.run(command, check=True)


def kill_node(cluster, node, job_process_group):
    """Kill the node's slurmd and its job with the job's slurmstepd, as a power failure would."""
    stat = Path(f"/proc/{job_process_group}/stat").read_text()
    parent_pid = int(stat.rpartition(")")[2].split()[1])
    assert Path(f"/proc/{parent_pid}/cmdline").read_text().startswith("slurmstepd")
    os.kill(int((cluster / f"{node}.pid").read_text()), signal.SIGKILL)
    os.kill(parent_pid, signal.SIGKILL)
    os.killpg(job_process_group, signal.SIGKILL)


def test_daemons_listen_only_on_loopback(cluster):
    options = (cluster / "slurm.conf").read_text().split()
    ports = [int(option.split("=")[1]) for option in options if "Port=" in option]
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and int(row[1][-4:], 16) in ports]
    assert len(ports) == len(NODES) + 1
    assert sorted(listening) == sorted(f"0100007F:{port:04X}" for port in ports)


def test_map_reuses_jobs_and_preserves_order(cluster):
    def negate_value(value):
        return -value, os.environ["SLURM_JOB_ID"]

    all_job_ids = set()
    with create_executor("slurm --partition=main --time 7 --mem=300M", 2) as executor:
        for _ in range(10):
            values, job_ids = zip(*executor.map(negate_value, range(12)), strict=True)
            assert values == tuple(range(0, -12, -1))
            all_job_ids.update(job_ids)
        assert list_active_jobs("%P,%l,%m") == ["main,7:00,300M"] * 2
    assert len(all_job_ids) <= 2


def test_map_runs_on_all_nodes_and_survives_node_failure(cluster, tmp_path, caplog):
    failed_node = "node2"

    def wait_for_all_nodes():
        deadline = time.monotonic() + 120
        while not all((tmp_path / node).is_symlink() for node in NODES):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def square_value(value):
        node = os.environ["SLURMD_NODENAME"]
        if not (tmp_path / node).is_symlink():
            (tmp_path / node).symlink_to(f"{os.getpgrp()} {value}")  # an atomic write
        wait_for_all_nodes()
        if node == failed_node:
            time.sleep(120)
        return value**2, node

    def simulate_failure():
        wait_for_all_nodes()
        process_group, lost_value = map(int, str((tmp_path / failed_node).readlink()).split())
        kill_node(cluster, failed_node, process_group)
        set_node_state(failed_node, "down")  # as slurmctld does after SlurmdTimeout
        return lost_value

    with ThreadPoolExecutor(1) as pool, create_executor("slurm --exclusive", 3) as executor:
        failure = pool.submit(simulate_failure)
        squares, nodes = zip(*executor.map(square_value, range(20)), strict=True)
    subprocess.run(
        ["/usr/sbin/slurmd", "-f", cluster / "slurm.conf", "-N", failed_node], check=True
    )
    assert squares == tuple(value**2 for value in range(20))
    assert set(nodes) == {"node1", "node3"}
    assert nodes[failure.result()] != failed_node
    assert caplog.text.count("requeued") == 1


def test_pop_result_discards_requeued_copy_of_finished_task(tmp_path):
    queue = FileTaskQueue(tmp_path)
    queue.create()
    queue.put("pending", 7, "task").rename(tmp_path / "claimed/7.100")
    assert queue.release_claims("100") == [7]
    queue.put("results", 7, (49, None, []))  # job 100 was unreachable, but kept running
    assert queue.pop_result(7) == 49
    assert queue.list_ids("pending") == []


@pytest.mark.parametrize("failure", ["exception", "sigkill"])
def test_map_retries_task_of_failed_job(cluster, tmp_path, caplog, failure):
    def square_value(value):
        with (tmp_path / "calls").open("a") as calls:
            calls.write(str(value))
        if (tmp_path / "calls").read_text() == "012":
            if failure == "exception":
                raise OSError("Stale file handle")
            os.kill(os.getpid(), signal.SIGKILL)
        return value**2

    with create_executor("slurm", 1) as executor:
        assert list(executor.map(square_value, range(5))) == [0, 1, 4, 9, 16]
    assert (tmp_path / "calls").read_text() == "012234"
    assert "requeued" in caplog.text


def test_map_raises_after_max_attempts(cluster, tmp_path, caplog):
    def invert_value(value):
        (tmp_path / f"job-{os.environ['SLURM_JOB_ID']}").touch()
        return 1 / value

    with create_executor("slurm", 1) as executor, pytest.raises(UserError, match="failed 3 times"):
        list(executor.map(invert_value, [0]))
    assert len(list(tmp_path.glob("job-*"))) == 3
    assert "ZeroDivisionError" in caplog.text


def test_map_forwards_user_error_and_log_records(cluster, caplog):
    def reject_file(name):
        logging.getLogger("avsr.test").warning("Opening %s.", name)
        raise UserError(f"{name} is empty.")

    with create_executor("slurm", 1) as executor, pytest.raises(UserError, match=r"^a is empty\.$"):
        list(executor.map(reject_file, ["a"]))
    assert caplog.messages.count("Opening a.") == 1


def test_map_reports_rejected_sbatch_option(cluster):
    executor = create_executor("slurm --partition=nowhere", 1)
    with executor, pytest.raises(UserError, match="invalid partition"):
        list(executor.map(abs, [1]))


def wrap_program(directory, monkeypatch, program, script):
    """Put a `program` on PATH that runs the shell `script`, and then the real program."""
    wrapper = directory / program
    wrapper.write_text(f'#!/bin/bash\n{script}\nexec {shutil.which(program)} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)


@pytest.mark.parametrize("accepted_call", [1, 3])
def test_map_continues_at_submit_limit(cluster, tmp_path, monkeypatch, caplog, accepted_call):
    """Slurm enforces limits only with an accounting database, so a wrapper simulates one."""
    script = f"""echo >>{tmp_path}/calls
if (($(wc -l <{tmp_path}/calls) != {accepted_call})); then
  echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
  exit 1
fi"""
    wrap_program(tmp_path, monkeypatch, "sbatch", script)
    monkeypatch.setattr(slurm, "SUBMIT_RETRY_INTERVAL", 0.3)
    with create_executor("slurm", 3) as executor:
        assert list(executor.map(abs, [-1, -2, -3, -4])) == [1, 2, 3, 4]
    assert caplog.text.count("QOSMaxSubmitJobPerUserLimit") == 1


def test_map_passes_clusters_to_squeue_and_scancel(cluster, tmp_path, monkeypatch, caplog):
    """--clusters needs an accounting database too. Without it, the wrappers find no jobs."""
    script = (
        '[[ ${!#} == --clusters=remote ]] || exit 0; echo "CLUSTER: remote"; set -- "${@:1:$#-1}"'
    )
    with monkeypatch.context() as patch:
        wrap_program(tmp_path, patch, "sbatch", 'sed -i /--clusters=remote/d "$1"')
        wrap_program(tmp_path, patch, "squeue", script)
        wrap_program(tmp_path, patch, "scancel", script)
        with create_executor("slurm --clusters=remote", 1) as executor:
            assert list(executor.map(time.sleep, [0.5])) == [None]
    assert "requeued" not in caplog.text
    assert list_active_jobs("%i") == []


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
def test_executor_cancels_running_and_pending_jobs_on_signal(cluster, signum):
    program = """import signal, time
from avsr.base.slurm import create_executor
signal.signal(signal.SIGINT, signal.default_int_handler)
with create_executor("slurm --exclusive --nodelist=node1", 2) as executor:
    list(executor.map(time.sleep, [600, 600]))"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as client:
        while sorted(list_active_jobs("%t")) != ["PD", "R"]:
            assert client.poll() is None
            time.sleep(0.2)
        client.send_signal(signum)
    assert list_active_jobs("%i") == []


def test_train_and_decode_on_slurm_match_local_run(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SECONDS", 5.0)
    monkeypatch.chdir(tmp_path)
    write_cuts(tmp_path / "train.jsonl.gz", synthesize_cuts(tmp_path, "ann", 5))
    write_cuts(tmp_path / "test.jsonl.gz", synthesize_cuts(tmp_path, "bob", 2))
    Path("lang.yaml").write_text("grammar: isolated")
    Path("audio.yaml").write_text("extractor: mfcc\nsteps: [normalise, deltas, lda, mllt]")

    def run_avsr(command_line):
        result = CliRunner().invoke(main, command_line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    run_avsr("lang lang --cuts train.jsonl.gz --config lang.yaml")
    for cmd, nj in (("local", 1), ("slurm", 2)):
        options = f"--cmd {cmd} --nj {nj} --engine numba"
        run_avsr(f"train {cmd} --lang lang --cuts train.jsonl.gz --config audio.yaml {options}")
        run_avsr(f"decode {cmd}.jsonl {cmd} --cuts test.jsonl.gz {options}")
    with np.load("local/arrays.npz") as expected, np.load("slurm/arrays.npz") as actual:
        assert expected.files == actual.files
        assert all(np.array_equal(expected[name], actual[name]) for name in expected)
    assert Path("slurm.jsonl").read_text() == Path("local.jsonl").read_text()
    assert '"bob-000": "aei"' in Path("slurm.jsonl").read_text()


def test_parse_sbatch_options_accepts_values_and_flags():
    options = parse_sbatch_options("--mem 4G --exclusive --comment='a b'")
    assert options == {"mem": "4G", "exclusive": True, "comment": "a b"}


@pytest.mark.parametrize(
    "cmd", ["sge", "local --mem=1", "slurm -p a", "slurm --array=1", "slurm '"]
)
def test_create_executor_rejects_invalid_cmd(cmd):
    with pytest.raises(UserError, match="--cmd"):
        create_executor(cmd, 1)
