"""The `funny-train report` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from funny_runtime import InputError
from funny_runtime.cli import options as runtime_options
from funny_runtime.cli.console import print_stderr
from funny_train.cli import options

if TYPE_CHECKING:
    from funny_runtime.tables.schema import ColumnConfig


@click.command()
@click.argument("names", metavar="RUN_OR_MODEL...", nargs=-1, required=True)
@click.option(
    "--data",
    "data_path",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A labelled table to compare on. [default: the runs' dev rows, or else the task's]",
)
@click.option(
    "--output",
    "-o",
    default="report.html",
    show_default=True,
    type=options.ANY_PATH,
    help="The page to write.",
)
@runtime_options.add_table_options
def report(
    names: tuple[str, ...],
    data_path: Path | None,
    output: Path,
    encoding: str,
    columns: "ColumnConfig",
) -> None:
    """Write one HTML page that compares runs and models, and analyses their errors.

    Each RUN_OR_MODEL is a run directory, a model directory or a model name.
    """
    from funny_runtime.utils.atomic_write import validate_output_path, write_atomic
    from funny_train.data.loading import load_ratings
    from funny_train.report import page, results

    sources = {name: results.load_model_source(name) for name in names}
    input_paths = [
        path for source in sources.values() for path in results.list_source_files(source)
    ]
    validate_output_path(output, [*input_paths, data_path] if data_path else input_paths)
    if output.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"--output {output} has the suffix {output.suffix}; expected .html")
    if data_path:
        ratings = load_ratings([data_path], encoding, columns)
        rows, dataset_name, locations = ratings.train, data_path.name, ratings.source_locations
    else:
        (rows, dataset_name), locations = results.get_default_eval_rows([*sources.values()]), {}
    evaluated = [results.evaluate_source(sources[name], name, rows, locations) for name in sources]
    write_atomic(output, page.render_report(evaluated, rows, dataset_name))
    for result in evaluated:
        if result.warning:
            print_stderr(f"{result.name} {result.warning}")
    print_stderr(f"wrote {output}")
