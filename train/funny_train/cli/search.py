"""The `funny-train search` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from funny_train.cli import options
from funny_train.cli.console import print_run

if TYPE_CHECKING:
    from funny_train.data.dataset import DatasetSplits


@click.command()
@options.recipe_argument
@click.option(
    "--over",
    "space",
    multiple=True,
    required=True,
    metavar="KEY=VALUES",
    help="A list such as alpha=[0.1,1,10], or with --trials a range such as alpha=0.1..10.",
)
@click.option("--trials", type=click.IntRange(min=1), help="Sample this many points, not the grid.")
@click.option("--output", "-o", required=True, metavar="DIR", type=options.ANY_PATH)
@options.overrides_option
@options.add_data_options
def search(
    recipe_name: str,
    space: tuple[str, ...],
    trials: int | None,
    output: Path,
    overrides: tuple[str, ...],
    data: "DatasetSplits",
) -> None:
    """Search RECIPE's settings on dev, writing trials.csv and best.toml. Run again to resume."""
    from funny_train.recipe import load_recipe
    from funny_train.search import run_search

    print_run(run_search(load_recipe(recipe_name, overrides), space, trials, data, output))
