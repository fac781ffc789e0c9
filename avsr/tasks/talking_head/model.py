"""The talking head model: pdf ids -> a smoothed trajectory of eigenlip weights -> video frames."""

import logging
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d

from avsr.base import Executor, Floats, Ints, Pixels, Storable, UserError
from avsr.corpus import Utterance
from avsr.features import FRAME_SHIFT, AudioVisualInput
from avsr.lips import concatenate_mouths
from avsr.media import MediaError, read_frames
from avsr.recognition import Recognizer
from avsr.tasks.talking_head.eigenlips import (
    MOUTH,
    MOUTH_DIM,
    Eigenlips,
    crop_portrait,
    select_median_portrait,
)
from avsr.tasks.talking_head.state_sequencer import PAUSE, StateSequencer
from avsr.training.shards import warn_skipped_cuts

SUBSAMPLING_FACTOR = 4  # feature frames per video frame
VIDEO_FRAME_RATE = round(1 / (SUBSAMPLING_FACTOR * FRAME_SHIFT))
SMOOTHING_SIGMA = 2.0  # frames
TRANSITION_STEPS, FRAMES_PER_STEP = 8, 6  # of the transition into a pause, and out of it
SPEECH_SHAPE_OFFSET = 1 + 2 * TRANSITION_STEPS  # the shape id of pdf 0
MAX_CUTS = 150
MAX_PORTRAITS = 50  # candidates for the static portrait

log = logging.getLogger(__name__)


def compute_shape_ids(pdf_ids: Ints) -> Ints:
    """Map (frames,) `pdf_ids` to (frames,) mouth shape ids.

    Each pdf has one shape. Lips open before speech starts and close after it ends, so a pause has
    transition shapes, selected by the distance to the nearest speech. Shape 0 is the mouth at rest.
    """
    frames, is_speech = np.arange(len(pdf_ids), dtype=float), pdf_ids != PAUSE
    to_previous = frames - np.maximum.accumulate(np.where(is_speech, frames, -np.inf))
    to_next = np.minimum.accumulate(np.where(is_speech, frames, np.inf)[::-1])[::-1] - frames
    steps = np.ceil(np.minimum(to_previous, to_next) / FRAMES_PER_STEP)
    pause_ids = np.where(
        steps > TRANSITION_STEPS, 0, steps + TRANSITION_STEPS * (to_next < to_previous)
    )
    return np.where(is_speech, SPEECH_SHAPE_OFFSET + pdf_ids, pause_ids.astype(int))


@dataclass(frozen=True, eq=False)
class TalkingHead(Storable):
    type_tag = "talking_head"

    sequencer: StateSequencer
    eigenlips: Eigenlips
    shape_weights: Floats  # (shapes, components)

    def render_frames(self, pdf_ids: Ints) -> Iterator[Pixels]:
        """Render (frames,) `pdf_ids` as RGB images. Image i is at i / VIDEO_FRAME_RATE seconds."""
        targets = self.shape_weights[compute_shape_ids(pdf_ids)]
        trajectory = gaussian_filter1d(targets, SMOOTHING_SIGMA, axis=0, mode="nearest")
        return map(self.eigenlips.render, trajectory[::SUBSAMPLING_FACTOR])


def sample_speaker_cuts(
    cuts: Sequence[Utterance], speaker: str | None = None, max_cuts: int = MAX_CUTS
) -> list[Utterance]:
    """Sample up to `max_cuts` audio-visual cuts of `speaker`, by default the most frequent one."""
    usable_cuts = [cut for cut in cuts if cut.audio and cut.video and not cut.load_error]
    if not (counts := Counter(cut.speaker for cut in usable_cuts)):
        raise UserError("No cut has both audio and video, which a talking head is trained on.")
    if (speaker := speaker or counts.most_common(1)[0][0]) not in counts:
        raise UserError(
            f"`{speaker}` has no audio-visual cuts: choose from {', '.join(sorted(counts))}."
        )
    speaker_cuts = [cut for cut in usable_cuts if cut.speaker == speaker]
    return random.Random(0).sample(speaker_cuts, min(len(speaker_cuts), max_cuts))


def fit_talking_head(
    recognizer: Recognizer, cuts: Sequence[Utterance], executor: Executor
) -> TalkingHead:
    """Estimate each shape as the mean mouth image of its aligned frames in one speaker's `cuts`."""
    sequencer = StateSequencer(recognizer)
    counts = np.zeros(SPEECH_SHAPE_OFFSET + recognizer.graph_compiler.lexicon.pdf_count, np.float32)
    sums = np.zeros((len(counts), MOUTH_DIM), np.float32)
    portraits: list[Pixels] = []
    skipped_ids = []
    results = executor.map(partial(_accumulate_stats, sequencer), cuts, "Mouths")
    for cut, stats in zip(cuts, results, strict=True):
        if stats is None:
            skipped_ids.append(cut.id)
            continue
        sums[stats.shape_ids] += stats.sums
        counts[stats.shape_ids] += stats.counts
        if len(portraits) < MAX_PORTRAITS:
            portraits.append(stats.portrait)
    warn_skipped_cuts(skipped_ids)
    if not portraits:
        raise UserError("No cut has both a detectable face and a transcript that can be aligned.")
    has_frames = counts > 0
    means = sums[has_frames] / counts[has_frames, None]
    eigenlips = Eigenlips.fit(select_median_portrait(portraits), means)
    shape_weights = np.zeros((len(counts), len(eigenlips.components)), np.float32)
    shape_weights[has_frames] = eigenlips.project(means)
    return TalkingHead(sequencer, eigenlips, shape_weights)


@dataclass(frozen=True, eq=False)
class _MouthStats:
    """The statistics of the shapes that occur in one cut."""

    shape_ids: Ints
    counts: Floats  # (shapes,) frames
    sums: Floats  # (shapes, MOUTH_DIM)
    portrait: Pixels


def _accumulate_stats(sequencer: StateSequencer, cut: Utterance) -> _MouthStats | None:
    try:
        pdf_ids = sequencer.align(AudioVisualInput(cut.duration, cut.load_audio()), cut.words)
        times, portraits = _extract_portraits(sequencer.recognizer, cut)
    except MediaError as error:
        log.warning("%s: %s", cut.id, error)
        return None
    if pdf_ids is None or not len(times):
        return None
    distances = np.abs(FRAME_SHIFT * np.arange(len(pdf_ids))[:, None] - times)
    has_image = distances.min(axis=1) <= 1 / VIDEO_FRAME_RATE
    shape_ids, rows = np.unique(compute_shape_ids(pdf_ids)[has_image], return_inverse=True)
    occupancy = np.zeros((len(shape_ids), len(times)), np.float32)
    np.add.at(occupancy, (rows, distances.argmin(axis=1)[has_image]), 1)
    mouths = np.array([portrait[MOUTH].ravel() for portrait in portraits], np.float32)
    return _MouthStats(shape_ids, occupancy.sum(axis=1), occupancy @ mouths, portraits[0])


def _extract_portraits(recognizer: Recognizer, cut: Utterance) -> tuple[Floats, list[Pixels]]:
    """Return the times, relative to `cut`, and the portraits of the frames that have a mouth."""
    assert cut.video is not None
    if not (blocks := list(recognizer.tracker.track_file(cut.video, cut.start, cut.end))):
        return np.zeros(0), []
    mouths = concatenate_mouths(blocks)
    frames = read_frames(cut.video, cut.start, cut.end)
    portraits = [
        crop_portrait(frame.rgb, to_source)
        for frame, to_source, has_mouth in zip(frames, mouths.to_source, mouths.found, strict=False)
        if has_mouth
    ]
    return mouths.times[mouths.found][: len(portraits)] - cut.start, portraits
