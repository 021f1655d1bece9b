"""Writes CSV, TSV, JSON Lines and JSON one column at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from json.encoder import encode_basestring_ascii
from typing import IO

from funny_runtime.tables.columns import (
    Column,
    Field,
    NumberColumn,
    StringColumn,
    WriteRows,
    encode_utf8,
    format_json,
)
from funny_runtime.tables.formula_escaping import escape_formulas
from funny_runtime.utils.terminal import escape_control_characters


@contextmanager
def open_csv_writer(
    file: IO[bytes], fields: Sequence[Field], delimiter: str = ",", verbatim: bool = False
) -> Iterator[WriteRows]:
    """Write a header and LF-terminated rows. Formulas are escaped unless `verbatim` is set.

    `csv.writer` takes five times as long.
    """

    def format_column(column: Column) -> Sequence[str]:
        cells = column.to_strings()
        if isinstance(column, NumberColumn):
            return cells
        return _quote_cells(cells if verbatim else escape_formulas(cells, delimiter), delimiter)

    def write_rows(columns: Sequence[Column]) -> None:
        rows = zip(*map(format_column, columns), strict=True)
        _write_text(file, "\n".join(map(delimiter.join, rows)) + "\n")

    header = format_column(StringColumn([field.name for field in fields]))
    _write_text(file, delimiter.join(header) + "\n")
    yield write_rows


@contextmanager
def open_json_lines_writer(file: IO[bytes], fields: Sequence[Field]) -> Iterator[WriteRows]:
    """Write one object per line."""
    yield lambda columns: _write_text(file, "\n".join(_format_objects(fields, columns)) + "\n")


@contextmanager
def open_json_writer(file: IO[bytes], fields: Sequence[Field]) -> Iterator[WriteRows]:
    """Write one array of objects."""
    separator = "\n"

    def write_rows(columns: Sequence[Column]) -> None:
        nonlocal separator
        _write_text(file, separator + ",\n".join(_format_objects(fields, columns)))
        separator = ",\n"

    _write_text(file, "[")
    yield write_rows
    _write_text(file, "\n]\n")


def _quote_cells(cells: Sequence[str], delimiter: str) -> Sequence[str]:
    joined = "".join(cells)
    if not any(character in joined for character in (delimiter, '"', "\n", "\r")):
        return cells
    return [
        '"' + cell.replace('"', '""') + '"'
        if delimiter in cell or '"' in cell or "\n" in cell or "\r" in cell
        else cell
        for cell in cells
    ]


def _format_objects(fields: Sequence[Field], columns: Sequence[Column]) -> list[str]:
    """Serialize each row as a JSON object. Keys that were absent from the input stay absent."""
    names = {field.name for field in fields}
    members = []
    for field, column in zip(fields, columns, strict=True):
        prefix = f", {encode_basestring_ascii(field.name)}: "
        cells = []
        for value in column.values:
            if type(value) is str:
                cells.append(prefix + encode_basestring_ascii(value))
            elif value is ...:
                cells.append("")
            elif field.type is dict and names.isdisjoint(value):
                cells.append(", " + format_json(value)[1:-1])
            else:
                cells.append(prefix + format_json(value))
        members.append(cells)
    return ["{" + row[2:] + "}" for row in map("".join, zip(*members, strict=True))]


def _write_text(file: IO[bytes], text: str) -> None:
    file.write(encode_utf8(escape_control_characters(text) if file.isatty() else text))
