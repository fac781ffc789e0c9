"""Copy a recipe from the installation into a directory where it runs without a checkout."""

import importlib.metadata
import itertools
import json
import sys
from pathlib import Path

from avsr import __version__
from avsr.base import UserError

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has the recipes inside the package, and a checkout has them beside it.
SOURCE = PACKAGE / "bundled" if (PACKAGE / "bundled" / "egs").is_dir() else PACKAGE.parent
EXCLUDED_NAMES = {"__pycache__", "exp", "exp-demo", "test.sh"}
ORIGIN = Path("utils/origin.json")
OBSOLETE_FILES = (
    "local/demo/layout.py", "local/demo/voice.py", "utils/comparisons.sh", "utils/environment.py",
    "utils/networks.sh", "utils/steps.sh", "utils/watch_run.py",
)  # fmt: skip


def list_recipes() -> list[str]:
    return sorted(script.parent.name for script in SOURCE.glob("egs/*/run.sh"))


def write_recipe(name: str, directory: Path) -> Path | None:
    """Write run.sh, conf/, local/, utils/ and path.sh of recipe `name` into `directory`.

    If `avsr init` wrote `directory` before, keep its config files, move every other file that
    differs into a new backup directory, and return that. Otherwise a conflict is an error.
    """
    files = _read_recipe_files(name)
    conflicts = [path for path, content in files.items() if _is_conflict(directory / path, content)]
    if _is_initialized(directory):
        origin = json.loads((directory / ORIGIN).read_bytes())
        if (previous := origin.get("recipe", name)) != name:
            raise UserError(
                f"{directory} holds the {previous} recipe and its config files: "
                f"use --recipe {previous} to upgrade it, or choose a new directory."
            )
        conflicts = [path for path in conflicts if "conf" not in path.parts]
        conflicts += [Path(path) for path in OBSOLETE_FILES if (directory / path).exists()]
    elif conflicts:
        raise UserError(f"{directory / conflicts[0]} already exists: choose a new directory.")
    backups = (directory / f"backup.{index}" for index in itertools.count(1))
    backup = next(path for path in backups if not path.exists())
    for path in conflicts:
        (backup / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).rename(backup / path)
    for path, content in files.items():
        if not (target := directory / path).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch(0o777 if content.startswith(b"#!") else 0o666)
            target.write_bytes(content)
    origin = _get_origin() | {"recipe": name}
    (directory / ORIGIN).write_text(json.dumps(origin, indent=1) + "\n", encoding="utf-8")
    return backup if conflicts else None


def _is_initialized(directory: Path) -> bool:
    """Return whether `avsr init` wrote `directory`. Reject another program's file at `ORIGIN`."""
    if not (path := directory / ORIGIN).exists():
        return False
    if b'"python": ' not in path.read_bytes() or path.is_symlink():
        raise UserError(f"{path} was not written by avsr: choose a new directory.")
    return True


def _is_conflict(path: Path, content: bytes) -> bool:
    return path.read_bytes() != content if path.is_file() else path.exists() or path.is_symlink()


def _read_recipe_files(name: str) -> dict[Path, bytes]:
    files = _read_tree(SOURCE / "egs" / name, Path())
    script = files[Path("run.sh")].replace(b"/../../utils/", b"/utils/")
    files[Path("run.sh")] = script.replace(f" egs/{name}/run.sh".encode(), b" ./run.sh")
    for shared in ("local", "utils", "path.sh"):
        files |= _read_tree(SOURCE / shared, Path(shared))
    return files


def _read_tree(source: Path, target: Path) -> dict[Path, bytes]:
    if source.is_file():
        return {target: source.read_bytes()}
    files: dict[Path, bytes] = {}
    for child in sorted(source.iterdir()):
        if child.name not in EXCLUDED_NAMES and not child.name.startswith("."):
            files |= _read_tree(child, target / child.name)
    return files


def _get_origin() -> dict[str, str]:
    """Return this Python and the URL of this avsr (PEP 610), for utils/setup_env.sh."""
    distribution = next(iter(importlib.metadata.distributions(name="avsr")), None)
    direct_url = json.loads((distribution and distribution.read_text("direct_url.json")) or "{}")
    url = direct_url.get("url", "").replace(" ", "%20")
    if repository := direct_url.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return {"python": sys.executable, "url": url, "version": __version__}
