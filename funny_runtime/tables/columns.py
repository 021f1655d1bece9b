"""Columns of cells, the cell types that preserve a source format, and their serialization."""

from __future__ import annotations

import datetime
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, NamedTuple

import numpy as np

from funny_runtime.types import FloatArray


class Field(NamedTuple):
    """The name and type of a column.

    Attributes:
        type: `str`, `float`, `int`, the `ParquetType` of a Parquet column, or `dict` for a
            column of objects whose keys belong to the row itself.
    """

    name: str
    type: Any = str


class JsonNumber(str):
    """A JSON number literal, unparsed so that it keeps its digits."""

    __slots__ = ()


class UncalculatedFormula(str):
    """The text of a workbook formula that has no cached value, as libraries write them."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class FormattedNumber:
    """A workbook number with its format (a built-in id or a code) and the value it represents."""

    number: float
    number_format: int | str
    value: object


class Column:
    """Cells of any type. None is a null cell, and `...` a key that is absent from a JSON row."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values

    def to_strings(self) -> Sequence[str]:
        """Return the cells as CSV text."""
        return [value if type(value) is str else format_cell(value) for value in self.values]

    def take(self, indices: Sequence[int]) -> Column:
        """Return a copy of the cells at `indices`, in that order."""
        return type(self)([self.values[index] for index in indices])

    def concatenate(self, others: Sequence[Column]) -> Column:
        """Return this column followed by `others`."""
        column_type = type(self) if all(type(other) is type(self) for other in others) else Column
        return column_type(list(chain(self.values, *(other.values for other in others))))


class StringColumn(Column):
    """Strings only."""

    def to_strings(self) -> Sequence[str]:
        return self.values


class NumberColumn(Column):
    """Finite numbers or None."""

    def to_strings(self) -> Sequence[str]:
        return ["" if value is None else repr(value) for value in self.values]


# Writes the next rows, given one column per field.
type WriteRows = Callable[[Sequence[Column]], None]


def create_number_column(numbers: FloatArray, decimals: int = 6) -> NumberColumn:
    """Round `numbers` to `decimals` digits, with a null cell for each NaN."""
    rounded = numbers.astype(np.float64).round(decimals).tolist()
    return NumberColumn(set_nulls(rounded, np.flatnonzero(np.isnan(numbers)).tolist()))


def set_nulls(values: list[Any], indices: Iterable[int]) -> list[Any]:
    """Set `values` to None at `indices`, in place, and return the list."""
    for index in indices:
        values[index] = None
    return values


def format_cell(value: object) -> str:
    """Convert a cell to text: dates to ISO 8601, lists and objects to JSON, NaN to ""."""
    if type(value) is int:
        return str(value)
    if isinstance(value, float | JsonNumber):
        return "" if math.isnan(float(value)) else str(value)
    if value is None or value is ...:
        return ""
    if isinstance(value, FormattedNumber):
        return format_cell(value.value)
    if isinstance(value, bool | list | tuple | dict):
        return format_json(value, encode_basestring)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def format_json(value: object, quote: Callable[[str], str] = encode_basestring_ascii) -> str:
    """Serialize a cell as JSON. A float NaN becomes null, and a type that JSON lacks a string."""
    if type(value) in (JsonNumber, int) or (isinstance(value, float) and math.isfinite(value)):
        return str(value)
    if isinstance(value, FormattedNumber):
        return format_json(value.value, quote)
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, list | tuple):
        return "[" + ", ".join(format_json(item, quote) for item in value) + "]"
    if isinstance(value, dict):
        items = (f"{quote(format_cell(k))}: {format_json(v, quote)}" for k, v in value.items())
        return "{" + ", ".join(items) + "}"
    text = format_cell(value)
    return quote(text) if text or isinstance(value, str | bytes) else "null"


def encode_utf8(text: str) -> bytes:
    """Encode `text`, with backslash escapes for the lone surrogates that JSON input can contain."""
    return text.encode(errors="backslashreplace")
