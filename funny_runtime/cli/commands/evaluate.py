"""`funny evaluate`: print the task's metrics on labelled tables."""

from pathlib import Path
from typing import Any

import click

from funny_runtime.cli import options
from funny_runtime.cli.console import format_value, print_fields, print_stdout
from funny_runtime.cli.progress import ProgressReporter
from funny_runtime.errors import InputError
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.scorer import Scorer
from funny_runtime.utils.terminal import format_table


@click.command("evaluate")
@click.argument("paths", metavar="IN...", nargs=-1, required=True, type=options.PATH_TYPE)
@options.json_option
@options.models_option
@options.threads_option
@options.scale_option
@options.add_reader_options
def evaluate_models(
    paths: list[str], as_json: bool, models: list[str], threads: int | None, **settings: Any
) -> None:
    """Print the task's metrics on the labelled tables IN (- for standard input).

    Single edits get RMSE and correlation; pairs get accuracy and reward.
    """
    is_comparison = len(models) > 1
    if is_comparison:
        for path in paths:
            if path == "-" or Path(path).is_fifo() or Path(path).is_char_device():
                raise InputError(f"each model reads IN again; expected a file, got stream {path!r}")
        for model in models:
            ModelDirectory(model)  # An invalid name fails before the first evaluation.
    results, exit_status = {}, 0
    for model in models:
        with ProgressReporter(message_prefix=f"{model}: " if is_comparison else "") as reporter:
            results[model] = Scorer(model, threads=threads).evaluate(
                paths, on_progress=reporter, **settings
            )
        exit_status |= reporter.exit_status
    if is_comparison and not as_json:
        names = results[models[0]]
        rows = [[name, *(format_value(results[model][name]) for model in models)] for name in names]
        print_stdout(format_table(["", *models], rows))
    else:
        print_fields(results if is_comparison else results[models[0]], as_json)
    raise click.exceptions.Exit(exit_status)
