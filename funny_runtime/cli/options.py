"""Options and argument types that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from funny_runtime.tables.schema import ColumnConfig
from funny_runtime.types import ColumnOptions

Command = Callable[..., None]

SAMPLE_PATH = str(Path(__file__).parent.parent / "sample.csv")
# Enables filename completion. The code that opens the path validates it.
PATH_TYPE = click.Path(readable=False)

_MODEL_HELP = "A name from `funny models`, or a model directory."
_COLUMN_HELP = {
    "original": "The column of headlines.",
    "edit": "The column of replacement words.",
    "edited": "The column of complete edited headlines.",
    "replaced": "The column of replaced words, for headlines without a marker.",
    "label": "The column of mean grades.",
    "id": "The column of row ids.",
}


def decode_argument(argument: str) -> str:
    """Decode an argument as UTF-8, which Python does not do under an ASCII locale."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise click.BadParameter(f"expected UTF-8 text, got {argument!r}") from None


def _parse_scale(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
        return ColumnConfig(scale=(low, high)).scale
    except ValueError:
        raise click.BadParameter(f"expected LOW:HIGH, such as 1:5, got {text!r}") from None


model_option = click.option("--model", "-m", default="default", type=PATH_TYPE, help=_MODEL_HELP)
models_option = click.option(
    "--model",
    "-m",
    "models",
    multiple=True,
    default=["default"],
    type=PATH_TYPE,
    callback=lambda _context, _option, models: list(dict.fromkeys(models)),
    help=f"{_MODEL_HELP} Repeat to compare models.",
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="[default: the available cores]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
scale_option = click.option(
    "--scale",
    metavar="LOW:HIGH",
    default="0:3",
    show_default=True,
    type=_parse_scale,
    help="The range of the labels, which is mapped to 0 to 3.",
)


def add_reader_options(command: Command) -> Command:
    """Add `encoding` and the `ColumnOptions`, passed under the keywords that `Scorer` accepts."""
    command = click.option(
        "--sheet", metavar="NAME", help="A workbook's sheet. [default: the one with the columns]"
    )(command)
    for name, help_text in reversed(_COLUMN_HELP.items()):
        default = getattr(ColumnConfig, name)
        command = click.option(
            f"--{name}-column", metavar="NAME", default=default, show_default=True, help=help_text
        )(command)
    return click.option(
        "--encoding", metavar="NAME", default="utf-8", show_default=True, help="The text encoding."
    )(command)


def add_table_options(command: Command) -> Command:
    """Add the reader options and `--scale`, passed as `encoding` and a `ColumnConfig` `columns`."""

    @wraps(command)
    def call_with_columns(**arguments: Any) -> None:
        names = {*ColumnOptions.__annotations__, "scale"} & arguments.keys()
        columns = ColumnConfig.from_options(**{name: arguments.pop(name) for name in names})
        command(columns=columns, **arguments)

    return scale_option(add_reader_options(call_with_columns))
