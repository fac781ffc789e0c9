"""Text-to-speech with espeak-ng."""

import shutil
import subprocess

from avsr.base import UserError
from avsr.base.files import create_temporary_directory
from avsr.media import Samples, read_samples

TTS_PROGRAM = "espeak-ng"


def has_tts() -> bool:
    return shutil.which(TTS_PROGRAM) is not None


def synthesize_speech(text: str, voice: str = "en") -> Samples:
    """Synthesize `text`, passed on standard input so that it is never parsed as an option."""
    with create_temporary_directory("avsr-tts-") as directory:
        path = directory / "speech.wav"
        command = [TTS_PROGRAM, "--stdin", "-b", "1", "-v", voice, "-w", str(path)]
        process = subprocess.run(command, input=text, encoding="utf-8", capture_output=True)
        if process.returncode or not path.exists():
            reason = " ".join(process.stderr.split()).rstrip(".")
            raise UserError(
                f"{TTS_PROGRAM} failed ({reason}): `{TTS_PROGRAM} --voices` lists its voices."
            )
        return read_samples(path)
