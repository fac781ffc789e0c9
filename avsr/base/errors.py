"""The exception for invalid user input, and its handling at a program's entry point."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """An error that the user can fix. The message is one sentence with the cause and the fix."""


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prepend `location`, such as "file:line" or a key, to a `UserError` raised in the block."""
    try:
        yield
    except UserError as error:
        error.args = (f"{location}: {error}",)
        raise


@contextmanager
def reported_errors() -> Iterator[None]:
    """Log to stderr, and on a `UserError` or `OSError` exit with its message and no traceback."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("avsr").setLevel(logging.INFO)
    try:
        yield
    except BrokenPipeError:
        sys.exit(1)
    except (UserError, OSError) as error:
        if isinstance(error, OSError) and error.filename and error.strerror:
            sys.exit(f"avsr: Cannot access {error.filename}: {error.strerror}.")
        sys.exit(f"avsr: {error}")
