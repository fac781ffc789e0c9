"""An ordered parallel map, in this process or in a pool of local processes."""

import itertools
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from avsr.base.errors import UserError
from avsr.base.file_queue import load_function, pop_pickle
from avsr.base.files import create_temporary_directory
from avsr.base.gc_tuning import tune_gc
from avsr.base.output_guard import activate_guard
from avsr.base.progress import track_progress

T = TypeVar("T")
R = TypeVar("R")
MAX_PENDING_PER_WORKER = 4  # results that finish out of order wait on disk
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


class Executor:
    """A pool of `nj` single-threaded processes that lives for the duration of the `with` block.

    With `nj` = 1, or outside the block, tasks run in the calling process. Tasks and results are
    passed as files, because `ProcessPoolExecutor` hangs if a worker dies while it sends a large
    message. loky avoids that too, but cannot fork safely, so each worker would repeat the imports.
    """

    def __init__(self, nj: int = 1) -> None:
        self.nj = nj
        self._has_workers = False
        self._ids = itertools.count()

    def __enter__(self) -> Self:
        _raise_mmap_threshold()
        with ExitStack() as cleanup:
            cleanup.enter_context(threadpool_limits(1))
            self._start_workers(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def map(self, function: Callable[[T], R], items: Sequence[T], title: str = "") -> Iterator[R]:
        """Yield the results in the order of `items`, so that sums do not depend on `nj`.

        Progress is reported under `title`, if it is given.
        """
        task = partial(_call_unguarded, function)
        results = (self._map_on_workers if self._has_workers else map)(task, items)
        return track_progress(results, title, len(items)) if title else results

    def _map_on_workers(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        function_path = self._write_pickle(function)
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(self._submit_task(function_path, item))
                if len(pending) > MAX_PENDING_PER_WORKER * self.nj:
                    yield self._pop_result(pending)
            while pending:
                yield self._pop_result(pending)
        except BrokenProcessPool:
            raise UserError("A worker died, perhaps out of memory: try a lower --nj.") from None
        function_path.unlink()

    # A subclass for another backend overrides the four methods below.

    def _start_workers(self, cleanup: ExitStack) -> None:
        if self.nj > 1:
            self._directory = cleanup.enter_context(create_temporary_directory("avsr-tasks-"))
            use_fork = _can_fork()
            context = multiprocessing.get_context("fork" if use_fork else "spawn")
            self._pool = ProcessPoolExecutor(self.nj, context, initializer=_initialize_worker)
            cleanup.callback(self._pool.shutdown, cancel_futures=True)
            self._has_workers = True
            if use_fork:
                self._pool.submit(int)  # fork now, before this process loads k2 or starts a thread

    def _write_pickle(self, value: object) -> Path:
        path = self._directory / str(next(self._ids))
        path.write_bytes(pickle.dumps(value))
        return path

    def _submit_task(self, function_path: Path, item: object) -> Any:
        """Queue one task, and return its handle for `_pop_result`."""
        return self._pool.submit(_run_task, function_path, self._write_pickle(item))

    def _pop_result(self, pending: deque[Any]) -> Any:
        """Remove the oldest handle from `pending`, and wait for its result."""
        return pop_pickle(pending.popleft().result())


def split_into_chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def configure_worker() -> None:
    """Limit this process to one thread, and tune its memory management."""
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
    threadpool_limits(1)
    tune_gc()
    _raise_mmap_threshold()


def _call_unguarded(function: Callable[[T], R], item: T) -> R:
    """Run a task without the output guard, which only a forked worker would inherit."""
    with activate_guard(None):
        return function(item)


def _run_task(function_path: Path, task_path: Path) -> Path:
    """Replace the item in `task_path` with its result, and return `task_path`."""
    task_path.write_bytes(pickle.dumps(load_function(function_path)(pop_pickle(task_path))))
    return task_path


def _can_fork() -> bool:
    """Forking saves each worker 1 s of imports, but k2 or any thread can deadlock the child."""
    threads = list(Path("/proc/self/task").glob("*"))  # empty outside Linux
    return len(threads) == 1 and "torch" not in sys.modules


def _initialize_worker() -> None:
    configure_worker()
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a shell's background job ignores it
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _raise_mmap_threshold() -> None:
    """Allocate and free 30 MiB, after which glibc reuses smaller blocks without page faults."""
    bytes(30 * 2**20)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        multiprocessing.connection.wait([parent.sentinel])
        os._exit(1)
