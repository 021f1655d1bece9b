"""Parses edits from Python containers: iterables of rows, mappings of columns and data frames."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import lru_cache
from numbers import Number
from typing import Any

from funny_runtime.errors import InputError
from funny_runtime.text.edits import Edit, MissingMarkerError, parse_edit, read_edit
from funny_runtime.utils.chunking import FIRST_CHUNK_SIZE, iter_chunks, iter_chunks_with_timeout

type _Parser = Callable[..., Edit]


class _ItemTypeError(InputError):
    """An item has the wrong type. If every item has, the container itself is invalid."""


class _MissingValueError(InputError):
    """An item has a missing value, as some rows of a valid container do."""


def iter_edit_chunks(pairs: Any, live: bool = False) -> Iterator[list[Edit | InputError]]:
    """Yield the edits of `pairs` in chunks, with an error in place of each invalid item.

    Raises:
        InputError: `pairs` lacks the required columns, or its first items all have a wrong type.
    """
    items, column_parser = _get_rows(pairs)
    type_errors: list[InputError] = []
    is_readable = False
    for chunk in iter_chunks_with_timeout(items) if live else iter_chunks(items):
        edits = [_parse_item(item, column_parser) for item in chunk]
        if not is_readable:
            type_errors += [edit for edit in edits if isinstance(edit, _ItemTypeError)]
            is_readable = not all(isinstance(e, _ItemTypeError | _MissingValueError) for e in edits)
            if not is_readable and len(type_errors) >= FIRST_CHUNK_SIZE:
                break
        yield edits
    if type_errors and not is_readable:
        raise InputError(f"no item can be read: {type_errors[0]}")


def _get_rows(pairs: Any) -> tuple[Iterable[Any], _Parser | None]:
    """Return the rows of `pairs` and, if it is a container of columns, their parser."""
    type_name = type(pairs).__name__
    if hasattr(type(pairs), "collect"):  # A polars or Spark lazy frame.
        raise InputError(f"pairs is a lazy {type_name}; pass the result of its collect()")
    names = _get_column_names(pairs)
    try:
        if names is None:
            if isinstance(pairs, str | bytes):
                raise TypeError
            return iter(pairs), None
        selected_names, parser = _select_columns(tuple(names))
        columns = [pairs[name] for name in selected_names]
        if any(isinstance(column, str | bytes | Mapping | Set) for column in columns):
            raise TypeError
        return _validate_column_lengths(zip(*columns, strict=True)), parser
    except _ItemTypeError as error:
        raise InputError(error.reason) from None
    except TypeError:
        raise InputError(f"expected (headline, edit) pairs or columns, got {type_name}") from None


def _get_column_names(pairs: Any) -> Iterable[Any] | None:
    """Return the column names if `pairs` is indexed by column, or else None."""
    if isinstance(pairs, Mapping):
        return pairs.keys()
    if hasattr(pairs, "column_names"):  # Arrow and Hugging Face. A streamed dataset has no length.
        return list(pairs.column_names) if hasattr(pairs, "__len__") else None
    if hasattr(pairs, "columns") and hasattr(pairs, "to_numpy"):  # pandas and polars.
        return list(pairs.columns)
    return getattr(getattr(pairs, "dtype", None), "names", None)  # A NumPy record array.


def _validate_column_lengths(rows: Iterator[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    try:
        yield from rows
    except ValueError as error:
        if not str(error).startswith("zip()"):  # Raised by a column's own iterator.
            raise
        raise InputError("the columns differ in length") from None


@lru_cache(maxsize=16)
def _select_columns(names: tuple[Any, ...]) -> tuple[tuple[Any, ...], _Parser]:
    """Select columns by name as in a table, or by position if there are two with other names."""
    from funny_runtime.tables import schema  # Imported here, so that plain pairs start faster.

    def parse_with_layout_hint(headline: str, edit: str) -> Edit:
        try:
            return read_edit(headline, edit)
        except MissingMarkerError as error:
            raise InputError(f"{error}; {schema.LAYOUT_HINT}") from None

    header = list(map(str, names))
    match schema.find_edit_columns(header, schema.ColumnConfig()):
        case [layout]:
            parser = parse_with_layout_hint if layout.parse is parse_edit else layout.parse
            return tuple(names[index] for index in layout.indices), parser
    keys = {schema.normalize_column_name(name).rstrip("12") for name in header}
    if len(names) == len(set(names)) == 2 and keys.isdisjoint(schema.RESERVED_COLUMN_KEYS):
        return names, parse_with_layout_hint
    raise _ItemTypeError(
        "expected the columns original,edit or original,replaced,edit or original,edited, or two "
        f"columns with none of those names, got {', '.join(header):.60}"
    )


def _parse_item(item: Any, parser: _Parser | None) -> Edit | InputError:
    try:
        if type(item) is tuple and len(item) == 2 and type(item[0]) is type(item[1]) is str:
            return (parser or read_edit)(*item)
        if parser is None:
            item, parser = _unpack_item(_unwrap_arrow_scalar(item))
        values = list(map(_unwrap_arrow_scalar, item))
        names = ("headline", "replaced word", "edit") if len(values) == 3 else ("headline", "edit")
        for name, value in zip(names, values, strict=True):
            if not isinstance(value, str):
                # A number in a plain pair is one invalid row, but a numeric column is a wrong type.
                is_numeric_edit = parser is None and name == "edit" and isinstance(value, Number)
                is_row_error = is_numeric_edit or _is_missing(value)
                error_type = _MissingValueError if is_row_error else _ItemTypeError
                raise error_type(f"the {name} must be text, got {type(value).__name__}")
        return (parser or read_edit)(*values)
    except InputError as error:
        return error.with_traceback(None)


def _unpack_item(item: Any) -> tuple[list[Any], _Parser | None]:
    """Return the values of a row and, if it has named fields, their parser."""
    if hasattr(item, "_asdict"):  # A named tuple.
        item = item._asdict()
    elif hasattr(item, "asDict"):  # A Spark Row.
        item = item.asDict()
    if hasattr(item, "keys"):
        names, parser = _select_columns(tuple(item.keys()))
        return [item[name] for name in names], parser
    try:
        if isinstance(item, str | bytes | Set):
            raise TypeError
        headline, edit = item
    except (TypeError, ValueError):
        error_type = _MissingValueError if _is_missing(item) else _ItemTypeError
        raise error_type(f"expected a (headline, edit) pair, got {item!r:.60}") from None
    return [headline, edit], None


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"


def _unwrap_arrow_scalar(value: Any) -> Any:
    return value.as_py() if hasattr(value, "as_py") else value
