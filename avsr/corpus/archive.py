"""Reading of a WAV file that is stored inside a Kaldi archive."""

import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path

from avsr.media import MediaError, Samples, read_samples

_RIFF_HEADER = struct.Struct("<4sI")  # the tag, and the size of the rest of the file


def read_archived_samples(path: Path, offset: int, channels: Sequence[int] | None) -> Samples:
    """Decode the WAV file at byte `offset` of the archive `path`, as `read_samples` does."""
    content = _read_wav_bytes(path, offset)
    with tempfile.TemporaryDirectory() as directory:
        (wav_path := Path(directory, "archived.wav")).write_bytes(content)
        try:
            return read_samples(wav_path, channels=channels)
        except MediaError as error:
            raise MediaError(str(error).replace(str(wav_path), f"{path}:{offset}")) from None


def _read_wav_bytes(path: Path, offset: int) -> bytes:
    try:
        with path.open("rb") as file:
            remaining_size = path.stat().st_size - offset - _RIFF_HEADER.size
            if remaining_size >= 0:
                file.seek(offset)
                tag, size = _RIFF_HEADER.unpack(header := file.read(_RIFF_HEADER.size))
                if tag == b"RIFF" and size <= remaining_size:
                    return header + file.read(size)
    except OSError as error:
        raise MediaError(f"Cannot read {path}: {error.strerror}.") from None
    raise MediaError(
        f"{path} has no complete WAV file at offset {offset}; write it with Kaldi's wav-copy."
    )
