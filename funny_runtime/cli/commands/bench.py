"""`funny bench`: measure the speed and memory of models on this machine."""

import sys
from itertools import islice
from pathlib import Path
from typing import Any

import click

from funny_runtime.cli import bench_report, options
from funny_runtime.cli.console import print_json, print_stderr, print_stdout
from funny_runtime.cli.progress import ProgressReporter
from funny_runtime.cli.runner import EXIT_CHECK_FAILED
from funny_runtime.errors import InputError
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.tables.readers.base import TableReader
from funny_runtime.tables.readers.detection import open_table
from funny_runtime.tables.schema import ColumnConfig
from funny_runtime.text.edits import parse_edit
from funny_runtime.types import Progress
from funny_runtime.utils.cpu import get_available_cpu_count

_MAX_ROWS = 20_000
_DEFAULT_TOLERANCE = 0.2
_PYTHON_SWITCH_INTERVAL_SECONDS = 0.005


@click.command("bench")
@click.argument("path", metavar="[IN]", default=options.SAMPLE_PATH, type=options.PATH_TYPE)
@click.option(
    "--batch-size",
    multiple=True,
    default=(1, 32, 256, 2048),
    type=click.IntRange(1, 1_000_000),
    help="Rows per call of score_many. Repeatable.",
)
@click.option(
    "--threads", multiple=True, type=click.IntRange(min=1), help="Repeatable. [default: 1 and all]"
)
@click.option(
    "--seconds", default=1.0, type=click.FloatRange(0, 3600, min_open=True), help="Per metric."
)
@click.option("--baseline", metavar="FILE", type=Path, help="Compare with earlier --json output.")
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    help=f"Exit with 1 if a metric is worse by a larger fraction. [default: {_DEFAULT_TOLERANCE}]",
)
@options.json_option
@options.models_option
@options.add_reader_options
def benchmark_models(
    path: str,
    batch_size: tuple[int, ...],
    threads: tuple[int, ...],
    seconds: float,
    baseline: Path | None,
    tolerance: float | None,
    as_json: bool,
    models: list[str],
    encoding: str,
    **columns: Any,
) -> None:
    """Measure latency, throughput and memory, on the table IN or the bundled sample."""
    from funny_runtime.benchmark import run_benchmark  # Deferred: other commands start sooner.

    if tolerance is not None and baseline is None:
        raise click.UsageError("--tolerance requires --baseline")
    with (
        open_table(path, encoding, ColumnConfig.from_options(**columns)) as table,
        ProgressReporter(hide_bar=True) as reporter,
    ):
        pairs = _read_valid_pairs(table, models, reporter)
    batch_sizes = sorted(set(batch_size))
    thread_counts = sorted(set(threads or (1, get_available_cpu_count())))
    workload = {"rows": len(set(pairs)), "threads": thread_counts, "batch_size": batch_sizes}
    baselines = bench_report.load_baselines(baseline, models, workload) if baseline else {}
    sys.setswitchinterval(_PYTHON_SWITCH_INTERVAL_SECONDS)  # As in a host application.
    results = run_benchmark(models, pairs, batch_sizes, thread_counts, seconds)
    if as_json:
        print_json(results if len(models) > 1 else results[models[0]])
    else:
        print_stdout(bench_report.format_results(results))
    exit_status = reporter.exit_status
    for model, previous in baselines.items():
        text, has_regression = bench_report.compare_with_baseline(
            results[model], previous, _DEFAULT_TOLERANCE if tolerance is None else tolerance
        )
        (print_stderr if as_json else print_stdout)(f"\n{text}")
        exit_status |= EXIT_CHECK_FAILED if has_regression else 0
    raise click.exceptions.Exit(exit_status)


def _read_valid_pairs(
    table: TableReader, models: list[str], reporter: ProgressReporter
) -> list[tuple[str, str]]:
    """Return the (headline, edit) pairs that every model accepts, and report the other rows."""
    members = [member for model in models for member, _ in ModelDirectory(model).load_members()]
    encoders = [member.load_encoder() for member in members]
    pairs, row_errors, row_count = [], [], 0
    for line_number, cells, error_message in islice(table, _MAX_ROWS):
        row_count += 1
        try:
            if error_message:
                raise InputError(error_message)
            for side in table.edit_columns:
                edit = side.parse_row(cells)
                for encoder in encoders:
                    encoder.encode(parse_edit(edit.marked, edit.replacement))
                pairs.append((edit.marked, edit.replacement))
        except InputError as error:
            row_errors.append(f"{table.location_unit} {line_number}: {error}")
    reporter(Progress(row_count, len(row_errors), None, row_errors))
    if not pairs:
        raise InputError("expected at least one valid row to benchmark, got none")
    return pairs
