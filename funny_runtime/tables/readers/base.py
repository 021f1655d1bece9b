"""The format-independent reader interface: a header, then chunks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import Column, Field
from funny_runtime.tables.schema import (
    ColumnConfig,
    create_header_error,
    find_column,
    find_edit_columns,
)
from funny_runtime.utils.chunking import iter_chunk_sizes

MAX_COLUMNS = 100_000
_MAX_CHUNK_CELLS = 250_000


class Row(NamedTuple):
    """One row as text, with one cell per header column. `error` is set if the row is invalid."""

    line_number: int
    cells: list[str]
    error: str | None


@dataclass
class Chunk:
    """Consecutive rows of a table. An empty chunk signals that a live source has paused.

    Attributes:
        line_numbers: The 1-based line or row number at which each row starts.
        columns: One item per header column.
        errors: The error message of each invalid row, by its index in the chunk.
    """

    line_numbers: Sequence[int] = ()
    columns: Sequence[Column] = ()
    errors: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.line_numbers)


class TableReader(ABC):
    """An open table whose header has been parsed. Its rows can be read once.

    Attributes:
        header: The column names, exactly as in the file.
        fields: The name and type of each column.
        columns: The requested column names.
        sides: The columns of the row's edit, or of each edit of a pair.
        unit: The name of a row's location in error messages.
    """

    location_unit = "line"

    def __init__(self, header: Sequence[str], config: ColumnConfig) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(f"the column count exceeds the limit of {MAX_COLUMNS:,}")
        self.header = list(header)
        self.fields = list(map(Field, header))
        self.columns = config
        self.edit_columns = find_edit_columns(header, config)
        if not self.edit_columns:
            raise create_header_error([header], config)
        self._chunk_sizes = iter_chunk_sizes()

    @abstractmethod
    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield the rows in order, skipping blank rows and repeated headers."""

    @abstractmethod
    def estimate_line_count(self) -> float | None:
        """Estimate the last line number for progress reports, or return None if it is unknown."""

    def find_column(self, name: str) -> int | None:
        """Return the index of the column called `name`, or None if there is none."""
        return find_column(self.header, name)

    def __iter__(self) -> Iterator[Row]:
        for chunk in self.iter_chunks():
            rows = zip(*(column.to_strings() for column in chunk.columns), strict=True)
            for index, cells in enumerate(rows):
                yield Row(chunk.line_numbers[index], list(cells), chunk.errors.get(index))

    def _get_next_chunk_size(self) -> int:
        return max(1, min(next(self._chunk_sizes), _MAX_CHUNK_CELLS // len(self.header)))

    def _is_repeated_header(self, cells: Sequence[object]) -> bool:
        """Detect the header of a later file in concatenated files."""
        for index in self.edit_columns[0].indices:
            cell = cells[index] if index < len(cells) else None
            if type(cell) is not str or cell.strip('\ufeff" ') != self.header[index].strip():
                return False
        return True

    def _reject_nested_edits(self, chunk: Chunk) -> Chunk:
        """Add an error for each row whose headline or edit is a list or an object."""
        for column_index in (index for side in self.edit_columns for index in side.indices):
            name, values = self.header[column_index], chunk.columns[column_index].values
            if {list, dict}.isdisjoint(map(type, values)):
                continue
            for index, value in enumerate(values):
                if isinstance(value, list | dict):
                    message = f"{name} must be text, got {type(value).__name__}"
                    chunk.errors.setdefault(index, message)
        return chunk
