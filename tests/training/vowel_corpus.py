"""A synthetic corpus of whispered vowel sequences, with a formant scale for each speaker."""

import numpy as np
import scipy.signal
import soundfile

from avsr.corpus.utterance import Utterance

FORMANTS = {
    "a": (750, 1200, 2600),
    "e": (520, 1800, 2600),
    "i": (320, 2300, 3000),
    "o": (520, 900, 2450),
    "u": (330, 800, 2250),
}
WORDS = ("aei", "aoi", "eai", "eoi", "oue", "uoe")


def synthesize_word(word, rng, formant_scale=1.0):
    """Return the samples of `word`, with 150 ms of silence on each side."""
    segments = [np.zeros(2400)]
    for vowel in word:
        noise = rng.standard_normal(rng.integers(1600, 2400))
        peaks = [formant_scale * hertz * rng.normal(1, 0.02) for hertz in FORMANTS[vowel]]
        filters = [scipy.signal.iirpeak(peak, peak / 90, fs=16000) for peak in peaks]
        segments.append(0.3 * sum(scipy.signal.lfilter(b, a, noise) for b, a in filters))
    samples = np.concatenate([*segments, np.zeros(2400)])
    return (samples + 1e-3 * rng.standard_normal(len(samples))).astype(np.float32)


def synthesize_cuts(directory, speaker, repetitions, formant_scale=1.0):
    """Return `repetitions` cuts of each word, and write their audio to `directory`."""
    rng, cuts = np.random.default_rng(list(speaker.encode())), []
    for index, word in enumerate(WORDS * repetitions):
        path = directory / f"{speaker}-{index:03}.wav"
        samples = synthesize_word(word, rng, formant_scale)
        soundfile.write(path, samples, 16000)
        cuts.append(Utterance(path.stem, speaker, (word,), 0.0, len(samples) / 16000, path, None))
    return cuts
