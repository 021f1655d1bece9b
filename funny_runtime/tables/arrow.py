"""Arrow-backed columns and Arrow type conversions, shared by the Parquet reader and writer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import Column


class ParquetType(NamedTuple):
    """How a Parquet input stores a column.

    Attributes:
        field: The Arrow field.
        is_int96: Whether it contains INT96 timestamps, which are UTC instants.
        row_group_count: The number of row groups, each of which has its own dictionary.
        metadata: The key-value metadata of the file.
    """

    field: pa.Field
    is_int96: bool
    row_group_count: int
    metadata: dict[bytes, bytes]

    def merge(self, other: ParquetType) -> ParquetType | type[str]:
        """Return the type that holds the columns of two inputs, or `str` if they conflict."""
        fields = (
            f.with_name(self.field.name).with_type(map_leaf_types(f.type, widen_dictionary))
            for f in (self.field, other.field)
        )
        try:
            (field,) = pa.unify_schemas([pa.schema([field]) for field in fields])
        except pa.ArrowException:
            return str
        row_group_count = self.row_group_count + other.row_group_count
        return ParquetType(field, self.is_int96 or other.is_int96, row_group_count, self.metadata)


class ArrowColumn(Column):
    """Cells that stay in an Arrow array, so that Parquet output is lossless."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    @cached_property
    def values(self) -> Sequence[Any]:  # type: ignore[override]
        """The cells as Python values."""
        values: list[Any]
        with wrap_parquet_errors():
            array = self.array
            # Converted directly, the float32 1.2 would print as 1.2000000476837158.
            float64_type = map_leaf_types(array.type, lambda t: _replace_float32(t, pa.float64()))
            array = cast_leaves(array, lambda t: _replace_float32(t, pa.string()))
            array = array if array.type == float64_type else array.cast(float64_type)
            try:
                values = array.to_pylist(maps_as_pydicts="strict")
            except (ValueError, OverflowError, KeyError):
                # Python lacks nanoseconds and years past 9999, and a dict lacks duplicate keys.
                array = cast_leaves(array, lambda t: pa.string() if pa.types.is_temporal(t) else t)
                values = array.to_pylist()
        return values

    def take(self, indices: Sequence[int]) -> Column:
        # `Array.take` does not support every type.
        return ArrowColumn(pa.concat_arrays([self.array.slice(index, 1) for index in indices]))

    def concatenate(self, others: Sequence[Column]) -> Column:
        arrays = [column.array for column in (self, *others) if isinstance(column, ArrowColumn)]
        if len(arrays) > len(others) and all(array.type == self.array.type for array in arrays):
            return ArrowColumn(pa.concat_arrays(arrays))
        return Column(self.values).concatenate(others)


def map_leaf_types(data_type: pa.DataType, convert: Callable[[Any], Any]) -> pa.DataType:
    """Apply `convert` to `data_type`, or to each leaf type if it is a struct, map or list."""
    children = map(data_type.field, range(data_type.num_fields))
    fields = [field.with_type(map_leaf_types(field.type, convert)) for field in children]
    if pa.types.is_struct(data_type):
        return pa.struct(fields)
    if pa.types.is_map(data_type):
        return pa.map_(*fields[0].type, keys_sorted=data_type.keys_sorted)
    if pa.types.is_large_list(data_type):
        return pa.large_list(*fields)
    if pa.types.is_list(data_type) or pa.types.is_fixed_size_list(data_type):
        return pa.list_(*fields, getattr(data_type, "list_size", -1))
    return convert(data_type)


def cast_leaves(array: pa.Array, convert: Callable[[Any], Any]) -> pa.Array:
    """Cast each leaf of `array` to the type that `convert` returns for it."""
    data_type = map_leaf_types(array.type, convert)
    return array if data_type == array.type else array.cast(data_type)


def widen_dictionary(data_type: pa.DataType) -> pa.DataType:
    """Give a dictionary type 32-bit indices, so that merged dictionaries cannot overflow them."""
    if pa.types.is_dictionary(data_type) and data_type.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), data_type.value_type, data_type.ordered)
    return data_type


def set_utc_zone(data_type: pa.DataType) -> pa.DataType:
    """Mark a timestamp type as UTC."""
    return pa.timestamp(data_type.unit, "UTC") if pa.types.is_timestamp(data_type) else data_type


@contextmanager
def wrap_parquet_errors() -> Iterator[None]:
    """Convert the errors that corrupt Parquet data causes into `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"the Parquet file cannot be read: {error}") from None


def _replace_float32(data_type: pa.DataType, replacement: pa.DataType) -> pa.DataType:
    return replacement if data_type == pa.float32() else data_type
