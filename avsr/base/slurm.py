"""An executor whose workers are Slurm jobs. Each job queues once, and then runs many tasks."""

import io
import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stderr, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from avsr.base.errors import UserError
from avsr.base.executor import Executor, configure_worker
from avsr.base.file_queue import HEARTBEAT_INTERVAL, FileTaskQueue, poll_with_backoff

MAX_ATTEMPTS = 3
SQUEUE_INTERVAL = 10.0  # seconds; the whole cluster shares one controller
SUBMIT_RETRY_INTERVAL = 60.0  # seconds
CANCEL_POLL_DELAYS = (0.1, 0.4, 1.0, 2.0, 4.0)  # seconds
CMD_EXAMPLE = "--cmd 'slurm --partition=short --time=2:00:00 --mem=4G'"

# Such as QOSMaxSubmitJobPerUserLimit, AssocGrpSubmitJobsLimit, or a full job table.
_TEMPORARY_REJECTION = re.compile(r"(Max|Grp)SubmitJob|temporarily un")

log = logging.getLogger(__name__)


def create_executor(cmd: str, nj: int) -> Executor:
    """Create `nj` workers for `cmd`: `local`, or `slurm` followed by long options of sbatch."""
    if cmd == "local":
        return Executor(nj)
    backend, _, options = cmd.partition(" ")
    if backend != "slurm":
        raise UserError(f"--cmd must be local or slurm, as in {CMD_EXAMPLE}; got `{cmd}`.")
    return SlurmExecutor(nj, parse_sbatch_options(options))


def parse_sbatch_options(text: str) -> dict[str, str | bool]:
    """Parse `--name=value`, `--name value` and `--flag` arguments."""
    try:
        tokens = deque(shlex.split(text))
    except ValueError:
        raise UserError(f"--cmd has an unclosed quote: write it like {CMD_EXAMPLE}.") from None
    options: dict[str, str | bool] = {}
    while tokens:
        token = tokens.popleft()
        if not (match := re.fullmatch(r"--([a-z][a-z-]*)(?:=(.*))?", token)):
            raise UserError(f"`{token}` is not a long option of sbatch: write {CMD_EXAMPLE}.")
        name, value = match.groups()
        if value is None and tokens and not tokens[0].startswith("-"):
            value = tokens.popleft()
        options[name] = True if value is None else value
    if reserved := options.keys() & {"job-name", "array", "output", "error", "requeue", "wait"}:
        raise UserError(f"Remove --{min(reserved)} from --cmd: avsr manages the jobs itself.")
    return options


class SlurmExecutor(Executor):
    """Up to `nj` jobs that serve a `FileTaskQueue` in $AVSR_JOBS, or in the working directory."""

    def __init__(self, nj: int, sbatch_options: Mapping[str, str | bool]) -> None:
        if not shutil.which("sbatch"):
            raise UserError("This machine has no sbatch: run on a login node, or use --cmd local.")
        if not find_spec("submitit"):
            raise UserError("--cmd slurm needs submitit: run `pip install submitit`.")
        super().__init__(nj)
        self._sbatch_options = sbatch_options
        self._jobs: dict[str, Any] = {}
        self._failure_counts: Counter[int] = Counter()  # by task id
        self._idle_failure_count = 0  # jobs that exited with no claim since the last result
        self._last_squeue_time = time.monotonic()
        self._logged_reasons: set[str] = set()
        self._next_submit_time = 0.0

    def _start_workers(self, cleanup: ExitStack) -> None:
        """Create the queue. Jobs are submitted later, when there are tasks for them."""
        for signum in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(signum) == signal.SIG_DFL:  # nohup ignores SIGHUP
                # SystemExit unwinds every `with` block, which cancels the jobs.
                previous = signal.signal(signum, lambda received, _: sys.exit(128 + received))
                cleanup.callback(signal.signal, signum, previous)
        parent = Path(os.environ.get("AVSR_JOBS", ".")).absolute()
        self._queue = FileTaskQueue(Path(tempfile.mkdtemp(prefix=".avsr-jobs-", dir=parent)))
        cleanup.callback(shutil.rmtree, self._queue.directory, ignore_errors=True)
        self._queue.create()
        self._job_name = self._queue.directory.name.lstrip(".")
        cleanup.callback(self._cancel_jobs)
        stop_event = threading.Event()
        cleanup.callback(stop_event.set)
        threading.Thread(target=self._write_heartbeats, args=[stop_event], daemon=True).start()
        self._has_workers = True

    def _write_pickle(self, value: object) -> Path:
        return self._queue.put("functions", next(self._ids), value)

    def _submit_task(self, function_path: Path, item: object) -> int:
        return int(self._queue.put("pending", next(self._ids), (function_path, item)).name)

    def _pop_result(self, pending: deque[int]) -> Any:
        for _ in poll_with_backoff():
            if pending[0] in self._queue.list_ids("results"):
                break
            if time.monotonic() - self._last_squeue_time > SQUEUE_INTERVAL:
                self._check_jobs()
            job_count = min(self.nj, len(pending))
            while len(self._jobs) < job_count and time.monotonic() >= self._next_submit_time:
                self._submit_job()
        self._idle_failure_count = 0
        return self._queue.pop_result(pending.popleft())

    def _submit_job(self) -> None:
        import submitit

        executor = submitit.SlurmExecutor(self._queue.directory / "jobs")
        executor.update_parameters(
            job_name=self._job_name,
            time=None,  # the partition's default, instead of submitit's 5 minutes
            use_srun=False,
            wckey=None,
            stderr_to_stdout=True,
            # Slurm's requeueing keeps the job id, so the job's task would stay claimed.
            additional_parameters={"no-requeue": True, **self._sbatch_options},
        )
        try:
            with redirect_stderr(io.StringIO()):  # submitit prints the error that it raises
                job = executor.submit(_run_job, self._queue)
        except submitit.core.utils.FailedJobError as error:
            self._handle_rejection(" ".join(str(error).split()))
            return
        if not self._jobs:
            log.info("Queued on Slurm as %s.", self._job_name)
        self._jobs[job.job_id] = job

    def _handle_rejection(self, reason: str) -> None:
        """Postpone submissions, or raise `UserError` if the options are the likely cause."""
        if not self._jobs and not _TEMPORARY_REJECTION.search(reason):
            raise UserError(f"Slurm rejected a job; check --cmd: {reason}") from None
        self._next_submit_time = time.monotonic() + SUBMIT_RETRY_INTERVAL
        if reason not in self._logged_reasons:
            self._logged_reasons.add(reason)
            message = "Slurm accepted %d of %d jobs; the others will be submitted later: %s"
            log.warning(message, len(self._jobs), self.nj, reason)

    def _cancel_jobs(self) -> None:
        """Cancel by job name, which includes a job whose submission was interrupted.

        Wait for the jobs to exit, because one that is starting would write to the deleted queue.
        """
        if (scancel := self._run_job_command("scancel", "--quiet")).returncode:
            log.warning("scancel failed for %s: %s", self._job_name, scancel.stderr.strip())
        for delay in CANCEL_POLL_DELAYS:
            time.sleep(delay)
            with suppress(subprocess.CalledProcessError):
                if self._list_jobs():
                    continue
            return

    def _run_job_command(self, program: str, *options: str) -> subprocess.CompletedProcess[str]:
        """Run squeue or scancel on this executor's jobs, on the clusters that sbatch was given."""
        command = [program, *options, f"--name={self._job_name}"]
        clusters = self._sbatch_options.get("clusters") or self._sbatch_options.get("cluster")
        # For sbatch, the environment overrides the options in a script.
        if clusters := os.environ.get("SBATCH_CLUSTERS") or clusters:
            command.append(f"--clusters={clusters}")
        # The user's default filters, such as SQUEUE_PARTITION, would hide jobs.
        prefix = f"{program.upper()}_"
        environment = {k: v for k, v in os.environ.items() if not k.startswith(prefix)}
        return subprocess.run(
            command, capture_output=True, text=True, env=environment, start_new_session=True
        )

    def _list_jobs(self) -> dict[str, str]:
        """Map job ids to pending reasons. submitit's job states need an accounting database."""
        squeue = self._run_job_command("squeue", "--all", "--noheader", "--format=%i %r")
        squeue.check_returncode()
        # With --clusters, there are also blank lines and `CLUSTER: name` lines.
        return dict(re.findall(r"^(\d+) (.*)$", squeue.stdout, re.MULTILINE))

    def _check_jobs(self) -> None:
        try:
            reasons = self._list_jobs()
        except subprocess.CalledProcessError as error:
            log.warning("squeue failed, and will be retried: %s", error.stderr.strip())
            return
        finally:
            self._last_squeue_time = time.monotonic()
        if "None" not in reasons.values():  # no job is running
            for reason in sorted(set(reasons.values()) - self._logged_reasons):
                log.info("Waiting for Slurm; pending reason: %s.", reason)
                self._logged_reasons.add(reason)
        for job_id in sorted(self._jobs.keys() - reasons.keys()):
            self._handle_job_exit(self._jobs.pop(job_id))
            self._next_submit_time = 0.0  # the job no longer counts toward a submit limit

    def _handle_job_exit(self, job: Any) -> None:
        """Requeue the job's tasks, or raise `UserError` after `MAX_ATTEMPTS` failures."""
        task_ids = self._queue.release_claims(job.job_id)
        self._failure_counts.update(task_ids)
        self._idle_failure_count += not task_ids
        attempt_count = max((self._failure_counts[task_id] for task_id in task_ids), default=0)
        if attempt_count < MAX_ATTEMPTS and self._idle_failure_count < MAX_ATTEMPTS * self.nj:
            log.warning("Slurm job %s exited early; its tasks are requeued.", job.job_id)
            return
        job_log = job.paths.stdout.read_text(errors="replace") if job.paths.stdout.exists() else ""
        if not job_log:
            raise UserError(
                f"Slurm jobs cannot start in {self._queue.directory.parent}: "
                "set AVSR_JOBS to a directory that every node can access."
            )
        log.warning("The log of Slurm job %s:\n%s", job.job_id, job_log.rstrip())
        raise UserError(
            f"A Slurm job failed {MAX_ATTEMPTS} times: see its log above, "
            "and raise --mem or --time in --cmd if it was killed."
        )

    def _write_heartbeats(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL):
            with suppress(OSError):
                self._queue.write_heartbeat()


def _run_job(task_queue: FileTaskQueue) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, which would delay scancel
    configure_worker()
    task_queue.serve(os.environ["SLURM_JOB_ID"])
