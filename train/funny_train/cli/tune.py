"""The `funny-train tune` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from funny_runtime.cli import options as runtime_options
from funny_runtime.cli.console import print_stderr, print_stdout
from funny_train.cli import options

if TYPE_CHECKING:
    from funny_runtime.tables.schema import ColumnConfig


@click.command()
@click.argument("model")
@click.option(
    "--data",
    "paths",
    required=True,
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A table of your ratings; repeatable.",
)
@options.run_directory_option
@runtime_options.add_table_options
def tune(
    model: str, paths: tuple[Path, ...], output: Path, encoding: str, columns: "ColumnConfig"
) -> None:
    """Adapt MODEL to your own ratings, and report whether that helped.

    MODEL is a model name or directory. It is changed only if that significantly lowers the
    cross-validated error. `funny-export RUN` then writes the model directory.
    """
    from funny_train.data.loading import load_ratings
    from funny_train.tune.summary import format_summary
    from funny_train.tune.tuning import tune_model

    run = tune_model(model, load_ratings(paths, encoding, columns), output)
    print_stdout(format_summary(run))
    print_stderr(f"{output} is finished; funny-export converts it to a model directory")
