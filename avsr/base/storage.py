"""Serialization of a dataclass to a directory, as JSON and NumPy arrays, without pickle."""

import hashlib
import json
import shutil
import tokenize
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np

from avsr.base.config import Attachment, ConfigError, deserialize, serialize
from avsr.base.errors import UserError
from avsr.base.files import atomic_write, read_text
from avsr.base.migrations import FORMAT_VERSION, migrate
from avsr.base.output_guard import MODEL_FILES, check_output

DESCRIPTION_FILE, ARRAYS_FILE = "description.json", "arrays.npz"
# What json, zipfile and NumPy raise on a corrupt file.
DESERIALIZATION_ERRORS = (
    *(ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError, MemoryError),
    *(SyntaxError, tokenize.TokenError, zipfile.BadZipFile),
)


class TypeTagged(Protocol):
    """A dataclass that is stored under its `type_tag`."""

    type_tag: ClassVar[str]


T = TypeVar("T", bound=TypeTagged)


class Storable:
    """The base class of the models that users load and save, such as a recipe's `EXP/final`."""

    type_tag: ClassVar[str]

    @classmethod
    def load(cls, directory: str | PathLike[str]) -> Self:
        return load(cls, Path(directory))

    def save(self, directory: str | PathLike[str]) -> None:
        save(self, Path(directory))


def save(value: TypeTagged, directory: Path) -> None:
    """Store `value` in `directory`, replacing an earlier object of its type.

    Files that `value` refers to are copied in, so the directory is self-contained. Unrelated
    files in `directory` are kept.
    """
    check_replaceable(type(value), directory)
    check_output(directory, MODEL_FILES)
    attachments: dict[str, Attachment] = {}
    spec = serialize(value, attachments)
    arrays: dict[str, Any] = {n: a for n, a in attachments.items() if isinstance(a, np.ndarray)}
    description = {
        "format": FORMAT_VERSION,
        "type": value.type_tag,
        "checksum": compute_checksum(spec, arrays),
        "value": spec,
    }
    text = json.dumps(description, indent=1, ensure_ascii=False)
    with (
        atomic_write(directory / DESCRIPTION_FILE) as description_path,
        atomic_write(directory / ARRAYS_FILE) as arrays_path,
    ):
        description_path.write_text(text, encoding="utf-8")
        np.savez(arrays_path, **arrays)
        for name in attachments.keys() - arrays.keys():
            with atomic_write(directory / name) as copy_path:
                shutil.copyfile(str(attachments[name]), copy_path)
        # If the process is killed between the renames, the old description must not remain.
        (directory / DESCRIPTION_FILE).unlink(missing_ok=True)


def load(cls: type[T], directory: Path) -> T:
    """Load the `cls` in `directory`, migrating it if it has an earlier format.

    A description can name only registered classes, and only files inside `directory`.
    """
    files = {path.name: path for path in directory.absolute().glob("file[0-9]*")}
    for path in (directory / DESCRIPTION_FILE, directory / ARRAYS_FILE, *files.values()):
        if path.is_symlink():
            raise UserError(f"{path} is a symbolic link: replace it with a copy of its target.")
    with _report_corruption(directory):
        description = read_description(directory)
        arrays = read_arrays(directory / ARRAYS_FILE)
        if description["checksum"] != compute_checksum(description["value"], arrays):
            raise ConfigError("checksum mismatch.")
        description = migrate(description)
        _check_type(cls, description["type"], directory)
        return deserialize(cls, description["value"], {**arrays, **files})


def read_type_tag(directory: Path) -> str:
    """Return the type of the object in `directory`, without loading its arrays."""
    with _report_corruption(directory):
        return str(migrate(read_description(directory))["type"])


def check_replaceable(cls: type[TypeTagged], directory: Path) -> None:
    """Raise `UserError` if `directory` contains a stored object whose type is not `cls`."""
    if (directory / DESCRIPTION_FILE).exists():
        _check_type(cls, read_type_tag(directory), directory)


def read_description(directory: Path) -> dict[str, Any]:
    """Return the JSON description in `directory` as it was stored, without migration."""
    if not (directory / DESCRIPTION_FILE).is_file():
        raise UserError(
            f"{directory} has no {DESCRIPTION_FILE}: give a model directory, such as EXP/final."
        )
    description: dict[str, Any] = json.loads(read_text(directory / DESCRIPTION_FILE))
    if description["format"] > FORMAT_VERSION:
        raise UserError(f"{directory} was written by a later version of avsr: upgrade avsr.")
    return description


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read an `.npz` file. A corrupt one raises one of `DESERIALIZATION_ERRORS`."""
    with zipfile.ZipFile(path) as archive:
        # Without compression, the file size bounds the memory that loading allocates.
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("its arrays are compressed.")
    with np.load(path, allow_pickle=False) as stored:
        return {name: np.asarray(stored[name]) for name in stored.files}


def compute_checksum(spec: Any, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(spec).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _check_type(cls: type[TypeTagged], type_tag: str, directory: Path) -> None:
    if type_tag != cls.type_tag:
        raise UserError(
            f"{directory} has the type `{type_tag}`, expected `{cls.type_tag}`: "
            "give another directory."
        )


@contextmanager
def _report_corruption(directory: Path) -> Iterator[None]:
    try:
        yield
    except (ConfigError, *DESERIALIZATION_ERRORS) as error:
        raise UserError(f"{directory} is corrupt, so copy or create it again: {error}") from None
