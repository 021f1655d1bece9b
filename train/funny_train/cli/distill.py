"""The `funny-train distill` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from funny_runtime.cli.console import print_stderr
from funny_train.cli import options
from funny_train.cli.console import print_run

if TYPE_CHECKING:
    from funny_train.data.dataset import DatasetSplits


@click.command()
@options.recipe_argument
@options.run_directory_option
@options.overrides_option
@click.option(
    "--headlines",
    multiple=True,
    type=options.EXISTING_PATH,
    help="Plain headlines to edit, one a line, in UTF-8; repeat for more. [default: the cache]",
)
@options.scores_option
@options.runs_option
@options.add_data_options
def distill(
    recipe_name: str,
    output: Path,
    overrides: tuple[str, ...],
    headlines: tuple[Path, ...],
    scores: Path,
    runs: Path,
    data: "DatasetSplits",
) -> None:
    """Fit RECIPE to its teachers' labels. Run it again to resume."""
    from funny_train.data.headlines import HEADLINE_SETS, load_headline_sets
    from funny_train.distill.student import distill
    from funny_train.recipe import load_recipe

    recipe = load_recipe(recipe_name, overrides)
    has_headlines = headlines or any(public.path.exists() for public in HEADLINE_SETS)
    headline_sets = load_headline_sets(headlines) if has_headlines else {}
    run = distill(recipe, data, headline_sets, scores, runs, output)
    if auc := run.metadata.facts.get("sensitive_auc"):
        print_stderr(f"AUC of sensitive on the held-out labels: {auc:.4f}")
    if recipe.teachers or recipe.gold_rows:
        print_run(run)
