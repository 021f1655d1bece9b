"""Reads CSV and TSV: finds the header and the delimiter, and builds chunks from records."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import StringColumn
from funny_runtime.tables.readers.base import Chunk, TableReader
from funny_runtime.tables.readers.csv_records import CsvRecordParser, IncompleteRecordError
from funny_runtime.tables.readers.decoding import TextSource, count_line_breaks, split_lines
from funny_runtime.tables.schema import (
    HEADER_SEARCH_LINES,
    ColumnConfig,
    create_header_error,
    find_edit_columns,
)
from funny_runtime.text.edits import has_marker

_DELIMITERS = ",;\t|"
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_PADDED_QUOTE = re.compile(r'\0 +"')
_LINE_BREAK = re.compile(r"\r\n?|\n")
_MARKDOWN_FENCE = "```"
_SNIFFED_ROW_COUNT = 5


class CsvReader(TableReader):
    """A table of delimited text. The delimiter is the one that splits a line into a header."""

    def __init__(self, source: TextSource, blocks: Iterable[str], config: ColumnConfig) -> None:
        self._source, self._line_blocks = source, split_lines(blocks)
        # The buffered lines, the line number of the first, and whether they end the file.
        self._lines: list[str] = []
        self._line_number = 1
        self._is_final = False
        header, self._delimiter, is_header_quoted = self._read_header(config)

        # If most of the first rows have one extra cell, it is a row name or a trailing delimiter.
        rows = self._peek_rows(len(header))
        long_rows = [row for row in rows if len(row) == len(header) + 1]
        has_row_names = 2 * len(long_rows) > len(rows) and self._has_row_names(
            long_rows, is_header_quoted
        )
        empty_count = sum(not row[-1] for row in long_rows)
        self._has_trailing_delimiter = not has_row_names and 2 * empty_count > len(rows)
        super().__init__([""] * has_row_names + header, config)

        # Rows may omit the unnamed columns that spreadsheets leave at the end of a header.
        min_width = max(number for number, name in enumerate(self.header, 1) if name.strip())
        max_width = len(self.header) + self._has_trailing_delimiter
        self._parser = CsvRecordParser(self._delimiter, range(min_width, max_width + 1))

    def estimate_line_count(self) -> float | None:
        return self._source.estimated_line_count

    def iter_chunks(self) -> Iterator[Chunk]:
        while self._lines or not self._is_final:
            start = self._line_number
            if self._lines:
                line_count = min(self._get_next_chunk_size(), len(self._lines))
                if chunk := self._read_simple_chunk(line_count) or self._read_chunk(line_count):
                    yield chunk
            if self._line_number == start and not self._fill_buffer():
                yield Chunk()

    def _read_simple_chunk(self, line_count: int) -> Chunk | None:
        """Fast path: parse lines that are one complete row each, or else return None."""
        try:
            rows = list(
                csv.reader(self._lines[:line_count], delimiter=self._delimiter, strict=True)
            )
        except csv.Error:
            return None
        if len(rows) != line_count or set(map(len, rows)) != {self._parser.widths[-1]}:
            return None
        columns = list(zip(*rows, strict=True))
        if self._has_trailing_delimiter and any(columns.pop()):
            return None
        if any(_PADDED_QUOTE.search("\0".join(("", *column))) for column in columns):
            return None
        index = self.edit_columns[0].indices[-1]
        if not {"", self.header[index].strip()}.isdisjoint(map(str.strip, columns[index])):
            return None  # There may be a blank row or a repeated header.
        self._drop_lines(line_count)
        line_numbers = range(self._line_number - line_count, self._line_number)
        return Chunk(line_numbers, list(map(StringColumn, columns)))

    def _read_chunk(self, line_count: int) -> Chunk:
        """Parse the complete records that start in the next `line_count` lines."""
        text, width = "".join(self._lines), len(self.header)
        offset = line_index = 0
        line_numbers: list[int] = []
        rows: list[list[str]] = []
        errors: dict[int, str] = {}
        while line_index < line_count:
            line_number = self._line_number + line_index
            try:
                cells, end, error = self._parser.parse_record(text, offset, self._is_final)
            except IncompleteRecordError:
                break
            except InputError as quote_error:
                raise InputError(f"line {line_number}: {quote_error}") from None
            if end - offset > len(self._lines[line_index]):
                error = self._check_embedded_rows(cells, line_number)
            while offset < end:
                offset += len(self._lines[line_index])
                line_index += 1
            if "".join(cells).strip() in ("", _MARKDOWN_FENCE) or self._is_repeated_header(cells):
                continue
            if self._has_trailing_delimiter and cells[width:] == [""]:
                cells.pop()
            if not self._parser.widths.start <= len(cells) <= width:
                error = error or f"the row has {len(cells)} cells and the header has {width}"
            if len(cells) > width:
                cells[width - 1 :] = [self._delimiter.join(cells[width - 1 :])]
            if error:
                errors[len(rows)] = error
            line_numbers.append(line_number)
            rows.append(cells + [""] * (width - len(cells)))
        self._drop_lines(line_index)
        return Chunk(line_numbers, list(map(StringColumn, zip(*rows, strict=True))), errors)

    def _check_embedded_rows(self, cells: list[str], line_number: int) -> str | None:
        """Return an error if a line inside a quoted cell is itself a complete marked row."""
        headline_index = self.edit_columns[0].indices[0]
        for index, cell in enumerate(cells):
            lines = _LINE_BREAK.split(cell)[1:]
            # The last line of a wrapped headline holds the record's own marker.
            for offset, line in enumerate(lines[:-1] if index == headline_index else lines, 1):
                with suppress(InputError):
                    row = self._parser.parse_record(line + "\n").cells
                    if len(row) in self._parser.widths and has_marker(row[headline_index]):
                        return (
                            f"the record is ambiguous: line {line_number + offset} is inside a "
                            "quoted cell but is also a complete row; check for a stray quote"
                        )
            line_number += len(lines)
        return None

    def _read_header(self, config: ColumnConfig) -> tuple[list[str], str, bool]:
        """Consume the header. Return its names, the delimiter and whether it starts quoted."""
        delimiters = _DELIMITERS
        candidates: list[list[str]] = []
        for _ in range(HEADER_SEARCH_LINES):
            if not self._skip_blank_lines(delimiters):
                break
            text = "".join(self._lines[:HEADER_SEARCH_LINES])  # A quoted name may span lines.
            if declaration := _EXCEL_DELIMITER_LINE.fullmatch(self._lines[0]):
                delimiters = declaration[1] + _DELIMITERS
            rows = []
            for delimiter in () if declaration else delimiters:
                try:
                    names, end, _ = CsvRecordParser(delimiter).parse_record(text)
                except InputError:  # A title line with a stray quote.
                    continue
                if find_edit_columns(names, config):
                    self._drop_lines(count_line_breaks(text[:end].rstrip("\r\n")) + 1)
                    return names, delimiter, text.startswith('"')
                rows.append(names[:20])
            candidates += sorted(rows, key=len, reverse=True)
            self._drop_lines(1)
        if candidates and "\0" in "".join(candidates[0]):
            raise InputError("line 1 contains NUL characters; set `encoding`, such as utf-16")
        raise create_header_error(candidates, config)

    def _peek_rows(self, width: int) -> list[list[str]]:
        """Parse the first non-blank rows without consuming them."""
        self._skip_blank_lines(self._delimiter)
        parser = CsvRecordParser(self._delimiter, range(width, width + 2))
        text, offset = "".join(self._lines), 0
        rows: list[list[str]] = []
        with suppress(InputError, IncompleteRecordError):
            while offset < len(text) and len(rows) < _SNIFFED_ROW_COUNT:
                cells, offset, _ = parser.parse_record(text, offset, self._is_final)
                if any(cells):
                    rows.append(cells)
        return rows

    def _has_row_names(self, rows: list[list[str]], is_header_quoted: bool) -> bool:
        """Detect R's `write.table`, which starts each row with a name that has no header cell."""
        line = self._lines[0].rstrip("\r\n")
        if line.endswith(self._delimiter):
            return False
        if is_header_quoted and line.startswith('"'):
            return len({row[0] for row in rows}) == len(rows)
        # A number before a comma may instead be the start of `10,000 march`.
        return self._delimiter != "," and all(row[0].isdecimal() for row in rows)

    def _fill_buffer(self) -> bool:
        """Block until more lines or the end arrive. Return False if a live source pauses first."""
        lines = next(self._line_blocks, None)
        self._is_final = lines is None
        self._lines += lines or []
        return lines != []

    def _drop_lines(self, count: int) -> None:
        del self._lines[:count]
        self._line_number += count

    def _skip_blank_lines(self, delimiters: str) -> bool:
        """Drop lines of only whitespace and `delimiters`. Return False at the end of the file."""
        blank = re.compile(rf"[\s{re.escape(delimiters)}]*")
        while True:
            indices = (i for i, line in enumerate(self._lines) if not blank.fullmatch(line))
            self._drop_lines(next(indices, len(self._lines)))
            if self._lines or self._is_final:
                return bool(self._lines)
            self._fill_buffer()
