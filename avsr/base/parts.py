"""The registry of components that a configuration selects by name.

A direct subclass of `Registrable`, such as `Extractor`, is an interface with its own registry.
Its implementations are dataclasses that register under a name:

    @dataclass(frozen=True)
    class Splice(FeatureTransform, name="splice"):
        context: int = 3

YAML selects this one as `splice` or `splice: {context: 5}`. Every module of the interface's package
is searched, so a new implementation needs no edit elsewhere.
"""

import functools
import importlib
import pkgutil
from abc import ABC
from typing import ClassVar


class Registrable(ABC):
    registry_name: ClassVar[str]
    _registry: ClassVar[dict[str, type]]

    def __init_subclass__(cls, name: str | None = None) -> None:
        if Registrable in cls.__bases__:
            cls._registry = {}
        if name is not None:
            cls.registry_name = name
            cls._registry[name] = cls

    @classmethod
    def get_registry(cls) -> dict[str, type]:
        """Import the interface's package, and return the registered subclasses of `cls` by name."""
        interface = next(base for base in cls.__mro__ if Registrable in base.__bases__)
        _import_submodules(interface.__module__.rpartition(".")[0])
        return {name: entry for name, entry in cls._registry.items() if issubclass(entry, cls)}


@functools.cache
def _import_submodules(package: str) -> None:
    if package:
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")
