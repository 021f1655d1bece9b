"""Reads files, and directories of part files, that share a header as one table."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import Column, Field
from funny_runtime.tables.readers.base import Chunk, TableReader
from funny_runtime.tables.readers.detection import (
    create_reader,
    get_source_name,
    prefix_errors_with_source,
)
from funny_runtime.tables.schema import ColumnConfig, normalize_column_name
from funny_runtime.types import Sources

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class SourceChunk(NamedTuple):
    """A chunk of one file, with its columns in the order of the first file.

    Attributes:
        unit: The name of a row's location in that file: `line` or `row`.
        progress: The fraction of all files read after this chunk, or None if it is unknown.
    """

    chunk: Chunk
    source_name: str
    unit: str
    progress: float | None

    def format_location(self, row_index: int) -> str:
        """Return the location of a row of the chunk, such as `line 7`."""
        return f"{self.unit} {self.chunk.line_numbers[row_index]}"


class MultiTableReader:
    """A context manager over tables with matching headers. See `ColumnConfig` for `options`.

    Attributes:
        sources: The input names as given. `-` is standard input.
        paths: `sources`, with each directory replaced by its part files.
        first_table: The table whose header and layout apply to all.
        fields: The columns, then the partition keys. A column whose types conflict is text.
    """

    def __init__(self, sources: Sources, encoding: str, **options: Any) -> None:
        self.sources = _to_source_list(sources)
        files = [file for source in self.sources for file in _list_part_files(source)]
        if not files:
            raise InputError(f"the directory {self.sources[0]} contains no part files")
        self.paths = [path for path, _ in files]
        self._encoding, self._config = encoding, ColumnConfig.from_options(**options)
        with ExitStack() as stack:
            self.first_table = self._open_table(stack, self.paths[0])
            self._open_tables = {0: self.first_table}
            self.fields = self.first_table.fields
            for index, path in enumerate(self.paths[1:], 1):
                with ExitStack() as temporary_stack:
                    # Regular files are reopened later, to stay below the descriptor limit.
                    if path != "-" and Path(path).is_file():
                        table = self._open_table(temporary_stack, path)
                    else:
                        table = self._open_tables[index] = self._open_table(stack, path)
                    with prefix_errors_with_source(path):
                        fields = [table.fields[i] for i in self._match_columns(table)]
                    self.fields = [
                        _merge_fields(*pair) for pair in zip(self.fields, fields, strict=True)
                    ]
            self._stack = stack.pop_all()

        # For each partition key that the files do not store, its value in each file.
        self._partition_values: list[list[Any]] = []
        for key in dict.fromkeys(key for _, partition in files for key in partition):
            if key not in self.first_table.header:
                values = [partition.get(key) for _, partition in files]
                value_type = int if all(map(_INTEGER.fullmatch, filter(None, values))) else str
                self._partition_values.append([value_type(v) if v else None for v in values])
                self.fields = [*self.fields, Field(key, value_type)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def iter_chunks(self) -> Iterator[SourceChunk]:
        """Yield the rows of every file in order."""
        for index, path in enumerate(self.paths):
            with ExitStack() as stack:
                table = self._open_tables.get(index) or self._open_table(stack, path)
                with prefix_errors_with_source(path):
                    column_indices = self._match_columns(table)
                    for chunk in table.iter_chunks():
                        progress = None
                        if chunk:
                            chunk.columns = [chunk.columns[i] for i in column_indices] + [
                                Column([values[index]] * len(chunk))
                                for values in self._partition_values
                            ]
                        if chunk and (line_count := table.estimate_line_count()):
                            fraction = min(chunk.line_numbers[-1] / line_count, 1)
                            progress = (index + fraction) / len(self.paths)
                        yield SourceChunk(
                            chunk, get_source_name(path), table.location_unit, progress
                        )

    def _open_table(self, stack: ExitStack, path: str) -> TableReader:
        with prefix_errors_with_source(path):
            return create_reader(stack, path, self._encoding, self._config)

    def _match_columns(self, table: TableReader) -> Sequence[int]:
        """Return the index in `table` of each column of the first table."""
        expected, actual = _index_columns(self.first_table.header), _index_columns(table.header)
        first_name = get_source_name(self.paths[0])
        for key in expected.keys() - actual.keys():
            name = self.first_table.header[expected[key]][:40]
            raise InputError(f"it lacks the column {name!r} of {first_name}; headers must match")
        for key in actual.keys() - expected.keys():
            name = table.header[actual[key]][:40]
            raise InputError(f"its column {name!r} is not in {first_name}; headers must match")
        return [actual[key] for key in expected]


def _to_source_list(sources: Sources) -> list[str]:
    expectation = "source must be a path or a list of paths"
    if isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable):
        sources = [sources]
    elif hasattr(sources, "read") or hasattr(sources, "columns"):  # An open file or a data frame.
        raise InputError(f"{expectation}, got {type(sources).__name__}")
    try:
        names = [os.fsdecode(source) for source in sources]
    except TypeError as error:
        raise InputError(f"{expectation}: {error}") from None
    if not names:
        raise InputError(f"{expectation}, got an empty list")
    if names.count("-") > 1:
        raise InputError("standard input can be read only once")
    return names


def _list_part_files(source: str) -> list[tuple[str, dict[str, str]]]:
    """List the files of a source in numeric order, each with its `key=value` directory names."""
    if source in ("-", "") or not Path(source).is_dir():
        return [(source, {})]
    from urllib.parse import unquote

    if Path(source, "_delta_log").exists():  # Its directory also holds deleted rows.
        raise InputError(f"{source} is a Delta Lake table; export it as Parquet")
    files = []
    for path in Path(source).iterdir():
        key, is_partition, value = map(unquote, path.name.partition("="))
        if path.is_dir() and is_partition:
            partition = {key: "" if value == _NULL_PARTITION else value}
            files += [(file, partition | nested) for file, nested in _list_part_files(str(path))]
        elif not path.name.startswith(("_", ".")) and (path.is_dir() or path.stat().st_size):
            files.append((str(path), {}))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file[0]))


def _index_columns(header: Sequence[str]) -> dict[tuple[str, int], int]:
    """Map each (normalized name, occurrence number) to its column index."""
    occurrences: Counter[str] = Counter()
    indices = {}
    for index, key in enumerate(map(normalize_column_name, header)):
        occurrences[key] += 1
        indices[key, occurrences[key]] = index
    return indices


def _merge_fields(first: Field, other: Field) -> Field:
    if isinstance(first.type, type) or isinstance(other.type, type):
        return first if first.type is other.type else Field(first.name)
    return Field(first.name, first.type.merge(other.type))
