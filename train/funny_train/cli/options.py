"""Arguments and options shared by the subcommands of `funny-train`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from funny_runtime.cli import options as runtime_options

if TYPE_CHECKING:
    from funny_runtime.tables.schema import ColumnConfig

EXISTING_PATH = click.Path(exists=True, path_type=Path)
ANY_PATH = click.Path(path_type=Path)

recipe_argument = click.argument("recipe_name", metavar="RECIPE")
overrides_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a recipe setting."
)
run_directory_option = click.option(
    "--output", "-o", required=True, metavar="RUN", type=ANY_PATH, help="The run directory."
)
scores_option = click.option(
    "--scores",
    default="teachers",
    show_default=True,
    type=ANY_PATH,
    help="The directory of teachers' scores.",
)
runs_option = click.option(
    "--runs",
    default="runs",
    show_default=True,
    type=ANY_PATH,
    help="The teachers' run directories.",
)


def add_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the data set options to `command`, and pass it the loaded splits as `data`."""

    @click.option(
        "--data",
        "paths",
        multiple=True,
        type=EXISTING_PATH,
        help="The task's directory or zip, or a labelled table; repeatable. [default: the cache]",
    )
    @click.option("--dev", type=EXISTING_PATH, help="A labelled table for model selection.")
    @runtime_options.add_table_options
    @wraps(command)
    def load_data_and_invoke(
        paths: tuple[Path, ...],
        dev: Path | None,
        encoding: str,
        columns: "ColumnConfig",
        **kwargs: Any,
    ) -> None:
        from funny_train.data.loading import load_data

        command(data=load_data(paths, dev, encoding, columns), **kwargs)

    return load_data_and_invoke
