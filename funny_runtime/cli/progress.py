"""Reports the progress and the rejected rows of a table on standard error."""

import sys
from contextlib import suppress
from typing import Self

import click

from funny_runtime.cli.console import print_stderr
from funny_runtime.cli.runner import EXIT_CHECK_FAILED
from funny_runtime.types import Progress

_BAR_WIDTH = 30


class ProgressReporter:
    """An `on_progress` callback and context manager. It draws a bar only on a terminal.

    Click's progress bar supports neither interleaved messages nor a total that arrives late.
    """

    def __init__(self, hide_bar: bool = False, message_prefix: str = "") -> None:
        self._has_bar = sys.stderr.isatty() and not hide_bar
        self._prefix = message_prefix
        self._latest = Progress(rows=0, refused=0, share=None, problems=[])
        self._bar_length = 0

    def __call__(self, progress: Progress) -> None:
        """Print the new row errors, and redraw the bar."""
        self._latest = progress
        if progress.problems:
            self._draw_bar("")
            lines = (self._prefix + error.replace("\n", " ") for error in progress.problems)
            print_stderr("\n".join(lines))
        self._draw_bar(_format_bar(progress.rows, progress.share))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._draw_bar("")
        row_count, rejected_count, _fraction, _errors = self._latest
        if self._has_bar and not error_type:
            print_stderr(self._prefix + _format_bar(row_count, fraction=1))
        if rejected_count and not error_type:
            print_stderr(f"{self._prefix}{rejected_count:,} of {row_count:,} rows were rejected")

    @property
    def exit_status(self) -> int:
        """1 if a row was rejected, otherwise 0."""
        return EXIT_CHECK_FAILED if self._latest.refused else 0

    def _draw_bar(self, bar: str) -> None:
        if self._has_bar:
            with suppress(OSError):
                click.echo(f"\r{bar:<{self._bar_length}}\r", nl=False, err=True)
            self._bar_length = len(bar)


def _format_bar(row_count: int, fraction: float | None) -> str:
    if fraction is None:
        return f"{row_count:,} rows"
    bar = "#" * int(fraction * _BAR_WIDTH)
    return f"[{bar:-<{_BAR_WIDTH}}] {int(100 * fraction):3}% {row_count:,} rows"
