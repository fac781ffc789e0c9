"""Reading EXP/decode, and refusing the decodings whose cuts or noises have changed."""

import functools
import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from avsr.base import UserError, format_list, read_text
from avsr.corpus import Utterance, get_manifest_path
from avsr.experiments.fingerprints import compute_cut_fingerprints, compute_file_fingerprint
from avsr.experiments.results import Decoding, read_decodings

# Relative to EXP: the cuts that each file without fingerprints was last scored against.
PINNED_FINGERPRINTS_PATH = Path("report/fingerprints.json")
MTIME_TOLERANCE = 2.0  # seconds between the files of one copy or checkout

Fingerprints = Mapping[str, str]
DecodingsByPath = Mapping[Path, Sequence[Decoding]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CurrentDecodings:
    by_path: DecodingsByPath
    omissions: Sequence[str]  # one sentence for each file that is left out
    pinned_fingerprints: Mapping[str, Fingerprints]  # the content of PINNED_FINGERPRINTS_PATH


def require_current_cuts(
    path: Path, decodings: Iterable[Decoding], cuts: Sequence[Utterance]
) -> None:
    """Raise if `decodings`, which were read from `path`, have the fingerprints of other cuts."""
    current = compute_cut_fingerprints(cuts)
    for decoding in decodings:
        if reason := _describe_cut_change(decoding.split, decoding.fingerprints, current):
            raise UserError(f"{path} is stale, because {reason}: decode again.")


def read_current_decodings(
    directory: Path, cuts: Mapping[str, Sequence[Utterance]], test_split: str, dev_split: str
) -> CurrentDecodings:
    """Read `directory`/decode/*.jsonl, and raise an error that names every stale file.

    Two types of stale file are only left out, because a recipe does not rewrite them: the decodings
    of a split that was removed, and those of `dev_split` after `--stage 7` with other noises.
    """
    files = {path: read_decodings(path) for path in sorted(directory.glob("decode/[!.]*.jsonl"))}
    omitted = {
        path: f"the corpus no longer has the split {path.stem}"
        for path, decodings in files.items()
        if path.stem not in cuts and _is_only_split(decodings, path.stem)
    }
    files = {path: decodings for path, decodings in files.items() if path not in omitted}
    checker = _CutChecker(directory, cuts)
    stale = {path: reason for path in files if (reason := checker.find_change(path, files[path]))}
    dev_paths = [path for path in files if _is_only_split(files[path], dev_split)]
    others = {path: decodings for path, decodings in files.items() if path not in dev_paths}
    stale = _find_noise_changes(others or files, others or files) | stale
    if stale:
        raise UserError(
            " ".join(f"{path} is stale, because {reason}." for path, reason in stale.items())
            + " Run the recipe from stage 1, and decode again or delete any file that you added."
        )
    if others:
        dev_files = {path: files[path] for path in dev_paths}
        omitted |= _find_sweep_changes(dev_files, others, test_split)
        omitted |= _find_noise_changes(dev_files, others)
    omissions = [
        f"{path.relative_to(directory)} is stale and is left out, because {reason}."
        for path, reason in omitted.items()
    ]
    for omission in omissions:
        log.warning("%s", omission)
    current = {path: decodings for path, decodings in files.items() if path not in omitted}
    return CurrentDecodings(current, omissions, checker.pinned_fingerprints)


def _is_only_split(decodings: Sequence[Decoding], split: str) -> bool:
    return {decoding.split for decoding in decodings} == {split}


def _describe_cut_change(split: str, recorded: Fingerprints, current: Fingerprints) -> str | None:
    names = [name for name, value in current.items() if recorded.get(name, value) != value]
    return f"the {' and '.join(names)} of the {split} cuts changed" if names else None


class _CutChecker:
    """Compares decodings with the cuts of the experiment in `directory`."""

    def __init__(self, directory: Path, cuts: Mapping[str, Sequence[Utterance]]) -> None:
        self.pinned_fingerprints: dict[str, Fingerprints] = {}
        self._directory, self._cuts = directory, cuts
        self._previous = _read_pinned_fingerprints(directory / PINNED_FINGERPRINTS_PATH)
        self._get_current = functools.cache(lambda split: compute_cut_fingerprints(cuts[split]))

    def find_change(self, path: Path, decodings: Sequence[Decoding]) -> str | None:
        """Return the reason why the `decodings` in `path` are stale, or None."""
        for split in dict.fromkeys(decoding.split for decoding in decodings):
            manifest = get_manifest_path(self._directory / "cuts", split)
            if split not in self._cuts:
                return f"there is no manifest {manifest}"
            cut_ids = {cut.id for cut in self._cuts[split]}
            selected = [decoding for decoding in decodings if decoding.split == split]
            for decoding in selected:
                current, recorded = self._get_current(split), decoding.fingerprints
                if reason := _describe_cut_change(split, recorded, current):
                    return reason
                # As in `avsr score`, extra ids are tolerated if the cuts are known to be the same.
                unknown_ids = sorted(decoding.hypotheses.keys() - cut_ids)
                if unknown_ids and (not recorded or len(unknown_ids) == len(decoding.hypotheses)):
                    return f"{manifest} lacks its cuts {format_list(unknown_ids)}"
            is_unverified = not all(decoding.fingerprints for decoding in selected)
            if is_unverified and (reason := self._check_and_pin(path, split, manifest)):
                return reason
        return None

    def _check_and_pin(self, path: Path, split: str, manifest: Path) -> str | None:
        """Check a file with no fingerprints: by timestamps at first, and then by content."""
        key, current = f"{compute_file_fingerprint(path)} {split}", self._get_current(split)
        pinned = self._previous.get(key, {})
        self.pinned_fingerprints[key] = {**pinned, **current}
        if pinned:
            return _describe_cut_change(split, pinned, current)
        # Each alone has false positives: `avsr attach` rewrites manifests, and chmod sets ctime.
        if manifest.stat().st_mtime > path.stat().st_mtime + MTIME_TOLERANCE:
            for cut in self._cuts[split]:
                if (clip := cut.video or cut.audio) and _is_changed_after(clip, path):
                    return f"{clip} changed after it was written"
        return None


def _read_pinned_fingerprints(path: Path) -> dict[str, Fingerprints]:
    try:
        records = json.loads(read_text(path)) if path.exists() else {}
        return {key: dict(fingerprints) for key, fingerprints in records.items()}
    except (ValueError, TypeError, AttributeError):
        raise UserError(f"{path} is corrupt: delete it.") from None


def _is_changed_after(path: Path, reference: Path) -> bool:
    """Use ctime, because a file that is moved into place retains its older mtime."""
    return path.exists() and path.stat().st_ctime > reference.stat().st_mtime + MTIME_TOLERANCE


def _find_noise_changes(files: DecodingsByPath, references: DecodingsByPath) -> dict[Path, str]:
    """Return the reason for each of `files` whose noise differs on disk, or in `references`."""
    get_current = functools.cache(lambda name: compute_file_fingerprint(Path(name)))

    def is_current(decoding: Decoding) -> bool:
        return get_current(decoding.noise_path) in (None, decoding.fingerprints.get("noise"))

    sources: dict[str, dict[Path, Decoding]] = defaultdict(dict)  # by noise name
    for path, decodings in references.items():
        for decoding in decodings:
            if decoding.noise_path and is_current(decoding):
                sources[decoding.noise][path] = decoding
    reasons = {}
    for path, decodings in files.items():
        for decoding in decodings:
            if decoding.noise_path and not is_current(decoding):
                reasons[path] = f"the noise {decoding.noise_path} changed"
            for other_path, other in sources[decoding.noise].items():
                if not decoding.noise_path:
                    is_different = _is_changed_after(Path(other.noise_path), path)
                else:
                    is_different = decoding.fingerprints.get("noise") != other.fingerprints.get(
                        "noise"
                    )
                if is_different:
                    reason = f"{other_path.name} has another noise named {decoding.noise}"
                    reasons.setdefault(path, reason)
    return reasons


def _find_sweep_changes(
    dev_files: DecodingsByPath, other_files: DecodingsByPath, test_split: str
) -> dict[Path, str]:
    """Return the reason for each of `dev_files` with a system that was tested in other noises."""
    sweeps: dict[tuple[str, str], set[str | None]] = defaultdict(set)  # by system and training
    for decoding in (d for decodings in other_files.values() for d in decodings):
        if decoding.split == test_split and decoding.snr is not None:
            sweeps[decoding.system, decoding.training].add(decoding.fingerprints.get("sweep"))
    return {
        path: f"it does not record the noises and SNRs of {test_split}; run from stage 6"
        for path, decodings in dev_files.items()
        for d in decodings
        if d.snr is not None
        and (tested := sweeps[d.system, d.training])
        and d.fingerprints.get("sweep") not in tested
    }
