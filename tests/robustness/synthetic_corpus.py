"""A deterministic audio-visual corpus, on which the stored fixtures were trained and are tested.

It imports nothing from avsr, and must not change: `formats/*/expected.json` depends on it.
A clip is a lossless video with PCM audio, beside a CSV file of its 68 facial landmarks.
"""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

SAMPLE_RATE, FRAME_RATE, IMAGE_SIZE = 16000, 25, 96
FRAME_COUNT = 50
WORDS = ("am", "is", "mai", "sia")  # each letter is a phone
SPEAKERS = ("ann", "bob", "cat", "dan")
EMOTIONS = ("calm", "happy")
# F1 and F2 in Hz, amplitude, and the mouth's opening and width in pixels.
PHONES = {
    "_": (500, 1500, 0.0, 0.5, 20),
    "a": (800, 1200, 1.0, 9.0, 21),
    "i": (300, 2300, 0.8, 4.0, 26),
    "m": (250, 900, 0.4, 0.2, 17),
    "s": (3000, 3800, 0.3, 2.0, 23),
}


@dataclass(frozen=True)
class Clip:
    speaker_index: int
    index: int

    @property
    def id(self):
        return f"{SPEAKERS[self.speaker_index]}_{self.index}"

    @property
    def words(self):
        first = self.speaker_index + self.index
        return WORDS[first % 4], WORDS[(first + 1 + self.index // 2) % 4]

    @property
    def emotion(self):
        return EMOTIONS[self.index % 2]

    def synthesize(self):
        """Return the int16 samples, and the (frames, 68) landmarks as x + iy."""
        rng = np.random.RandomState(100 * self.speaker_index + self.index)  # a frozen stream
        phones = "_".join(["", *self.words, ""])
        durations = [8] + [rng.randint(4, 6) for _ in phones[1:]]
        targets = np.repeat([PHONES[phone] for phone in phones], durations, axis=0)
        targets = np.vstack([targets, [PHONES["_"]] * FRAME_COUNT])[:FRAME_COUNT]
        return self._synthesize_audio(targets, rng), self._synthesize_landmarks(targets, rng)

    def _synthesize_audio(self, targets, rng):
        times = np.arange(FRAME_COUNT * SAMPLE_RATE // FRAME_RATE) / SAMPLE_RATE
        frame_times = np.arange(FRAME_COUNT) / FRAME_RATE
        f1, f2, amplitude = (np.interp(times, frame_times, track) for track in targets.T[:3])
        pitch = (100 + 30 * self.speaker_index) * (1 + 0.1 * (self.index % 2) * times)
        harmonics = np.arange(1, 30)[:, None] * pitch
        gains = sum(np.exp(-(((harmonics - formant) / 250) ** 2)) for formant in (f1, f2))
        voiced = (gains * np.sin(2 * np.pi * harmonics.cumsum(axis=1) / SAMPLE_RATE)).sum(axis=0)
        return (2500 * amplitude * voiced + 30 * rng.randn(len(times))).astype(np.int16)

    def _synthesize_landmarks(self, targets, rng):
        opening, width = targets[:, 3:4], targets[:, 4:5] + self.speaker_index
        outer, inner = np.arange(12) * np.pi / 6, np.arange(8) * np.pi / 4
        points = np.full((FRAME_COUNT, 68), 48 + 40j)
        points[:, 17:27] = np.linspace(26, 70, 10) + 1j * (22 - 2 * (self.index % 2))
        points[:, [31, 33, 35, 36, 45]] = 42 + 50j, 48 + 52j, 54 + 50j, 28 + 30j, 68 + 30j
        points[:, 48:60] = (
            48 + 64j - width / 2 * np.cos(outer) - 1j * (opening / 2 + 3) * np.sin(outer)
        )
        points[:, 60:] = 48 + 64j - width / 2.4 * np.cos(inner) - 1j * opening / 2 * np.sin(inner)
        return points + 0.2 * (rng.randn(*points.shape) + 1j * rng.randn(*points.shape))

    def write(self, directory: Path) -> Path:
        """Write ID.mkv and ID.csv to `directory`, and return the path of the video."""
        samples, landmarks = self.synthesize()
        path = directory / f"{self.id}.mkv"
        directory.mkdir(parents=True, exist_ok=True)
        header = ",".join(["timestamp", *(f"{axis}_{n}" for axis in "xy" for n in range(68))])
        rows = np.c_[np.arange(FRAME_COUNT) / FRAME_RATE, landmarks.real, landmarks.imag]
        np.savetxt(path.with_suffix(".csv"), rows, "%.2f", ",", header=header, comments="")
        with av.open(str(path), "w") as container:
            video = container.add_stream(
                "ffv1", FRAME_RATE, width=IMAGE_SIZE, height=IMAGE_SIZE, pix_fmt="gray"
            )
            audio = container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
            for index, chunk in enumerate(np.split(samples, FRAME_COUNT)):
                image = av.VideoFrame.from_ndarray(draw_mouth(landmarks[index]), "gray")
                block = av.AudioFrame.from_ndarray(chunk[None], "s16", "mono")
                image.pts, block.pts, block.sample_rate = index, index * len(chunk), SAMPLE_RATE
                container.mux([*video.encode(image), *audio.encode(block)])
            container.mux([*video.encode(None), *audio.encode(None)])
        return path


def draw_mouth(landmarks):
    """Return a gray image with a dark blob the size of the outer lip contour."""
    y, x = np.mgrid[:IMAGE_SIZE, :IMAGE_SIZE]
    width, height = np.ptp(landmarks[48:60].real), np.ptp(landmarks[48:60].imag)
    blob = np.exp(-((2 * (x - 48) / width) ** 2) - (2 * (y - 64) / height) ** 2)
    return (200 - 160 * blob).astype(np.uint8)


def list_clips(indices):
    return [Clip(speaker, index) for speaker in range(len(SPEAKERS)) for index in indices]


SPLITS = {"train": list_clips(range(6)), "dev": list_clips([6]), "test": list_clips([7])}
