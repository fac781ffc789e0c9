"""Training data as shards on disk, so that memory does not grow with the corpus."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from avsr.base import Executor, Floats, Ints, UserError, atomic_write, format_list
from avsr.corpus import Utterance
from avsr.features import AudioVisualInput, Extractor, FeaturePipeline
from avsr.training.alignments import Aligner
from avsr.training.conditions import TrainingExample

SHARD_SECONDS = 200.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shard:
    """The concatenated frames of `cuts`. A cut appears once per training condition."""

    directory: Path
    cuts: tuple[Utterance, ...] = ()
    offsets: tuple[int, ...] = (0,)  # each cut's first frame, then the total frame count
    stage: str = "extracted"  # the file name prefix of the features

    @property
    def frame_slices(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(self.offsets)]

    def load_features(self, stream: int = 0) -> Floats:
        """Return (frames, dims) features."""
        return self._load(f"{self.stage}{stream}")

    def load_cut_features(self, stream: int = 0) -> list[Floats]:
        """Return the (frames, dims) features of each cut."""
        return np.split(self.load_features(stream), self.offsets[1:-1])

    def load_frame_mask(self) -> Floats:
        """Return the (frames, streams) mask, which is 0 where a stream's input is missing."""
        return self._load("frame_mask")

    def load_alignment(self) -> Ints:
        """Return the (frames,) pdf ids of the initial alignment."""
        return self._load("alignment")

    def find_valid_frames(self) -> Ints:
        """Return the indices of the frames that are unmasked in the first stream."""
        return np.flatnonzero(self.load_frame_mask()[:, 0] > 0.5)

    def transform_features(self, pipeline: FeaturePipeline, stream: int = 0) -> Floats:
        """Apply the steps of `pipeline` to each cut separately."""
        return np.concatenate(list(map(pipeline.apply_transforms, self.load_cut_features(stream))))

    def write_transformed_features(self, pipelines: Sequence[FeaturePipeline]) -> "Shard":
        """Apply each stream's pipeline, and return the shard of the resulting features."""
        features = (self.transform_features(p, stream) for stream, p in enumerate(pipelines))
        return self.write_features("transformed", features)

    def write_features(self, stage: str, stream_features: Iterable[Floats]) -> "Shard":
        """Return a shard of the same frames with new features, stored under the prefix `stage`."""
        for stream, features in enumerate(stream_features):
            self._save(f"{stage}{stream}", features)
        return replace(self, stage=stage)

    def _load(self, name: str) -> Any:
        return np.asarray(np.load(self.directory / f"{name}.npy", mmap_mode="r"))

    def _save(self, name: str, array: Floats | Ints) -> None:
        with atomic_write(self.directory / f"{name}.npy") as temporary_path:
            np.save(temporary_path, array)


def write_shards(
    examples: Sequence[TrainingExample],
    extractors: Sequence[Extractor],
    aligner: Aligner,
    directory: Path,
    executor: Executor,
) -> list[Shard]:
    """Write each extractor's features of every example, with the alignment of the clean cut."""
    tasks = [(directory / str(index), chunk) for index, chunk in enumerate(_iter_chunks(examples))]
    results = executor.map(partial(_write_shard, extractors, aligner), tasks, "Features")
    shards = [shard for shard in results if shard.cuts]
    written_ids = {cut.id for shard in shards for cut in shard.cuts}
    warn_skipped_cuts([cut.id for cut, _ in examples if cut.id not in written_ids])
    if not shards:
        raise UserError("No training cut has the required audio or video and can be aligned.")
    return shards


def warn_skipped_cuts(cut_ids: Sequence[str]) -> None:
    if cut_ids:
        log.warning(
            "Skipped %d cuts that are unreadable, lack a stream or failed to align: %s",
            len(cut_ids),
            format_list(cut_ids),
        )


def _iter_chunks(examples: Sequence[TrainingExample]) -> Iterator[list[TrainingExample]]:
    """Group `examples` into chunks of about `SHARD_SECONDS`, counting every noisy copy."""
    chunk: list[TrainingExample] = []
    seconds = 0.0
    for cut, conditions in examples:
        chunk.append((cut, conditions))
        seconds += cut.duration * len(conditions)
        if seconds >= SHARD_SECONDS:
            yield chunk
            chunk, seconds = [], 0.0
    if chunk:
        yield chunk


def _write_shard(
    extractors: Sequence[Extractor], aligner: Aligner, task: tuple[Path, Sequence[TrainingExample]]
) -> Shard:
    directory, examples = task
    cuts, rows = [], []
    for cut, conditions in examples:
        if cut.load_error:
            continue
        clean = AudioVisualInput.from_utterance(cut)
        frame_mask = np.column_stack([extractor.get_frame_mask(clean) for extractor in extractors])
        if not frame_mask.any(axis=0).all() or (alignment := aligner(cut, clean)) is None:
            continue
        for condition in conditions:
            noisy = clean.add_noise(condition, "train")
            cuts.append(cut)
            rows.append([alignment, frame_mask, *(e.compute_features(noisy) for e in extractors)])
    offsets = np.cumsum([0, *(len(row[0]) for row in rows)])
    shard = Shard(directory, tuple(cuts), tuple(offsets.tolist()))
    names = ["alignment", "frame_mask", *(f"{shard.stage}{s}" for s in range(len(extractors)))]
    for name, column in zip(names, zip(*rows, strict=True), strict=False):
        shard._save(name, np.concatenate(column))
    return shard
