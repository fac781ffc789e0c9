"""Real GRID digits, joined into long 720x480, 29.97 fps MPEG-2 recordings in CUAVE's layout."""

from collections import defaultdict

import cv2
import numpy as np
from demo.cuave_writer import FRAME_RATE, write_speaker
from prepare_grid import DIGITS, find_clip_files, make_entry

from avsr.corpus.labels import TimedWord
from avsr.media.audio import SAMPLE_RATE, read_samples
from avsr.media.video import read_frames

DIGIT_SLOT = 4
PAUSE = 0.15  # seconds of the clip's leading silence, on each side of its digit


def write_cuave_from_grid(grid, corpus, speakers=3, rounds=1, moving=2):
    """Write `speakers` recordings of GRID's s1: `rounds` of zero to nine, then `moving` digits.

    It takes about 0.1 s per digit. Returns the words of each speaker.
    """
    alignments = find_clip_files(grid, {".align"})
    clips = defaultdict(list)
    for clip, video in find_clip_files(grid, {".mp4"}).items():
        entry = make_entry(clip, video, alignments.get(clip))
        if entry.speaker == "s1" and entry.word_times and entry.word_times[0][0] > 4 * PAUSE:
            clips[entry.words[DIGIT_SLOT]].append(entry)
    digits = [*DIGITS * rounds, *DIGITS[:moving]]
    for speaker_id in range(1, speakers + 1):
        _write_recording(corpus, speaker_id, [clips[digit].pop() for digit in digits], 10 * rounds)
    return digits


def _write_recording(corpus, speaker_id, entries, still_word_count):
    audio_segments, frames, words, offset = [], [], [], 0.0
    for entry in entries:
        start, end = entry.word_times[DIGIT_SLOT]
        words.append(
            TimedWord(entry.words[DIGIT_SLOT], offset + PAUSE, offset + PAUSE + end - start)
        )
        samples, clip = read_samples(entry.recording), list(read_frames(entry.recording, end=end))
        for first, last in (PAUSE, 2 * PAUSE), (start, end), (2 * PAUSE, 3 * PAUSE):
            audio_segments.append(samples[round(first * SAMPLE_RATE) : round(last * SAMPLE_RATE)])
            frames += [f.with_time(offset + f.time - first) for f in clip if first <= f.time < last]
            offset += len(audio_segments[-1]) / SAMPLE_RATE
    times = np.array([frame.time for frame in frames])
    frame_indices = (
        np.abs(times - time).argmin() for time in np.arange(0, offset, 1 / float(FRAME_RATE))
    )
    images = (_pad_with_green(frames[index].rgb) for index in frame_indices)
    write_speaker(
        corpus,
        speaker_id,
        images,
        np.concatenate(audio_segments),
        words[:still_word_count],
        words[still_word_count:],
    )


def _pad_with_green(image):
    enlarged = cv2.resize(image, (600, 480))
    return cv2.copyMakeBorder(enlarged, 0, 0, 60, 60, cv2.BORDER_CONSTANT, value=(62, 150, 84))
