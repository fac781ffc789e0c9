"""Export of cuts as a Kaldi data directory, with `video.scp` and feature archives."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from avsr.base import atomic_write, check_output, guard_outputs
from avsr.corpus.text import write_transcripts
from avsr.corpus.utterance import Utterance


def write_data_directory(directory: Path, cuts: Sequence[Utterance]) -> None:
    """Write the readable `cuts` as a data directory, with an archive for each stored array."""
    cuts_by_id = _assign_kaldi_ids([cut for cut in cuts if cut.load_error is None])
    with guard_outputs("export", {directory: ["./"]}), atomic_write(directory) as temporary:
        check_output(directory)
        temporary.mkdir()
        tables = _build_tables(cuts_by_id)
        for name in sorted({name for cut in cuts_by_id.values() for name in cut.arrays}):
            offsets = _write_archive(temporary / f"{name}.ark", name, cuts_by_id)
            tables[f"{name}.scp"] = {
                key: [f"{directory.absolute()}/{name}.ark:{offsets[key]}"] for key in offsets
            }
        for file_name, table in tables.items():
            write_transcripts(temporary / file_name, table)


def _assign_kaldi_ids(cuts: Sequence[Utterance]) -> dict[str, Utterance]:
    """Key `cuts` by id, prefixed with the speaker unless ids sort by speaker as Kaldi needs."""
    speakers = [cut.speaker for cut in sorted(cuts, key=lambda cut: cut.id)]
    is_sorted = speakers == sorted(speakers)
    # "+" sorts before every character of an id, unlike "_" and "-".
    return dict(sorted({c.id if is_sorted else f"{c.speaker}+{c.id}": c for c in cuts}.items()))


def _build_tables(cuts: Mapping[str, Utterance]) -> dict[str, dict[str, list[str]]]:
    """Return the fields of each line, by file name and then by id."""
    tables: dict[str, dict[str, list[str]]] = defaultdict(dict)
    recording_ids: dict[tuple[Path | None, Path | None], str] = {}
    for key, cut in cuts.items():
        recording_id = recording_ids.setdefault((cut.video, cut.audio), key)
        tables["text"][key] = list(cut.words)
        tables["utt2spk"][key] = [cut.speaker]
        tables["spk2utt"].setdefault(cut.speaker, []).append(key)
        tables["segments"][key] = [recording_id, f"{cut.start:.5f}", f"{cut.end:.5f}"]
        for file_name, path in ("video.scp", cut.video), ("wav.scp", cut.audio):
            if path is not None:
                tables[file_name][recording_id] = [str(path)]
    return tables


def _write_archive(path: Path, name: str, cuts: Mapping[str, Utterance]) -> dict[str, int]:
    """Write each cut's array `name` as a binary float matrix, and return the byte offsets."""
    offsets = {}
    with path.open("wb") as archive:
        for key, cut in cuts.items():
            if name in cut.arrays and 0 not in cut.arrays[name].shape:
                array = cut.arrays[name].load()
                matrix = array.astype("<f4").reshape(len(array), -1)
                archive.write(f"{key} ".encode())
                offsets[key] = archive.tell()
                archive.write(b"\0BFM " + struct.pack("<bibi", 4, len(matrix), 4, matrix.shape[1]))
                archive.write(matrix.tobytes())
    return offsets
