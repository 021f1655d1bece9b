"""Writes Parquet, preserving the types and metadata of Parquet input."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from funny_runtime.tables.arrow import (
    ArrowColumn,
    ParquetType,
    map_leaf_types,
    set_utc_zone,
    widen_dictionary,
)
from funny_runtime.tables.columns import Column, Field, WriteRows, encode_utf8

_ROW_GROUP_BYTES = 8_000_000
_ARROW_TYPES = {str: pa.string(), dict: pa.string(), float: pa.float64(), int: pa.int64()}
# Readers trust these copies of the input schema, and would not see the added columns.
_STALE_METADATA_KEYS = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema")


@contextmanager
def open_parquet_writer(
    file: IO[bytes], fields: Sequence[Field], keeps_row_order: bool
) -> Iterator[WriteRows]:
    """Write row groups of a few megabytes. Input columns of other formats are written as text.

    `keeps_row_order` says that the rows are those of one input, in order.
    """
    types = [field.type for field in fields if isinstance(field.type, ParquetType)]
    # The INT96 option applies to the entire file. In a mixed file, INT96 becomes a UTC timestamp.
    use_int96 = {t.is_int96 for t in types if "timestamp[" in str(t.field.type)} == {True}
    schema = pa.schema(
        [_create_arrow_field(field, use_int96) for field in fields],
        _update_metadata(fields, types[0].metadata, keeps_row_order) if types else None,
    )
    writer = pq.ParquetWriter(file, schema, use_deprecated_int96_timestamps=use_int96)
    batches: list[pa.RecordBatch] = []
    byte_count = 0

    def flush_row_group() -> None:
        nonlocal byte_count
        writer.write_table(pa.Table.from_batches(batches, schema).unify_dictionaries())
        batches.clear()
        byte_count = 0

    def write_rows(columns: Sequence[Column]) -> None:
        nonlocal byte_count
        arrays = [
            _to_arrow_array(*args) for args in zip(columns, fields, schema.types, strict=True)
        ]
        batches.append(pa.RecordBatch.from_arrays(arrays, schema=schema))
        byte_count += batches[-1].get_total_buffer_size()
        if byte_count >= _ROW_GROUP_BYTES:
            flush_row_group()

    try:
        yield write_rows
        if batches:
            flush_row_group()
        writer.close()
    finally:
        with suppress(OSError, pa.ArrowException):  # An open writer writes when it is collected.
            writer.close()


def _create_arrow_field(field: Field, use_int96: bool) -> pa.Field:
    name = encode_utf8(field.name).decode()
    if not isinstance(field.type, ParquetType):
        return pa.field(name, _ARROW_TYPES[field.type])
    data_type = field.type.field.type
    if field.type.row_group_count > 1:
        data_type = map_leaf_types(data_type, widen_dictionary)
    if field.type.is_int96 and not use_int96:
        data_type = map_leaf_types(data_type, set_utc_zone)
    return field.type.field.with_name(name).with_type(data_type)


def _update_metadata(
    fields: Sequence[Field], metadata: dict[bytes, bytes], keeps_row_order: bool
) -> dict[bytes, bytes]:
    """Adapt the input's metadata to renamed columns, converted columns and reordered rows."""
    metadata = {key: value for key, value in metadata.items() if key not in _STALE_METADATA_KEYS}
    names = {f.type.field.name: f.name for f in fields if isinstance(f.type, ParquetType)}
    with suppress(KeyError, TypeError, ValueError):  # Absent or malformed, so it is omitted.
        pandas = json.loads(metadata.pop(b"pandas"))
        pandas["columns"] = [c for c in pandas["columns"] if c["field_name"] in names]
        for column in pandas["columns"]:
            if (name := names[column["field_name"]]) != column["field_name"]:
                column.update(name=name, field_name=name)
        # An index is a column name, or a dict that describes a RangeIndex.
        pandas["index_columns"] = [
            index if isinstance(index, dict) else names[index]
            for index in pandas["index_columns"]
            if (keeps_row_order if isinstance(index, dict) else index in names)
        ]
        metadata[b"pandas"] = json.dumps(pandas).encode()
    return metadata


def _to_arrow_array(column: Column, field: Field, data_type: pa.DataType) -> pa.Array:
    if isinstance(field.type, ParquetType):
        array = (
            column.array if isinstance(column, ArrowColumn) else pa.array(column.values, data_type)
        )
        return array if array.type == data_type else array.cast(data_type)
    # `pa.array` imports pandas, which takes longer than writing 100,000 rows.
    values = column.values
    is_valid = [value is not None and value is not ... for value in values]
    buffers: list[object] = [np.packbits(is_valid, bitorder="little")]
    if data_type == pa.string():
        strings = list(map(encode_utf8, column.to_strings()))
        buffers += [np.cumsum([0, *map(len, strings)]).astype(np.int32), b"".join(strings)]
    else:
        buffers.append(np.array([value or 0 for value in values], field.type))
    return pa.Array.from_buffers(data_type, len(values), list(map(pa.py_buffer, buffers)))
