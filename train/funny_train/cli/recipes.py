"""The `funny-train recipes` command."""

import click

from funny_runtime.cli.console import print_fields


@click.command()
def recipes() -> None:
    """List the built-in recipes."""
    from funny_train.recipe import list_builtin_recipes, load_recipe

    print_fields({name: load_recipe(name).description for name in list_builtin_recipes()})
