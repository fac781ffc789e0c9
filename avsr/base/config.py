"""Serialization of dataclasses to and from plain data, and YAML configuration files."""

import dataclasses
import difflib
import reprlib
import types
import typing
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import yaml

from avsr.base.errors import UserError, prefix_errors
from avsr.base.files import read_text
from avsr.base.parts import Registrable

T = TypeVar("T")
Attachment = np.ndarray | Path
Attachments = Mapping[str, Attachment] | None

_TYPE_NAMES = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a mapping of keys to values",
}


class ConfigError(UserError):
    """Data that does not match its declared type, or a parameter value that a class rejects."""


def check_ranges(config: object, **intervals: str) -> None:
    """Raise `ConfigError` unless each named field of `config` is in its interval, such as "[0, 1)".

    A tuple is checked element by element, and None is accepted.
    """
    for name, interval in intervals.items():
        low, high = map(float, interval[1:-1].split(","))
        for value in () if (field := getattr(config, name)) is None else np.ravel(field):
            meets_low = low <= value if interval[0] == "[" else low < value
            if not (meets_low and (value <= high if interval[-1] == "]" else value < high)):
                raise ConfigError(f"{name} must be in {interval}, got {value}.")


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise ConfigError(f"line {key.start_mark.line + 1}: `{key.value}` is set twice.")
        return super().construct_mapping(node, deep)


def read_config(cls: type[T], path: Path) -> T:
    """Deserialize the YAML file `path` into an instance of `cls`."""
    try:
        data = yaml.load(read_text(path), _UniqueKeyLoader)
        return deserialize(cls, {} if data is None else data)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ConfigError as error:
        raise UserError(f"{path}: {error}") from None


def serialize(value: Any, attachments: dict[str, Attachment] | None = None) -> Any:
    """Convert `value` to plain data; the inverse of `deserialize`.

    If `attachments` is given, each array and path is added to it and replaced by its key.
    """
    if attachments is not None and isinstance(value, np.ndarray | Path):
        key = f"{'file' if isinstance(value, Path) else 'array'}{len(attachments)}"
        attachments[key] = value
        return key
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        fields = {name: serialize(getattr(value, name), attachments) for name in names}
        return {value.registry_name: fields} if isinstance(value, Registrable) else fields
    if isinstance(value, Mapping):
        return {key: serialize(item, attachments) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [serialize(item, attachments) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, Path) else value


def deserialize(cls: type[T], data: Any, attachments: Attachments = None) -> T:
    """Build an instance of `cls` from plain `data`, as loaded from YAML or JSON.

    If `attachments` is given, `data` can refer to those arrays and files by key, and to no others.
    """
    return typing.cast(T, _deserialize_value(cls, data, attachments))


def _deserialize_value(annotation: Any, data: Any, attachments: Attachments) -> Any:
    # Since NumPy 2.5, NDArray is a type alias, which hides its origin until it is unwrapped.
    annotation = getattr(typing.get_origin(annotation) or annotation, "__value__", annotation)
    origin, type_args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return _deserialize_union(type_args, data, attachments)
    if origin is Literal:
        return _require_choice(data, type_args)
    if origin is np.ndarray or (origin is Path and attachments is not None):
        matching = {k: item for k, item in (attachments or {}).items() if isinstance(item, origin)}
        return matching[_require_choice(data, matching)]
    if origin is tuple:
        items = _require_type(data, list)
        item_types = type_args[:1] * len(items) if type_args[-1] is ... else type_args
        if len(item_types) != len(items):
            raise ConfigError(f"expected {len(item_types)} values, got {reprlib.repr(data)}.")
        pairs = zip(item_types, items, strict=True)
        return tuple(_deserialize_value(item_type, item, attachments) for item_type, item in pairs)
    if origin in (dict, Mapping):
        return {
            _deserialize_value(type_args[0], key, attachments): _deserialize_field(
                key, type_args[1], item, attachments
            )
            for key, item in _require_type(data, dict).items()
        }
    if issubclass(origin, Registrable):
        return _deserialize_registered(origin, data, attachments)
    if dataclasses.is_dataclass(origin):
        return _deserialize_dataclass(origin, data, attachments)
    return _deserialize_scalar(origin, data)


def _deserialize_union(type_args: tuple[Any, ...], data: Any, attachments: Attachments) -> Any:
    """Use the first of `type_args` that accepts `data`, or raise the error of the last."""
    if data is None and type(None) in type_args:
        return None
    *first_types, last_type = (arg for arg in type_args if arg is not type(None))
    for annotation in first_types:
        with suppress(ConfigError):
            return _deserialize_value(annotation, data, attachments)
    return _deserialize_value(last_type, data, attachments)


def _deserialize_registered(base: type[Registrable], data: Any, attachments: Attachments) -> Any:
    mapping = {data: None} if isinstance(data, str) else data
    if not isinstance(mapping, dict) or len(mapping) != 1:
        raise ConfigError(f"expected `name` or `name: {{key: value}}`, got {reprlib.repr(data)}.")
    [(name, fields)] = mapping.items()
    # `get_registry` imports the whole package, so try the classes that are already loaded first.
    cls = base._registry.get(name)
    if cls is None or not issubclass(cls, base):
        cls = base.get_registry()[_require_choice(name, base.get_registry())]
    with prefix_errors(name):
        return _deserialize_dataclass(cls, {} if fields is None else fields, attachments)


def _deserialize_dataclass(cls: Any, data: Any, attachments: Attachments) -> Any:
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}
    hints = typing.get_type_hints(cls)
    values = {
        name: _deserialize_field(_require_choice(name, fields), hints.get(name), item, attachments)
        for name, item in _require_type(data, dict).items()
    }
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise ConfigError(f"the required key `{name}` is missing.")
    return cls(**values)


def _deserialize_field(name: str, annotation: Any, data: Any, attachments: Attachments) -> Any:
    with prefix_errors(name):
        return _deserialize_value(annotation, data, attachments)


def _deserialize_scalar(cls: type, data: Any) -> Any:
    if cls is float and type(data) in (str, int):
        with suppress(ValueError):
            return float(data)  # YAML 1.1 parses 1e-3 as a string
    if cls is Path and isinstance(data, str):
        return Path(data)
    return _require_type(data, cls)


def _require_type(data: Any, cls: type) -> Any:
    if not isinstance(data, cls) or (cls is int and isinstance(data, bool)):
        expected = _TYPE_NAMES.get(cls, "a string (put it in quotes)")
        raise ConfigError(f"expected {expected}, got {reprlib.repr(data)}.")
    return data


def _require_choice(value: Any, choices: Collection[Any]) -> Any:
    if value in list(choices):  # a list, because `value` may be unhashable
        return value
    names = sorted(map(str, choices))
    matches = difflib.get_close_matches(str(value), names, n=1)
    hint = f"did you mean `{matches[0]}`?" if matches else f"choose from: {', '.join(names)}."
    raise ConfigError(f"`{value}` is not known here; {hint if names else 'remove it.'}")
