"""Prints the result of the commands that fit a run."""

from typing import TYPE_CHECKING

from funny_runtime.cli.console import print_fields, print_stderr

if TYPE_CHECKING:
    from funny_train.run.directory import Run


def print_run(run: "Run") -> None:
    """Print a finished run's dev metrics, and warn unless it beats a constant baseline."""
    from funny_train.bootstrap import get_baseline_warning

    print_stderr(f"{run.directory} is finished. On dev:")
    print_fields(run.metadata.dev)
    if warning := get_baseline_warning(run.rows.predicted, run.rows.dev):
        print_stderr(f"warning: {warning}")
