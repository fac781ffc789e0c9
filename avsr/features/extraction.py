"""Computing and storing the visual features of a corpus: `avsr extract`.

OUTPUT/<split>.jsonl.gz           the cuts, with a TemporalArray field for each extractor
OUTPUT/<split>/<field>/KEY.npy    a cut's array; KEY is a fingerprint of its inputs
OUTPUT/tracker/                   the tracker's config, which is copied into trained models
OUTPUT/degradation.txt            the name of the video degradation, if any
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from avsr import __version__
from avsr.base import (
    Executor,
    UserError,
    atomic_write,
    read_text,
    split_into_chunks,
    storage,
    write_text,
)
from avsr.base.cache import CacheMarker, compute_fingerprint, get_file_signatures
from avsr.base.output_guard import check_output, remove_output
from avsr.corpus import (
    StoredArray,
    Utterance,
    find_manifests,
    get_manifest_path,
    read_cuts,
    write_cuts,
)
from avsr.features.av_input import CONFIDENCE_KEY, TimeSeries
from avsr.features.extractor import VisualExtractor
from avsr.features.visual_features import extract_visual_features
from avsr.lips import DEFAULT_TRACKER, Tracker
from avsr.media import Degradation, MediaError, read_frames

CUTS_PER_TASK = 10
KEY_LENGTH = 16
TRACKER_DIRECTORY, DEGRADATION_FILE = "tracker", "degradation.txt"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VisualFrontEnd:
    tracker: Tracker
    extractors: tuple[VisualExtractor, ...]
    degradation: Degradation | None = None

    def extract(self, cut: Utterance) -> dict[str, TimeSeries]:
        """Track the video of `cut`, and return its features by `VisualExtractor.key`."""
        if cut.video is None or cut.load_error:
            return {}
        if self.degradation:
            frames = self.degradation.apply(read_frames(cut.video, cut.start, cut.end), cut.id)
            track = self.tracker.track(frames)
        else:
            track = self.tracker.track_file(cut.video, cut.start, cut.end)
        return extract_visual_features(track, self.extractors, cut.start)


def extract_corpus(
    data_directory: Path,
    output_directory: Path,
    front_end: VisualFrontEnd,
    executor: Executor,
    splits: Sequence[str] = (),
) -> None:
    """Track each cut of `splits` (default: all) once, and store every extractor's features."""
    if not (manifests := find_manifests(data_directory)):
        raise UserError(f"{data_directory} has no manifests: prepare the corpus first.")
    selected = [get_manifest_path(data_directory, split) for split in splits]
    if output_directory.resolve() == data_directory.resolve():
        raise UserError(f"{output_directory} is the input: write features to another directory.")
    jobs = [
        _SplitExtraction(manifest, output_directory / manifest.name, front_end, executor)
        for manifest in selected or manifests.values()
    ]
    check_output(output_directory / DEGRADATION_FILE)
    check_output(output_directory / TRACKER_DIRECTORY)
    if (output_directory / TRACKER_DIRECTORY).exists():  # delete an earlier run's stale splits
        for split in find_manifests(output_directory).keys() - manifests.keys():
            remove_output(get_manifest_path(output_directory, split))
    storage.save(front_end.tracker, output_directory / TRACKER_DIRECTORY)
    degradation_name = front_end.degradation.name if front_end.degradation else ""
    write_text(output_directory / DEGRADATION_FILE, degradation_name)
    for job in jobs:
        job.run()


def get_split_name(manifest: Path) -> str:
    return manifest.name.removesuffix(".gz").removesuffix(".jsonl")


def load_tracker(manifest: Path) -> Tracker:
    """Load the tracker with which the features of `manifest` were extracted."""
    directory = manifest.parent / TRACKER_DIRECTORY
    return storage.load(Tracker, directory) if directory.exists() else DEFAULT_TRACKER


def read_degradation_name(manifest: Path) -> str:
    """Return the name of the degradation applied to the video of `manifest`, or ""."""
    path = manifest.parent / DEGRADATION_FILE
    return read_text(path) if path.exists() else ""


class _SplitExtraction:
    """The cached step for one manifest. Its constructor checks that `output` can be replaced."""

    def __init__(
        self, manifest: Path, output: Path, front_end: VisualFrontEnd, executor: Executor
    ) -> None:
        self._manifest, self._output = manifest, output
        self._front_end, self._executor = front_end, executor
        self._cuts = read_cuts(manifest)
        self._directory = output.absolute().parent / get_split_name(manifest)
        media = {path for cut in self._cuts for path in self._get_tracker_inputs(cut)}
        signatures = get_file_signatures(sorted(media | {c.audio for c in self._cuts if c.audio}))
        self._marker = CacheMarker(output, front_end, self._cuts, self._directory, signatures)
        self._is_up_to_date = self._marker.is_up_to_date()
        self._config_hash = compute_fingerprint(__version__, front_end, self._directory)

    def run(self) -> None:
        """Write the output, tracking only the cuts whose arrays an earlier run has not stored."""
        if self._is_up_to_date:
            self._retry_failed_cuts()
            return
        cuts_by_key = {self._compute_cache_key(cut): cut for cut in self._cuts}
        cached = _find_cached_arrays(self._output)
        results = {
            key: replace(cut, arrays={**cut.arrays, **cached[key]})
            for key, cut in cuts_by_key.items()
            if key in cached
        }
        results |= self._track({key: cut for key, cut in cuts_by_key.items() if key not in cached})
        output_cuts = [results[key] for key in cuts_by_key]
        if not self._front_end.degradation:
            _report_failures(output_cuts, self._manifest)
        write_cuts(self._output, output_cuts)
        for path in self._directory.glob("*/*.npy"):
            if path.stem in cached and path.stem not in cuts_by_key:
                path.unlink()
        self._marker.write()

    def _retry_failed_cuts(self) -> None:
        """Track again what an earlier run could not read, as its cause may have been temporary.

        The output is rewritten only on success, because later steps depend on its mtime.
        """
        stored = {cut.id: cut for cut in read_cuts(self._output)}
        failed = {
            self._compute_cache_key(cut): replace(stored[cut.id], load_error=None)
            for cut in self._cuts
            if not cut.load_error and cut.id in stored and stored[cut.id].load_error
        }
        results = self._track(failed).values() if failed else ()
        _warn_of_load_errors(results)
        if recovered := {cut.id: cut for cut in results if not cut.load_error}:
            write_cuts(self._output, list((stored | recovered).values()))

    def _track(self, cuts_by_key: dict[str, Utterance]) -> dict[str, Utterance]:
        batch_results = self._executor.map(
            partial(_extract_batch, self._front_end, self._directory),
            split_into_chunks(list(cuts_by_key.items()), CUTS_PER_TASK),
            f"Tracking {self._directory.name}",
        )
        return {key: cut for results in batch_results for key, cut in results.items()}

    def _get_tracker_inputs(self, cut: Utterance) -> Sequence[Path]:
        return self._front_end.tracker.get_input_paths(cut.video) if cut.video else []

    def _compute_cache_key(self, cut: Utterance) -> str:
        """Hash the inputs of tracking. The words are excluded, so editing them keeps the cache."""
        signatures = get_file_signatures(self._get_tracker_inputs(cut))
        values = self._config_hash, cut.id, cut.start, cut.end, cut.load_error, signatures
        return compute_fingerprint(*values)[:KEY_LENGTH]


def _find_cached_arrays(manifest: Path) -> dict[str, dict[str, StoredArray]]:
    """Return, by cache key, the arrays of each cut of `manifest` whose files all exist."""
    cached = {}
    for cut in read_cuts(manifest) if manifest.exists() else ():
        if CONFIDENCE_KEY in cut.arrays:
            key = cut.arrays[CONFIDENCE_KEY].path.stem
            arrays = {name: array for name, array in cut.arrays.items() if array.path.stem == key}
            if all(array.path.exists() for array in arrays.values()):
                cached[key] = arrays
    return cached


def _extract_batch(
    front_end: VisualFrontEnd, directory: Path, batch: Sequence[tuple[str, Utterance]]
) -> dict[str, Utterance]:
    """Return the cuts of `batch` by cache key, each with its new arrays or a `load_error`."""
    results = {}
    for key, cut in batch:
        try:
            arrays = {
                name: _save_series(series, directory / name / f"{key}.npy")
                for name, series in front_end.extract(cut).items()
            }
            results[key] = replace(cut, arrays={**cut.arrays, **arrays})
        except MediaError as error:
            results[key] = replace(cut, load_error=str(error))
    return results


def _save_series(series: TimeSeries, path: Path) -> StoredArray:
    with atomic_write(path) as temporary_path:
        np.save(temporary_path, series.values)
    return StoredArray(path, series.values.shape, series.frame_shift, series.start)


def _warn_of_load_errors(cuts: Iterable[Utterance]) -> None:
    for cut in cuts:
        if cut.load_error:
            log.warning("%s: %s", cut.id, cut.load_error)


def _report_failures(cuts: list[Utterance], manifest: Path) -> None:
    """Warn of each cut that is unreadable or has no face. Raise if no video has a face."""
    video_cuts = [cut for cut in cuts if CONFIDENCE_KEY in cut.arrays]
    no_face_cuts = [cut for cut in video_cuts if not cut.arrays[CONFIDENCE_KEY].load().any()]
    _warn_of_load_errors(cuts)
    if video_cuts and len(no_face_cuts) == len(video_cuts):
        raise UserError(
            f"No face was found in any video of {manifest}. If they show only the mouth, "
            "put `mouth` in conf/tracker.yaml."
        )
    for cut in no_face_cuts:
        log.warning("%s: no face was found in %s, so its video has weight 0.", cut.id, cut.video)
