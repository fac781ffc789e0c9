"""Parameter types that declare a command's outputs, and the guard that is built from them."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from avsr.base.output_guard import check_output, derive_from, guard_outputs


class OutputPath(click.Path):
    """A file that the command writes, or a directory in which it writes. Other paths are inputs.

    `patterns` are checked before the command starts: see `check_output`. If `is_cached`, that is
    left to the command's steps, because a step that is up to date replaces nothing. The output
    replaces only a result of one of the files in the parameter named `sources`, if that is given.
    `is_updated` marks a directory whose files the command edits.
    """

    def __init__(
        self,
        *patterns: str,
        is_file: bool = False,
        is_cached: bool = False,
        is_updated: bool = False,
        sources: str | None = None,
    ) -> None:
        super().__init__(exists=is_updated, file_okay=is_file, dir_okay=not is_file, path_type=Path)
        self.patterns, self.is_cached = patterns, is_cached
        self.is_updated, self.sources = is_updated, sources


def guard_command(command: click.Command) -> click.Command:
    """Make `command` and its subcommands run within `guard_outputs`, and return it."""
    for subcommand in getattr(command, "commands", {}).values():
        guard_command(subcommand)
    has_outputs = any(isinstance(parameter.type, OutputPath) for parameter in command.params)
    if has_outputs and command.callback and not hasattr(command.callback, "is_guarded"):
        command.callback = _guard_callback(command.callback)
    return command


def _guard_callback(callback: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(callback)
    def run_guarded(**arguments: Any) -> Any:
        context = click.get_current_context()
        paths = list(_iter_paths(context))
        outputs = [(path, kind) for path, kind in paths if isinstance(kind, OutputPath)]
        inputs = [path for path, kind in paths if not isinstance(kind, OutputPath)]
        sources = [path for _, kind in outputs if kind.sources for path in arguments[kind.sources]]
        patterns: dict[Path, tuple[str, ...]] = {path: () for path, _ in outputs}
        for path, kind in outputs:
            patterns[path] += kind.patterns
        is_updated = any(kind.is_updated for _, kind in outputs)
        with (
            guard_outputs(_get_command_name(context), patterns, inputs, is_updated),
            derive_from(*sources),
        ):
            for path, kind in outputs:
                if not kind.is_cached:
                    check_output(path)
            return callback(**arguments)

    run_guarded.is_guarded = True  # type: ignore[attr-defined]
    return run_guarded


def _iter_paths(context: click.Context) -> Iterator[tuple[Path, click.ParamType]]:
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, Path) or (item and isinstance(parameter.type, click.Path)):
                yield Path(item), parameter.type


def _get_command_name(context: click.Context) -> str:
    """Return a name such as `enhance apply`, which does not depend on how avsr was started."""
    names = []
    while context.parent:
        names.append(context.info_name or "")
        context = context.parent
    return " ".join(reversed(names)) or context.command.name or ""
