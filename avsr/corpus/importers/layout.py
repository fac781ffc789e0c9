"""Inference of each clip's split and speaker from the names of its directories."""

import re
from collections.abc import Collection
from pathlib import Path

from avsr.base import UserError, format_list
from avsr.corpus.entry import UNKNOWN_SPEAKER, UNSPLIT, sanitize_id
from avsr.corpus.splits import find_split_name, parse_split_name

# Directories that group several speakers, and those that divide one speaker's recordings.
_GROUP_PATTERN = re.compile(
    r"((raw|all|my)[-_ ]?)?(recording|clip|video|audio|wav|wave|flac|mp4|media|data|dataset|corpus"
    r"|speaker|talker|subject|participant|file|utterance|speech|raw|main|male|female|men|women)s?"
    r"|(dr|batch|part|group|dis[ck]|cd|wav)[-_ ]?\d+",
    re.IGNORECASE,
)
_SESSION_PATTERN = re.compile(
    r"(session|sess?|day|week|take|chapter|block|run|round|cam|camera|mic)[-_ ]?\d+"
    r"|\d{4}[-_.]\d\d[-_.]\d\d.*|(mon|tues|wednes|thurs|fri|satur|sun)day",
    re.IGNORECASE,
)


def infer_layout(root: Path, directories: Collection[Path]) -> dict[Path, tuple[str, str]]:
    """Return (split, speaker) for each of `directories`, which are relative to `root`."""
    split_indexes = _find_split_indexes(directories)
    wrapper_depth = _measure_wrapper_depth(split_indexes)
    layout, candidates = {}, {}
    for directory, index in split_indexes.items():
        parts = directory.parts
        split = UNSPLIT if index is None else find_split_name(parts[index]) or UNSPLIT
        names = [name for i, name in enumerate(parts) if i >= wrapper_depth and i != index]
        candidates[directory] = _list_speaker_candidates(names)
        layout[directory] = split, sanitize_id(next(iter(candidates[directory]), UNKNOWN_SPEAKER))
    _check_speaker_level(root, candidates)
    return layout


def _find_split_indexes(directories: Collection[Path]) -> dict[Path, int | None]:
    """Return the index of the path component that names a split, for each of `directories`."""
    indexes = {
        directory: next((i for i, n in enumerate(directory.parts) if find_split_name(n)), None)
        for directory in directories
    }
    splits = {find_split_name(d.parts[index]) for d, index in indexes.items() if index is not None}
    if None not in indexes.values() or ("train" in splits and len(splits) > 1):
        return indexes
    # Without a train directory, a match such as dev-patel/ or ann/test/ is a coincidence.
    return {d: 0 if d.parts and parse_split_name(d.parts[0]) else None for d in directories}


def _measure_wrapper_depth(split_indexes: dict[Path, int | None]) -> int:
    """Return the length of a common prefix above `split/speaker/`, as in LibriSpeech/dev/84/."""
    if any(index is None or index + 1 == len(d.parts) for d, index in split_indexes.items()):
        return 0
    prefixes = {directory.parts[:index] for directory, index in split_indexes.items()}
    return len(prefixes.pop()) if len(prefixes) == 1 else 0


def _list_speaker_candidates(names: list[str]) -> list[str]:
    """Return the directory `names` that may be a speaker, outermost first."""
    non_sessions = [name for name in names if not _SESSION_PATTERN.fullmatch(name)]
    non_groups = [name for name in non_sessions if not _GROUP_PATTERN.fullmatch(name)]
    return non_groups or non_sessions[-1:] or names[:1]


def _check_speaker_level(root: Path, candidates: dict[Path, list[str]]) -> None:
    """Reject a single outer directory with several inner ones: either level may be the speakers."""
    outer_names = {names[0] for names in candidates.values() if names}
    if len(outer_names) != 1:
        return
    [outer_name] = outer_names
    inner_names = sorted({"/".join(names[1:]) for names in candidates.values() if len(names) > 1})
    if len(inner_names) > 1:
        raise UserError(
            f"{root}: cannot tell whether the speaker is {outer_name}, or the speakers are its "
            f"subdirectories {format_list(inner_names)}. If they are speakers, rename {outer_name} "
            "to `speakers`; if not, rename them to session1, session2 and so on."
        )
