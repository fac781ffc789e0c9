"""Process settings that must precede avsr's other imports. Uses no slow import itself."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from types import TracebackType

_PACKAGE = Path(__file__).parent


def silence_interrupted_imports() -> None:
    """Print no traceback if Ctrl-C ends the process during an import of avsr."""
    previous_hook = sys.excepthook

    def handle_exception(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        entry = traceback if kind is KeyboardInterrupt else None
        while entry:
            code = entry.tb_frame.f_code
            if code.co_name == "<module>" and Path(code.co_filename).is_relative_to(_PACKAGE):
                return
            entry = entry.tb_next
        previous_hook(kind, error, traceback)

    sys.excepthook = handle_exception


def ensure_numba_cache() -> None:
    """Give numba a private temporary cache if it can write to none of its own, as it requires."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")  # noqa: PTH111 (never raises)
    configured_cache = os.environ.get("NUMBA_CACHE_DIR")
    if _is_writable(user_cache) or (configured_cache and _is_writable(Path(configured_cache))):
        return
    if all(_is_writable(path.with_name("__pycache__")) for path in _PACKAGE.rglob("__init__.py")):
        return
    import tempfile

    with suppress(OSError):
        directory = Path(tempfile.gettempdir(), f"avsr-numba-{os.getuid()}")
        with suppress(FileExistsError):
            directory.mkdir(0o700)
        # The cache holds pickles, so no other user may have created it or be able to write to it.
        if (stat := directory.lstat()).st_uid != os.getuid() or stat.st_mode & 0o077:
            directory = Path(tempfile.mkdtemp(prefix="avsr-numba-"))
        os.environ["NUMBA_CACHE_DIR"] = str(directory)
        if "numba" in sys.modules:
            sys.modules["numba"].config.reload_config()


def _is_writable(directory: Path) -> bool:
    """Return whether `directory` can be written, or else created."""
    existing = next(path for path in (directory, *directory.parents) if os.access(path, os.F_OK))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)
