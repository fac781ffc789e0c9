"""Features or scores that were computed by another program, as one array per cut."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from avsr.base import Floats, UserError
from avsr.corpus import StoredArray, Utterance, find_manifests, read_cuts, write_cuts
from avsr.features.av_input import AudioVisualInput
from avsr.features.extractor import Extractor
from avsr.features.pipeline import Concat

KEY_PREFIX = "outside_"  # prevents a collision with a `VisualExtractor.key`
# The allowed difference between an array's duration and its cut's: seconds, plus a fraction.
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 0.2, 0.05

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PrecomputedFeatures(Extractor, name="outside"):
    """The arrays that `avsr attach` stored under `name`. Noise conditions do not affect them."""

    name: str
    source: Literal["audio", "video"] = "audio"  # `video` only if they do not depend on the audio

    def compute_features(self, av_input: AudioVisualInput) -> Floats:
        series = av_input.series[KEY_PREFIX + self.name]
        return series.interpolate(av_input.frame_times).astype(np.float32)

    def get_frame_mask(self, av_input: AudioVisualInput) -> Floats:
        return np.full(av_input.frame_count, KEY_PREFIX + self.name in av_input.series, np.float32)


def has_precomputed_audio(extractor: Extractor) -> bool:
    """Return whether `extractor` reads arrays that depend on the audio, but ignore added noise."""
    if isinstance(extractor, Concat):
        return any(has_precomputed_audio(pipeline.extractor) for pipeline in extractor.pipelines)
    return isinstance(extractor, PrecomputedFeatures) and extractor.source == "audio"


def attach_arrays(cuts_directory: Path, name: str, array_directory: Path, rate: float) -> None:
    """Add `array_directory/<cut id>.npy`, at `rate` rows per second, to every manifest's cuts."""
    manifests = {path: read_cuts(path) for path in find_manifests(cuts_directory).values()}
    if not manifests:
        raise UserError(f"{cuts_directory} has no manifests: pass a directory such as EXP/cuts.")
    all_cuts = [cut for cuts in manifests.values() for cut in cuts]
    arrays = _find_arrays(all_cuts, array_directory.absolute(), rate)
    for path, cuts in manifests.items():
        write_cuts(path, [_set_array(cut, KEY_PREFIX + name, arrays.get(cut.id)) for cut in cuts])


def _find_arrays(cuts: Sequence[Utterance], directory: Path, rate: float) -> dict[str, StoredArray]:
    """Return the validated arrays by cut id, and log a warning if some cuts have none."""
    paths = [(cut, directory / f"{cut.id}.npy") for cut in cuts]
    arrays = {cut.id: _validate_array(path, cut, rate) for cut, path in paths if path.is_file()}
    if not arrays:
        raise UserError(f"{directory} has no array for any cut: name each <cut id>.npy.")
    if missing := [path for cut, path in paths if cut.id not in arrays]:
        log.warning("%d cuts will lack this stream: %s is missing.", len(missing), missing[0])
    first, *others = arrays.values()
    if array := next((other for other in others if other.shape[1] != first.shape[1]), None):
        raise UserError(
            f"{array.path} has {array.shape[1]} columns and {first.path} has "
            f"{first.shape[1]}: all arrays must have the same number."
        )
    return arrays


def _validate_array(path: Path, cut: Utterance, rate: float) -> StoredArray:
    try:
        values = np.asarray(np.load(path, allow_pickle=False))
    except (ValueError, EOFError):
        raise UserError(f"{path} is not an array of numbers: write it with numpy.save.") from None
    if not (
        values.ndim == 2 and values.size and values.dtype.kind == "f" and np.isfinite(values).all()
    ):
        raise UserError(
            f"{path} must contain finite floats of shape (frames, dims), "
            f"got {values.dtype} of shape {values.shape}."
        )
    tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * cut.duration
    if abs(len(values) / rate - cut.duration) > tolerance:
        raise UserError(
            f"{path} has {len(values)} rows for {cut.duration:.2f} s, which is not {rate:g} per "
            "second: check --rate."
        )
    return StoredArray(path, values.shape, 1 / rate, 0.5 / rate)


def _set_array(cut: Utterance, key: str, array: StoredArray | None) -> Utterance:
    """Return `cut` with `array` under `key`, or without `key` if `array` is None."""
    others = {name: stored for name, stored in cut.arrays.items() if name != key}
    return replace(cut, arrays=others | ({key: array} if array else {}))
