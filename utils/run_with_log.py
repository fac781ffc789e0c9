"""Run one command of a recipe and log its output, like Kaldi's run.pl.

Usage: run_with_log.py COMMAND_LOG RUN_LOG COMMAND_LINE EXECUTABLE [ARGUMENT...]

Both logs get COMMAND_LINE. COMMAND_LOG gets all output and the exit status. RUN_LOG and the
terminal get all output except the per-iteration lines of training.
"""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time
import tty

ITERATION_LINE = re.compile(rb"^(Pass|Epoch) \d.*\n", re.MULTILINE)
# Earlier states of a progress bar, and terminal control sequences.
OVERWRITTEN_TEXT = re.compile(rb"^.*\r(?!$)|\x1b\[[0-9;?]*[A-Za-z]", re.MULTILINE)
CHUNK_BYTES = 1 << 16


def append_to_log(path: str, content: bytes) -> None:
    # Ignore a full disk, so that the command's error message still reaches the terminal.
    with contextlib.suppress(OSError), open(path, "ab") as log:  # noqa: PTH123 (import time)
        log.write(content)


def open_stderr_channel() -> tuple[int, int]:
    """Return (reader, writer): a pseudo-terminal if progress bars can be shown, else a pipe."""
    if not sys.stderr.isatty():
        return os.pipe()
    reader, writer = os.openpty()
    tty.setraw(writer)
    return reader, writer


def read_chunk(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, CHUNK_BYTES)
    except OSError:  # EIO is the end of file of a pseudo-terminal on Linux
        return b""


def copy_output(stdout_reader: int, stderr_reader: int, command_log: str, run_log: str) -> None:
    """Copy both streams to this process's streams and the logs, until all writers have exited."""
    partial_lines = {stderr_reader: b"", stdout_reader: b""}
    while partial_lines:
        for reader in select.select(list(partial_lines), [], [])[0]:
            chunk = read_chunk(reader)
            lines = partial_lines.pop(reader) + chunk
            if chunk:
                lines, newline, partial_lines[reader] = lines.rpartition(b"\n")
                lines += newline
            elif lines:
                lines += b"\n"
            lines = OVERWRITTEN_TEXT.sub(b"", lines)
            append_to_log(command_log, lines)
            append_to_log(run_log, ITERATION_LINE.sub(b"", lines))
            stream = sys.stdout if reader == stdout_reader else sys.stderr
            with contextlib.suppress(OSError):  # a closed pipe must not block the command
                stream.buffer.write(ITERATION_LINE.sub(b"", chunk))
                stream.flush()


def main(command_log: str, run_log: str, command_line: str, *command: str) -> int:
    append_to_log(run_log, os.fsencode(f"{command_line}\n"))
    append_to_log(command_log, os.fsencode(f"# Started at {time.ctime()}\n{command_line}\n"))
    start_time = time.monotonic()
    stdout_reader, stdout_writer = os.pipe()
    stderr_reader, stderr_writer = open_stderr_channel()
    # close_fds=False passes on the descriptor that holds the experiment's lock.
    process = subprocess.Popen(command, stdout=stdout_writer, stderr=stderr_writer, close_fds=False)
    os.close(stdout_writer)
    os.close(stderr_writer)
    # Outlive the command, to log its last output. Ctrl-C reaches it through the process group.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    copy_output(stdout_reader, stderr_reader, command_log, run_log)
    status = process.wait()
    status = 128 - status if status < 0 else status
    seconds = time.monotonic() - start_time
    append_to_log(command_log, f"# Ended with status {status} after {seconds:.1f} s\n\n".encode())
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
