"""Thumbnails of the lip tracks with the lowest confidence, for visual inspection."""

import heapq
from dataclasses import dataclass
from pathlib import Path

from avsr.base import UserError
from avsr.corpus import Utterance, get_manifest_path
from avsr.experiments.split_results import Experiment
from avsr.features.av_input import CONFIDENCE_KEY
from avsr.features.extraction import load_tracker
from avsr.lips.pictures import contact_sheet, encode_image

THUMBNAIL_COUNT = 4


@dataclass(frozen=True)
class TrackThumbnail:
    title: str
    caption: str
    jpeg: bytes | None


def find_low_confidence_tracks(experiment: Experiment) -> list[TrackThumbnail]:
    """Return thumbnails of the cuts, of any split, with the lowest mean tracker confidence."""
    entries = [
        (_compute_mean_confidence(cut), split, cut)
        for split, cuts in experiment.cuts.items()
        for cut in cuts
        if CONFIDENCE_KEY in cut.arrays and cut.arrays[CONFIDENCE_KEY].path.exists()
    ]
    return [
        _create_thumbnail(
            cut,
            get_manifest_path(experiment.directory / "cuts", split),
            f"In {split}; mean confidence {confidence:.2f}.",
        )
        for confidence, split, cut in heapq.nsmallest(THUMBNAIL_COUNT, entries, lambda e: e[0])
    ]


def _compute_mean_confidence(cut: Utterance) -> float:
    confidence = cut.arrays[CONFIDENCE_KEY].load()
    return float(confidence.sum()) / max(len(confidence), 1)


def _create_thumbnail(cut: Utterance, manifest: Path, caption: str) -> TrackThumbnail:
    if cut.video is None:
        return TrackThumbnail(cut.id, caption, None)
    try:
        image = contact_sheet(cut.video, cut.start, cut.end, load_tracker(manifest))
    except UserError as error:
        return TrackThumbnail(cut.id, f"{caption} The video could not be read: {error}", None)
    return TrackThumbnail(cut.id, caption, encode_image(image))
