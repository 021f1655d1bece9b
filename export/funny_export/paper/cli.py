"""The `funny-paper` command. Heavy imports are deferred, so that --help needs no extra."""

from pathlib import Path

import click

from funny_runtime import FunnyError, __version__
from funny_runtime.cli import runner
from funny_runtime.cli.console import print_stderr, print_stdout


@click.command("funny-paper", context_settings=runner.CONTEXT_SETTINGS)
@click.argument("names", metavar="[RECIPE]...", nargs=-1)
@click.option(
    "--data",
    "task_path",
    type=click.Path(exists=True, path_type=Path),
    help="The task's directory or zip. [default: the cache]",
)
@click.option(
    "--output",
    "-o",
    "output_dir",
    default="runs/paper",
    show_default=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The directory for the runs and the models.",
)
@click.version_option(__version__)
def funny_paper(names: tuple[str, ...], task_path: Path | None, output_dir: Path) -> None:
    """Fit, export and evaluate every paper-* recipe, or those named. Run it again to resume.

    The table shows test metrics if the data has test labels, and otherwise dev metrics.
    """
    from funny_export.paper.table import evaluate_recipe, format_results_table
    from funny_train.data.loading import load_data, load_test_ratings
    from funny_train.recipe import list_builtin_recipes, load_recipe

    paper_names = [name for name in list_builtin_recipes() if name.startswith("paper-")]
    recipes = [load_recipe(name) for name in names or paper_names]
    data = load_data([task_path] if task_path else [])
    test = load_test_ratings(task_path)

    results, failed = {}, []
    for recipe in recipes:
        print_stderr(f"working on {recipe.name}")
        try:
            results[recipe.name] = evaluate_recipe(recipe, data, test or data.dev, output_dir)
        except FunnyError as error:  # A missing resource must not stop the other recipes.
            print_stderr(f"{recipe.name} failed: {error}")
            failed.append(recipe.name)
    if results:
        print_stdout(format_results_table(results, "test" if test else "dev"))
    if failed:
        raise FunnyError(f"the table lacks {', '.join(failed)}; fix the errors above and rerun")


def main() -> None:
    """Run the command and exit."""
    runner.run_command(lambda: funny_paper)
