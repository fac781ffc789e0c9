"""Resolution of a manifest's absolute paths after its experiment directory has been moved."""

from dataclasses import replace
from pathlib import Path

from avsr.corpus.utterance import Utterance


def relocate_cuts(cuts: list[Utterance], manifest: Path) -> list[Utterance]:
    """Return `cuts` with the paths of files that were moved together with `manifest` updated."""
    # avsr names these files by a fingerprint, so one with the same name is the same file.
    stored_paths = (p for c in cuts for p in (*(a.path for a in c.arrays.values()), c.audio) if p)
    if (probe := next(stored_paths, None)) is None or probe.exists():
        return cuts
    if not (roots := _find_roots(probe, manifest)):
        return cuts
    old_root, new_root = roots

    def relocate(path: Path) -> Path:
        if not path.is_relative_to(old_root) or path.exists():
            return path
        return new_path if (new_path := new_root / path.relative_to(old_root)).exists() else path

    return [
        replace(
            cut,
            audio=cut.audio and relocate(cut.audio),
            video=cut.video and relocate(cut.video),
            arrays={name: replace(a, path=relocate(a.path)) for name, a in cut.arrays.items()},
        )
        for cut in cuts
    ]


def _find_roots(missing_path: Path, manifest: Path) -> tuple[Path, Path] | None:
    """Return the old and the new path of the outermost directory that was moved."""
    new_roots = manifest.resolve().parents
    for old_root in reversed(missing_path.parents[1:]):
        for new_root in new_roots:
            if (new_root / missing_path.relative_to(old_root)).exists():
                return old_root, new_root
    return None
