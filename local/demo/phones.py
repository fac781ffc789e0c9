"""The digits' phones, and the articulatory targets that control both the audio and the lips."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from avsr.base import Floats
from avsr.corpus import TimedWord

CONTROL_RATE = 200  # frames of articulatory parameters per second


class Phone(NamedTuple):
    seconds: float
    formants: tuple[float, float, float]  # Hz, for a male speaker
    voicing: float
    frication: float
    frication_frequency: float  # Hz
    lips: tuple[float, float, float]  # opening and teeth in [0, 1], and width relative to rest


SILENCE = Phone(0.0, (500, 1500, 2500), 0.0, 0.0, 4000, (0.04, 0.0, 1.0))
PHONES = {
    "iy": Phone(0.19, (280, 2250, 2950), 0.9, 0.0, 4000, (0.30, 1.0, 1.16)),
    "ih": Phone(0.11, (400, 1950, 2550), 1.0, 0.0, 4000, (0.40, 0.8, 1.08)),
    "eh": Phone(0.14, (540, 1800, 2480), 1.0, 0.0, 4000, (0.62, 0.6, 1.07)),
    "ah": Phone(0.13, (630, 1200, 2400), 1.0, 0.0, 4000, (0.66, 0.4, 1.00)),
    "aa": Phone(0.17, (740, 1100, 2450), 1.0, 0.0, 4000, (1.00, 0.4, 0.98)),
    "ao": Phone(0.18, (560, 850, 2400), 1.0, 0.0, 4000, (0.62, 0.1, 0.78)),
    "uw": Phone(0.16, (310, 880, 2250), 0.9, 0.0, 4000, (0.22, 0.0, 0.66)),
    "y": Phone(0.09, (330, 2150, 2800), 0.7, 0.0, 4000, (0.32, 0.9, 1.12)),
    "w": Phone(0.11, (300, 630, 2150), 0.5, 0.0, 4000, (0.12, 0.0, 0.62)),
    "r": Phone(0.10, (380, 1150, 1500), 0.7, 0.0, 4000, (0.26, 0.4, 0.80)),
    "n": Phone(0.10, (260, 1500, 2650), 0.3, 0.0, 4000, (0.24, 0.8, 1.02)),
    "f": Phone(0.12, (340, 1100, 2100), 0.0, 0.08, 5000, (0.08, 1.0, 1.02)),
    "v": Phone(0.07, (240, 1100, 2100), 0.2, 0.05, 5000, (0.08, 1.0, 1.02)),
    "th": Phone(0.11, (320, 1300, 2550), 0.0, 0.06, 6800, (0.30, 0.6, 1.00)),
    "s": Phone(0.13, (320, 1400, 2550), 0.0, 0.30, 5900, (0.18, 1.0, 1.10)),
    "z": Phone(0.10, (250, 1400, 2550), 0.2, 0.20, 5900, (0.18, 1.0, 1.10)),
    "t": Phone(0.06, (400, 1650, 2600), 0.0, 0.28, 4000, (0.22, 0.9, 1.00)),
    "k": Phone(0.03, (300, 2000, 2800), 0.0, 0.25, 2400, (0.36, 0.6, 1.04)),
    "stop": Phone(0.05, (300, 1750, 2600), 0.0, 0.0, 3500, (0.26, 0.8, 1.04)),
}
DIGITS = {
    "zero": "z ih r ao uw",
    "one": "w ah n",
    "two": "t uw uw",
    "three": "th r iy",
    "four": "f ao r",
    "five": "f aa y v",
    "six": "s ih stop k s",
    "seven": "s eh v ah n",
    "eight": "eh y stop t",
    "nine": "n aa y n",
}


@dataclass(frozen=True)
class Articulation:
    """The articulatory trajectories of one recording, sampled at CONTROL_RATE."""

    words: list[TimedWord]
    formants: Floats  # (frames, 3)
    sources: Floats  # (frames, 3): voicing, frication, frication frequency
    lips: Floats  # (frames, 3): opening, teeth, width

    @property
    def seconds(self) -> float:
        return len(self.lips) / CONTROL_RATE


def sample_articulation(digits: list[str], rng: np.random.Generator) -> Articulation:
    """Articulate `digits` with pauses, perturbing the targets per speaker and per token."""
    speaker_phones = {name: _perturb_phone(phone, rng) for name, phone in PHONES.items()}
    frames, words = _repeat_phone(SILENCE, 0.6), []
    for digit in digits:
        start, duration_scale = len(frames), rng.uniform(0.85, 1.15)
        for name in DIGITS[digit].split():
            phone = _perturb_phone(speaker_phones[name], rng)
            frames += _repeat_phone(phone, phone.seconds * duration_scale)
        words.append(TimedWord(digit, start / CONTROL_RATE, len(frames) / CONTROL_RATE))
        frames += _repeat_phone(SILENCE, rng.uniform(0.3, 0.5))
    frames += _repeat_phone(SILENCE, 0.3)
    return Articulation(
        words,
        formants=_smooth_targets([frame.formants for frame in frames], 0.06),
        sources=_smooth_targets(
            [(frame.voicing, frame.frication, frame.frication_frequency) for frame in frames], 0.03
        ),
        lips=_smooth_targets([frame.lips for frame in frames], 0.14),
    )


def _repeat_phone(phone: Phone, seconds: float) -> list[Phone]:
    return [phone] * round(seconds * CONTROL_RATE)


def _perturb_phone(phone: Phone, rng: np.random.Generator) -> Phone:
    return phone._replace(
        seconds=phone.seconds * rng.lognormal(0, 0.1),
        formants=tuple(phone.formants * rng.lognormal(0, 0.035, 3)),
        lips=tuple(phone.lips * rng.lognormal(0, (0.13, 0.1, 0.03))),
    )


def _smooth_targets(targets: list[tuple[float, float, float]], seconds: float) -> Floats:
    """Smooth `targets` (frames, 3) with a Hann window of `seconds`, to model coarticulation."""
    radius = round(seconds * CONTROL_RATE / 2)
    window = np.hanning(2 * radius + 1)
    padded = np.pad(np.array(targets), ((radius, radius), (0, 0)), mode="edge")
    return np.stack(
        [np.convolve(trajectory, window / window.sum(), "valid") for trajectory in padded.T], 1
    )
