"""Compare docs/commands.md with the click definitions."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click
import pytest

from avsr.cli import main
from avsr.decoding import BeamOptions

PAGE = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^##+ ([^\n]+)\n(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL))
OPTION_PATTERN = r"--[\w-]+"


def iter_commands(command: click.Command, name: str) -> Iterator[tuple[str, click.Command]]:
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from iter_commands(command.get_command(context, child), f"{name} {child}")
    else:
        yield name, command


COMMANDS = dict(iter_commands(main, "avsr"))


def get_options(command: click.Command) -> dict[str, click.Option]:
    options = [param for param in command.params if isinstance(param, click.Option)]
    return {flag: option for option in options for flag in option.opts + option.secondary_opts}


def parse_option_table(section: str) -> dict[str, tuple[str, str]]:
    """Map each flag in the table of `section` to its (usage, default) cells."""
    rows = re.findall(r"^\| (`--.*?) \| .* \|(.*)\|$", section, re.MULTILINE)
    return {
        flag: (usage, default.strip())
        for usage, default in rows
        for flag in re.findall(OPTION_PATTERN, usage)
    }


def test_command_reference_lists_every_command():
    assert {title for title in SECTIONS if title.startswith("avsr ")} == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_synopsis_matches_arguments_and_options(name):
    command = COMMANDS[name]
    arguments = command.collect_usage_pieces(click.Context(command))[1:]
    flags = [f if option.required else f"[{f}]" for f, option in get_options(command).items()]
    synopsis = re.search(r"```text\n(.*?)```", SECTIONS[name], re.DOTALL)[1].split()
    positional = name.split() + arguments
    assert synopsis[: len(positional)] == positional
    assert sorted(synopsis[len(positional) :]) == sorted(flags)


@pytest.mark.parametrize("name", COMMANDS)
def test_option_tables_match_choices_and_defaults(name):
    options, command_rows = get_options(COMMANDS[name]), parse_option_table(SECTIONS[name])
    rows = parse_option_table(SECTIONS["Shared options"]) | command_rows
    assert command_rows.keys() <= options.keys() <= rows.keys()
    for flag, option in options.items():
        usage, documented_default = rows[flag]
        if isinstance(option.type, click.Choice):
            choices = usage.strip("`").split()[1].split(r"\|")
            assert set(choices) == set(option.type.choices), flag
        default = asdict(BeamOptions()).get(option.name, option.default)
        if isinstance(default, str):
            assert documented_default == f"`{default}`", flag
        elif isinstance(default, int | float) and not option.is_flag:
            assert documented_default == f"`{default:g}`", flag
