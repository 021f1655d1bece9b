"""Reads the worksheet of an Excel workbook that contains the table."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import Column, UncalculatedFormula, format_cell
from funny_runtime.tables.readers.base import Chunk, TableReader
from funny_runtime.tables.readers.workbook import Workbook
from funny_runtime.tables.schema import (
    HEADER_SEARCH_LINES,
    ColumnConfig,
    create_header_error,
    find_edit_columns,
)

_MAX_CHUNK_CHARACTERS = 1_000_000
# A sheet that declares more extra columns than this probably has entire rows formatted.
_MAX_UNNAMED_COLUMNS = 10


class XlsxReader(TableReader):
    """The worksheet that has the header. A formula cell gives its cached value."""

    location_unit = "row"

    def __init__(self, file: IO[bytes], config: ColumnConfig) -> None:
        with _wrap_read_errors():
            workbook = Workbook(file)
            member, header, rows = _find_table(workbook, config)
            self._row_count, declared_width = workbook.get_dimension(member)
            first_rows = list(islice(rows, HEADER_SEARCH_LINES))
        self._rows = chain(first_rows, rows)
        # Cells in columns without a name still belong to their rows.
        width = max([len(header), *(len(values) for _, values, _ in first_rows)])
        if width < declared_width <= width + _MAX_UNNAMED_COLUMNS:
            width = declared_width
        super().__init__(header + [""] * (width - len(header)), config)

    def estimate_line_count(self) -> float | None:
        return self._row_count

    def iter_chunks(self) -> Iterator[Chunk]:
        while chunk := self._read_chunk():
            yield chunk

    def _read_chunk(self) -> Chunk:
        width, chunk_size, character_count = len(self.header), self._get_next_chunk_size(), 0
        row_numbers: list[int] = []
        rows: list[list[Any]] = []
        errors: dict[int, str] = {}
        with _wrap_read_errors():
            for row_number, values, text_length in self._rows:
                if self._is_repeated_header(values):
                    continue
                if len(values) > width:
                    errors[len(rows)] = (
                        f"the row has {len(values)} cells and the header has {width}"
                    )
                    values[width - 1 :] = [",".join(map(format_cell, values[width - 1 :]))]
                row_numbers.append(row_number)
                rows.append(values + [None] * (width - len(values)))
                character_count += text_length
                if len(rows) == chunk_size or character_count >= _MAX_CHUNK_CHARACTERS:
                    break
        for column_index in (index for side in self.edit_columns for index in side.indices):
            for index, row in enumerate(rows):
                if type(row[column_index]) is UncalculatedFormula:
                    errors[index] = (
                        f"{self.header[column_index]} is a formula without a cached value; "
                        "open and save the workbook in a spreadsheet program"
                    )
        return Chunk(row_numbers, list(map(Column, zip(*rows, strict=True))), errors)


def _find_table(
    workbook: Workbook, config: ColumnConfig
) -> tuple[str, list[str], Iterator[tuple[int, list[Any], int]]]:
    """Return the zip member, the header and the remaining rows of the selected worksheet."""
    names = [name for name, (_, is_visible) in workbook.sheets.items() if is_visible]
    if config.sheet is not None:
        names = [name for name in workbook.sheets if name.casefold() == config.sheet.casefold()]
        if not names:
            raise InputError(
                f"`sheet` must be one of {list(workbook.sheets)}, got {config.sheet!r}"
            )
    tables, candidates = {}, []
    for name in names:
        member, _ = workbook.sheets[name]
        rows = workbook.iter_rows(member)
        for _, values, _ in islice(rows, HEADER_SEARCH_LINES):
            header = list(map(format_cell, values))
            if find_edit_columns(header, config):
                tables[name] = member, header, rows
                break
            candidates.append(header[:20])
    if not tables:
        raise create_header_error(candidates, config)
    if len(tables) > 1:
        raise InputError(f"several sheets contain headlines: {list(tables)}; set `sheet` to one")
    return next(iter(tables.values()))


@contextmanager
def _wrap_read_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Corruption surfaces in zipfile, zlib, expat or a conversion.
        raise InputError(f"the workbook cannot be read: {error}") from None
