"""`funny score`: copy tables, adding each row's score."""

import sys
from typing import Any, get_args

import click

from funny_runtime.cli import options
from funny_runtime.cli.progress import ProgressReporter
from funny_runtime.inference.predictions import DETAIL_COLUMNS
from funny_runtime.scorer import Scorer
from funny_runtime.types import Format


@click.command("score")
@click.argument("paths", metavar="IN...", nargs=-1, type=options.PATH_TYPE)
@click.option("--sample", is_flag=True, help="Score the bundled sample instead of IN.")
@click.option("--output", "-o", default="-", metavar="OUT", type=options.PATH_TYPE)
@click.option("--format", type=click.Choice(get_args(Format)), help="[default: from OUT, or csv]")
@click.option("--details", is_flag=True, help=f"Also add {', '.join(DETAIL_COLUMNS)}.")
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="Write the N funniest rows.")
@click.option("--verbatim", is_flag=True, help="Do not escape cells that look like formulas.")
@options.model_option
@options.threads_option
@options.add_reader_options
def score_tables(
    paths: list[str], sample: bool, output: str, model: str, threads: int | None, **settings: Any
) -> None:
    """Copy the tables IN into OUT, adding the column `pred`. - is standard input or output.

    IN has the columns original,edit with the changed word marked <word/>; or original,edited
    with two plain sentences; or original,replaced,edit with a plain headline, the old word and
    the new word; or original1,edit1,original2,edit2 to select the funnier edit of a pair.
    It is CSV, TSV, JSON Lines, JSON, Parquet or an .xlsx workbook.
    """
    if sample == bool(paths):
        raise click.UsageError("expected either IN or --sample")
    scorer = Scorer(model, threads=threads)
    writes_to_terminal = output.startswith("/dev/") or (output == "-" and sys.stdout.isatty())
    with ProgressReporter(hide_bar=writes_to_terminal) as reporter:
        scorer.score_file(paths or options.SAMPLE_PATH, output, on_progress=reporter, **settings)
    raise click.exceptions.Exit(reporter.exit_status)
