r"""Parses CSV records.

A record that is valid RFC 4180 is always read by the standard. Any other record is read with the
first fallback that gives the expected cell count: spaces around quoted cells, `\"` escapes, or
quotes as text. Unlike the `csv` module, this parser has no process-wide field size limit.
"""

import re
from typing import NamedTuple

from funny_runtime.errors import InputError
from funny_runtime.tables.readers.base import MAX_COLUMNS
from funny_runtime.tables.readers.decoding import MAX_RECORD_LENGTH

_LINE = re.compile(r"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_QUOTED_BODY = r'(?:[^"]++|"")*+'
_BACKSLASH_BODY = r'(?:[^"\\]++|""|\\[\s\S]?)*+'
_ESCAPED_QUOTE = re.compile(r'(?<!\\)(\\++)("|\Z)|""')
# As in `"Fees" rise, says "mayor"`: every quote opens or closes a quotation in the text.
_QUOTATIONS = re.compile(r'(?:"[^\s"](?:[^"]*[^\s"])?"(?!\w)[^"]*)+')


class Record(NamedTuple):
    """The cells of a record, the offset after its line terminator, and any quoting error."""

    cells: list[str]
    end: int
    error: str | None = None


class IncompleteRecordError(Exception):
    """A quoted cell continues past the text that has been read so far."""


class CsvRecordParser:
    """Parses records with one delimiter. `widths` is the range of expected cell counts."""

    def __init__(self, delimiter: str, widths: range = range(1, MAX_COLUMNS)) -> None:
        self.delimiter, self.widths = delimiter, widths
        escaped = re.escape(delimiter)
        unquoted = rf'(?! *+")([^{escaped}\r\n]*+)'
        # Groups: the quoted content, the closing quote if there is one, the unquoted content.
        self._standard_cell = re.compile(rf'"({_QUOTED_BODY})(")?|([^{escaped}"\r\n]*+)')
        self._padded_cell = re.compile(rf' *+"({_QUOTED_BODY})(")? *|{unquoted}')
        self._backslash_cell = re.compile(rf' *+"({_BACKSLASH_BODY})(")? *|{unquoted}')
        self._literal_cell = re.compile(
            rf' *+"({_QUOTED_BODY})" *(?={escaped}|\Z)|([^{escaped}]*+)'
        )

    def parse_record(self, text: str, start: int = 0, is_final: bool = True) -> Record:
        """Parse the record at offset `start`. `is_final` says that `text` ends the file.

        Raises:
            IncompleteRecordError: More text is needed, and `is_final` is false.
            InputError: A quote is not closed, and no fallback applies.
        """
        line = _LINE.match(text, start)
        assert line
        if '"' not in line[1]:
            return Record(line[1].split(self.delimiter), line.end())
        if record := self._match_cells(text, start, is_final, self._standard_cell):
            return record
        fallback = None
        for pattern in (self._padded_cell, self._backslash_cell):
            record = self._match_cells(text, start, is_final, pattern)
            if record and len(record.cells) in self.widths:
                return record
            if record and record.end == line.end():
                fallback = fallback or record
        # Many programs write TSV without quoting, and a cell rarely contains a tab.
        if self.delimiter == "\t" and fallback and len(cells := line[1].split("\t")) in self.widths:
            return Record(cells, line.end())
        record = fallback or self._parse_literal_quotes(line[1], line.end())
        open_cells = [cell for cell in record.cells if cell[:1] == '"' and cell.count('"') % 2]
        is_truncated = line[0] == line[1] and record.cells[-1] in open_cells
        if is_truncated or (open_cells and not fallback and len(record.cells) not in self.widths):
            raise InputError("a quote is opened and not closed")
        return record

    def _match_cells(
        self, text: str, start: int, is_final: bool, pattern: re.Pattern[str]
    ) -> Record | None:
        """Parse a record as a sequence of `pattern`, or return None if it does not match."""
        cells: list[str] = []
        offset = start
        # The cell limit on fallbacks keeps the total time linear in the file size.
        while pattern is self._standard_cell or len(cells) <= self.widths.stop:
            cell = pattern.match(text, offset)
            assert cell
            quoted, closing_quote, unquoted = cell.groups()
            offset = cell.end()
            if offset - start > MAX_RECORD_LENGTH:
                raise InputError("a quote is not closed within the limit of 1 MB")
            if quoted is None:
                cells.append(unquoted)
            elif closing_quote and pattern is self._backslash_cell:
                cells.append(_ESCAPED_QUOTE.sub(_unescape_quote, quoted))
            elif closing_quote:
                cells.append(quoted.replace('""', '"'))
            elif is_final:
                return None
            else:
                raise IncompleteRecordError
            if not text.startswith(self.delimiter, offset):
                line_end = _LINE_END.match(text, offset)
                return Record(cells, line_end.end()) if line_end else None
            offset += 1
        return None

    def _parse_literal_quotes(self, line: str, end: int) -> Record:
        """Unquote the correctly quoted cells of one line, and read all other quotes as text."""
        cells, error, offset = [], None, 0
        while offset <= len(line):
            cell = self._literal_cell.match(line, offset)
            assert cell
            cells.append(cell[2] if cell[1] is None else cell[1].replace('""', '"'))
            if cell[2] and self.delimiter != "\t" and _has_undoubled_quote(cell[2].strip()):
                error = 'a quote inside a quoted cell must be doubled ("")'
            offset = cell.end() + 1
        return Record(cells, end, error)


def _unescape_quote(match: re.Match[str]) -> str:
    r"""Unescape `\"` or `""`. Backslashes escape each other only before a quote."""
    return "\\" * (len(match[1]) // 2) + match[2] if match[1] else '"'


def _has_undoubled_quote(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and not _QUOTATIONS.fullmatch(cell)
