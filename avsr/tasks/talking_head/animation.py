"""Rendering a talking head to an MP4 file, from a recording or from text."""

import logging
from pathlib import Path

import cv2
import numpy as np

from avsr.base import Ints, UserError
from avsr.features import AudioVisualInput
from avsr.media import SAMPLE_RATE, Samples, read_samples, write_video
from avsr.tasks.talking_head.model import VIDEO_FRAME_RATE, TalkingHead
from avsr.tasks.talking_head.state_sequencer import PAUSE
from avsr.tasks.talking_head.tts import TTS_PROGRAM, has_tts, synthesize_speech

OUTPUT_SCALE = 1.5
MAX_CHARACTERS = 20_000

log = logging.getLogger(__name__)


def animate_speech(head: TalkingHead, input_path: Path, output_path: Path) -> None:
    """Write a video of `head`, driven by the audio of `input_path`."""
    samples = read_samples(input_path)
    if not samples.any():
        raise UserError(f"{input_path} has no audio, so it cannot be animated.")
    if (audio := AudioVisualInput(len(samples) / SAMPLE_RATE, samples)).frame_count == 0:
        raise UserError(f"{input_path} is too short: it has less than one frame of audio.")
    pdf_ids = head.sequencer.decode(audio)
    if (pdf_ids == PAUSE).all():
        log.warning("%s has no detectable speech, so the video is static.", input_path)
    _write_animation(head, pdf_ids, samples, output_path)


def animate_text(head: TalkingHead, text: str, output_path: Path, voice: str | None = "en") -> None:
    """Write a video of `head` speaking `text`. It has no audio without `voice` or espeak-ng."""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    if not head.sequencer.recognizer.graph_compiler.lexicon.tokenize(text.split()):
        raise UserError(f"The text {text!r} contains no word.")
    if voice is None or not has_tts():
        if voice:
            log.warning("%s is not installed, so the video has no audio.", TTS_PROGRAM)
        samples, pdf_ids = np.zeros(0, np.float32), head.sequencer.predict_from_text(text.split())
    else:
        padding = round(head.sequencer.recognizer.segmenter.margin * SAMPLE_RATE)
        samples = np.pad(synthesize_speech(text, voice), padding)
        audio = AudioVisualInput(len(samples) / SAMPLE_RATE, samples)
        pdf_ids = head.sequencer.align_tts(audio, text.split())
    _write_animation(head, pdf_ids, samples, output_path)


def _write_animation(head: TalkingHead, pdf_ids: Ints, samples: Samples, path: Path) -> None:
    images = (
        cv2.resize(image, None, fx=OUTPUT_SCALE, fy=OUTPUT_SCALE, interpolation=cv2.INTER_CUBIC)
        for image in head.render_frames(pdf_ids)
    )
    write_video(path, (np.asarray(image, np.uint8) for image in images), VIDEO_FRAME_RATE, samples)
