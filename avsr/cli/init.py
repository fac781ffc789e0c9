import shlex
from pathlib import Path

import click

from avsr.cli.init_templates import list_recipes, write_recipe


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--recipe", required=True, type=click.Choice(list_recipes()), help="The recipe.")
def command(directory: Path, recipe: str) -> None:
    """Write a recipe into DIR, to run and edit there.

    If DIR is from an earlier `avsr init`, its config files are kept, and its scripts are replaced
    after they are moved to DIR/backup.N.
    """
    if backup := write_recipe(recipe, directory):
        click.echo(f"Kept the config files, and moved the replaced files to {backup}.", err=True)
    script = shlex.quote(str(directory.absolute() / "run.sh"))
    click.echo(f"Wrote the {recipe} recipe. Start with: {script} --help", err=True)
