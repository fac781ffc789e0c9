"""Correcting the audio-video offset of an input that is already in memory."""

from avsr.decoding import Engine
from avsr.features import AudioVisualInput
from avsr.recognition.recognizer import Recognizer


def in_step(
    recognizer: Recognizer, observation: AudioVisualInput, engine: Engine | None = None
) -> AudioVisualInput:
    """Return `observation` with its offset corrected, or the same object if it needs none."""
    delay = recognizer.create_offset_estimator(engine).estimate_video_delay(observation)
    return observation.delay_video(delay) if delay else observation
