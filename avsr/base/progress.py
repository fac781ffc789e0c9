"""Progress reporting on stderr: a bar on a terminal, and periodic log lines otherwise."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
LOG_INTERVAL = 20  # seconds

log = logging.getLogger(__name__)


def track_progress(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Yield `items`, reporting under `title` how many of `total` have been consumed."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total, description=title)
        return
    last_log_time = time.monotonic()
    for completed_count, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - last_log_time > LOG_INTERVAL:
            log.info("%s: %d of %d", title, completed_count, total)
            last_log_time = time.monotonic()
