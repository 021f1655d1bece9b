"""The `funny-train fit` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from funny_runtime import InputError
from funny_train.cli import options
from funny_train.cli.console import print_run

if TYPE_CHECKING:
    from funny_train.data.dataset import DatasetSplits


@click.command()
@options.recipe_argument
@options.run_directory_option
@options.overrides_option
@options.add_data_options
def fit(recipe_name: str, output: Path, overrides: tuple[str, ...], data: "DatasetSplits") -> None:
    """Fit RECIPE into the directory RUN. Repeat the command to resume."""
    from funny_train.fit import fit
    from funny_train.recipe import load_recipe

    recipe = load_recipe(recipe_name, overrides)
    if recipe.teachers:
        raise InputError(f"recipe {recipe.name!r} has teachers; use `funny-train distill`")
    print_run(fit(recipe, data, output))
