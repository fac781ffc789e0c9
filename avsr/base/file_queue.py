"""A task queue in a private directory on a file system that all nodes share.

A task is a file in `pending`. A job claims it with an atomic rename into `claimed`, and writes the
result to `results`. Directories are listed instead of testing for a file, because NFS caches
negative lookups. The client is the process that submits the tasks.
"""

import functools
import logging
import logging.handlers
import os
import pickle
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from avsr.base.errors import UserError

HEARTBEAT_INTERVAL = 10  # seconds
HEARTBEAT_TIMEOUT = 300  # seconds without a heartbeat after which a job exits


@dataclass(frozen=True)
class FileTaskQueue:
    directory: Path

    def create(self) -> None:
        for subdirectory in ("functions", "pending", "claimed", "results"):
            (self.directory / subdirectory).mkdir()
        self.write_heartbeat()

    def write_heartbeat(self) -> None:
        """Signal to the jobs that the client is alive."""
        (self.directory / "heartbeat").write_text(str(time.time()))

    def put(self, subdirectory: str, item_id: int, value: Any) -> Path:
        """Pickle `value` atomically to `subdirectory/item_id`, and return that path."""
        import cloudpickle  # unlike pickle, it can serialize functions defined in __main__

        # A job on an unreachable node may still write the same result as its replacement.
        temporary_path = self.directory / uuid.uuid4().hex
        temporary_path.write_bytes(cloudpickle.dumps(value))
        return temporary_path.replace(self.directory / subdirectory / str(item_id))

    def list_ids(self, subdirectory: str) -> list[int]:
        return sorted(int(path.name) for path in (self.directory / subdirectory).iterdir())

    def pop_result(self, task_id: int) -> Any:
        """Replay a finished task's log records, and return its value or raise its `UserError`."""
        value, error, log_records = pop_pickle(self.directory / "results" / str(task_id))
        # A job that was reported lost may have finished the task after it was requeued. The copy
        # must not run later, when its function has been deleted.
        (self.directory / "pending" / str(task_id)).unlink(missing_ok=True)
        for claim in list((self.directory / "claimed").glob(f"{task_id}.*")):
            claim.unlink(missing_ok=True)
        for record in log_records:
            logging.getLogger(record.name).handle(record)
        if error:
            raise error
        return value

    def release_claims(self, job_id: str) -> list[int]:
        """Requeue the tasks that a terminated job had claimed, and return their ids."""
        claims = list((self.directory / "claimed").glob(f"*.{job_id}"))
        for claim in claims:
            claim.replace(self.directory / "pending" / claim.stem)
        return [int(claim.stem) for claim in claims]

    def serve(self, job_id: str) -> None:
        """Run tasks forever. Any exception but `UserError` ends the job, with its task claimed."""
        threading.Thread(target=self._exit_on_heartbeat_timeout, daemon=True).start()
        log_queue: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        logging.getLogger("avsr").addHandler(logging.handlers.QueueHandler(log_queue))
        while True:
            claim = next(filter(None, (self._claim_task(job_id) for _ in poll_with_backoff())))
            function_path, item = pickle.loads(claim.read_bytes())
            value, error = None, None
            try:
                value = load_function(function_path)(item)
            except UserError as user_error:
                error = user_error
            log_records = [log_queue.get() for _ in range(log_queue.qsize())]
            self.put("results", int(claim.stem), (value, error, log_records))
            claim.unlink(missing_ok=True)

    def _claim_task(self, job_id: str) -> Path | None:
        for task_id in self.list_ids("pending"):
            with suppress(FileNotFoundError):  # another job claimed it first
                claim = self.directory / "claimed" / f"{task_id}.{job_id}"
                return (self.directory / "pending" / str(task_id)).rename(claim)
        return None

    def _exit_on_heartbeat_timeout(self) -> None:
        """Compare successive heartbeats with each other, because node clocks may differ."""
        try:
            previous = None
            while (heartbeat := (self.directory / "heartbeat").read_text()) != previous:
                previous = heartbeat
                time.sleep(HEARTBEAT_TIMEOUT)
        finally:
            os._exit(1)


def poll_with_backoff() -> Iterator[None]:
    """Yield forever, sleeping for 10% of the elapsed time, clamped to between 2 ms and 1 s."""
    start_time = time.monotonic()
    while True:
        yield
        time.sleep(min(max((time.monotonic() - start_time) / 10, 0.002), 1.0))


def pop_pickle(path: Path) -> Any:
    """Unpickle the file `path`, and delete it."""
    value = pickle.loads(path.read_bytes())
    path.unlink()
    return value


@functools.lru_cache(maxsize=1)
def load_function(path: Path) -> Callable[[Any], Any]:
    """Unpickle a task function, once for all consecutive tasks that use it."""
    return pickle.loads(path.read_bytes())
