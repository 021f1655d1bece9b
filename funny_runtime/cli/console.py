"""Console output. Every function escapes control characters; use them instead of `click.echo`."""

import json
import os
import sys
from collections.abc import Mapping
from typing import TextIO

import click

from funny_runtime.utils.terminal import escape_control_characters, format_table


def print_stdout(text: str) -> None:
    """Print a result to standard output."""
    click.echo(escape_control_characters(text))


def print_stderr(message: str) -> None:
    """Print a message to standard error, ignoring write errors."""
    try:
        click.echo(escape_control_characters(message), err=True)
    except OSError:
        redirect_to_devnull(sys.stderr)


def print_json(value: object) -> None:
    """Print `value` as indented JSON."""
    print_stdout(json.dumps(value, indent=2))


def print_fields(fields: Mapping[str, object], as_json: bool = False) -> None:
    """Print one name and value per line, or a JSON object."""
    if as_json:
        print_json(fields)
    else:
        print_stdout(format_table([], ([name, format_value(fields[name])] for name in fields)))


def format_value(value: object, float_format: str = ".4f") -> str:
    """Format a table cell. None becomes `n/a`."""
    if value is None:
        return "n/a"
    return format(value, float_format) if isinstance(value, float) else str(value)


def redirect_to_devnull(stream: TextIO) -> None:
    """Redirect a failed stream, so that the flush at interpreter exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
