import click

from avsr.base import UserError
from avsr.base.diagnostics import run_diagnostics

STATUS_COLORS = {"ok": "green", "absent": "yellow", "broken": "red"}


@click.command()
def command() -> None:
    """Test each dependency, and print a fix for each one that fails."""
    broken_names = []
    for result in run_diagnostics():
        status = click.style(f"{result.status:7}", fg=STATUS_COLORS[result.status])
        click.echo(f"{status} {result.name:23} {result.detail}")
        if result.status == "broken":
            broken_names.append(result.name)
    if broken_names:
        raise UserError(f"Fix {', '.join(broken_names)} as shown above.")
