"""Reads Parquet in chunks of bounded decoded size."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from funny_runtime.errors import InputError
from funny_runtime.tables.arrow import (
    ArrowColumn,
    ParquetType,
    cast_leaves,
    set_utc_zone,
    widen_dictionary,
    wrap_parquet_errors,
)
from funny_runtime.tables.columns import Field
from funny_runtime.tables.readers.base import Chunk, TableReader
from funny_runtime.tables.schema import ColumnConfig

_MAX_BATCH_ROWS = 256
_MAX_CHUNK_BYTES = 4_000_000
_MAX_ROW_BYTES = 64_000_000
_MAX_COMPRESSION_RATIO = 1000
_VALUE_BYTES = 8
# INT96 is read in microseconds, because the year 9999 overflows nanoseconds.
_READ_OPTIONS = {"buffer_size": 1 << 16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}


class ParquetReader(TableReader):
    """A Parquet file. Its schema is the header."""

    location_unit = "row"

    def __init__(self, file: IO[bytes], config: ColumnConfig) -> None:
        with wrap_parquet_errors():
            self._file = pq.ParquetFile(file, **_READ_OPTIONS)
            schema, leaves = self._file.schema_arrow, list(self._file.schema)
            self._dictionary_file = pq.ParquetFile(
                file,
                metadata=self._file.metadata,
                read_dictionary=[leaf.path for leaf in leaves],
                **_READ_OPTIONS,
            )
        super().__init__(schema.names, config)
        paths = zip(self._file.reader.column_paths, leaves, strict=True)
        self._int96_names = {path[0] for path, leaf in paths if leaf.physical_type == "INT96"}
        group_count, metadata = self._file.num_row_groups, schema.metadata or {}
        self.fields = [
            Field(f.name, ParquetType(f, f.name in self._int96_names, group_count, metadata))
            for f in schema
        ]

    def estimate_line_count(self) -> float:
        return float(self._file.metadata.num_rows)

    def iter_chunks(self) -> Iterator[Chunk]:
        start = 1
        with wrap_parquet_errors():
            for batches in self._iter_batch_groups():
                columns = []
                for index, name in enumerate(self.header):
                    arrays = [cast_leaves(b.column(index), widen_dictionary) for b in batches]
                    array = pa.concat_arrays(arrays)
                    is_utc = name in self._int96_names
                    columns.append(
                        ArrowColumn(cast_leaves(array, set_utc_zone) if is_utc else array)
                    )
                end = start + sum(map(len, batches))
                yield self._reject_nested_edits(Chunk(range(start, end), columns))
                start = end

    def _iter_batch_groups(self) -> Iterator[list[pa.RecordBatch]]:
        """Yield the record batches of each chunk. A batch never spans two row groups."""
        chunk_size = self._get_next_chunk_size()
        batches, row_count, byte_count = [], 0, 0
        for group in range(self._file.num_row_groups):
            row_bytes = self._estimate_row_bytes(group)
            batch_size = max(1, min(chunk_size, _MAX_BATCH_ROWS, _MAX_CHUNK_BYTES // row_bytes))
            for batch in self._file.iter_batches(batch_size, [group], use_threads=False):
                batches.append(batch)
                row_count += len(batch)
                byte_count += max(len(batch) * row_bytes, batch.get_total_buffer_size())
                if row_count >= chunk_size or byte_count >= _MAX_CHUNK_BYTES:
                    yield batches
                    chunk_size = self._get_next_chunk_size()
                    batches, row_count, byte_count = [], 0, 0
        if row_count:
            yield batches

    def _estimate_row_bytes(self, group_index: int) -> int:
        """Estimate the decoded size of a row, assuming the longest dictionary entry per value.

        Raises:
            InputError: The mean row exceeds the limit, or a single row could.
        """
        group = self._file.metadata.row_group(group_index)
        columns = list(map(group.column, range(group.num_columns if group.num_rows else 0)))
        # The metadata has only totals, so in the worst case one row holds a whole column chunk.
        # That case is tolerated in proportion to the compressed size.
        compressed_bytes = sum(column.total_compressed_size for column in columns)
        worst_limit = max(_MAX_ROW_BYTES, _MAX_COMPRESSION_RATIO * compressed_bytes)
        row_bytes, worst_bytes = 1, 0
        for index, column in enumerate(columns):
            size, max_count = column.total_uncompressed_size, column.num_values - group.num_rows + 1
            value_bytes = max(_VALUE_BYTES, self._file.schema.column(index).length)
            is_safe_to_read = max(size, max_count * value_bytes) <= worst_limit
            if column.physical_type == "BYTE_ARRAY" and is_safe_to_read:
                if size * max_count * _MAX_BATCH_ROWS <= _MAX_CHUNK_BYTES:
                    value_bytes = size  # Small enough that measuring it would change nothing.
                else:
                    file = self._dictionary_file if column.has_dictionary_page else self._file
                    batches = file.reader.iter_batches(1, [group_index], [index], False)
                    value_bytes += _get_max_value_bytes(next(batches).column(0))
            mean_count = -(-column.num_values // group.num_rows)
            row_bytes += max(mean_count * value_bytes, size // group.num_rows)
            if "DELTA_BYTE_ARRAY" in column.encodings:  # Every row can repeat a long prefix.
                row_bytes += size * _MAX_CHUNK_BYTES // worst_limit
            worst_bytes += max(size, max_count * value_bytes)
        if row_bytes > _MAX_ROW_BYTES or worst_bytes > worst_limit:
            raise InputError(
                f"a row of row group {group_index} can decode to {worst_bytes / 1e6:,.0f} MB; "
                f"the limit is {_MAX_ROW_BYTES / 1e6:.0f} MB"
            )
        return row_bytes


def _get_max_value_bytes(array: pa.Array) -> int:
    """Return the length of the longest dictionary entry or value in an array with one leaf."""
    if isinstance(array, pa.StructArray):
        return _get_max_value_bytes(array.field(0))
    for child in ("storage", "dictionary", "values"):
        if hasattr(array, child):
            return _get_max_value_bytes(getattr(array, child))
    values = array.to_pylist()
    return max((len(value) for value in values if isinstance(value, str | bytes)), default=0)
