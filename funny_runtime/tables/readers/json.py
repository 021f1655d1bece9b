"""Reads JSON Lines and JSON arrays of objects in bounded memory."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import Column, Field, JsonNumber, format_cell
from funny_runtime.tables.readers.base import MAX_COLUMNS, Chunk, TableReader
from funny_runtime.tables.readers.decoding import MAX_RECORD_LENGTH, TextSource, split_lines
from funny_runtime.tables.schema import ColumnConfig

# A comment line or a Markdown code fence.
_COMMENT = r"(?://|#|```)[^\r\n]*+"
_PREAMBLE = rf"\s*(?:{_COMMENT}[\r\n]\s*)*"
JSON_START = re.compile(_PREAMBLE + r'(?:\{\s*["}]|\[\s*(?:\{|\]\s*\Z))')
_JSON_LINES_START = re.compile(_PREAMBLE + r'\{[ \t]*["}]')
_BLANK_LINE = re.compile(rf"\s*(?:{_COMMENT}\s*)?")
_OBJECT_SEPARATOR = re.compile(_PREAMBLE + r"([\s,\[\]]*)")
_DECODER = json.JSONDecoder(parse_float=JsonNumber, parse_int=JsonNumber, parse_constant=JsonNumber)
_MAX_DEPTH = 100
# In a file with more keys than this, the keys in under 1% of the rows share one column.
_MAX_DENSE_KEYS = 100
_SPARSE_COLUMN = "other_keys"

# Line numbers and rows. A line that is not a JSON object is kept as a string.
type _Block = tuple[Sequence[int], Sequence[dict[str, Any] | str]]


class JsonReader(TableReader):
    """A table with one object per row. The keys are the header.

    A file is read twice, first for its keys. On a pipe, the first rows to arrive define the keys.
    """

    def __init__(
        self, source: TextSource, start: str, blocks: Iterable[str], config: ColumnConfig
    ) -> None:
        self._source = source
        parse = _parse_json_lines if _JSON_LINES_START.match(start) else _parse_json_array
        self._blocks = parse(chain([start], blocks))
        if source.is_live:
            first_block = next((block for block in self._blocks if block[1]), ([], []))
            keys, self._is_sparse = _collect_keys([first_block])
            self._blocks = chain([first_block], self._blocks)
        else:
            keys, self._is_sparse = _collect_keys(self._blocks)
            self._blocks = parse(source.iter_blocks())
        if not keys:
            raise InputError("the file has no JSON object with keys; expected one object per row")
        super().__init__(keys + [_SPARSE_COLUMN] * self._is_sparse, config)
        self._keys, self._key_set = keys, set(keys)
        if self._is_sparse:
            self.fields[-1] = Field(_SPARSE_COLUMN, dict)

    def estimate_line_count(self) -> float | None:
        return self._source.estimated_line_count

    def iter_chunks(self) -> Iterator[Chunk]:
        for line_numbers, rows in self._blocks:
            if not rows:
                yield Chunk()
            start = 0
            while start < len(rows):
                end = start + self._get_next_chunk_size()
                yield self._create_chunk(line_numbers[start:end], list(rows[start:end]))
                start = end

    def _create_chunk(self, line_numbers: Sequence[int], rows: list[Any]) -> Chunk:
        errors: dict[int, str] = {}
        headline_key = self.header[self.edit_columns[0].indices[0]]
        if str in map(type, rows) or not all(map(self._key_set.issuperset, rows)):
            # An invalid row is stored in its headline cell, so that no data is lost.
            for index, row in enumerate(rows):
                if isinstance(row, str):
                    errors[index] = "the line is not one JSON object"
                    rows[index] = {headline_key: row}
                elif not self._is_sparse and (new_keys := row.keys() - self._key_set):
                    errors[index] = (
                        f"the key {min(new_keys)[:40]!r} is not in the first rows; "
                        "on a pipe, the first row must have every key"
                    )
                    rows[index] = row | {headline_key: format_cell(row)}
        columns = [Column(list(map(dict.get, rows, repeat(k), repeat(...)))) for k in self._keys]
        if self._is_sparse:
            others = ({k: v for k, v in row.items() if k not in self._key_set} for row in rows)
            columns.append(Column([items or ... for items in others]))
        return self._reject_nested_edits(Chunk(line_numbers, columns, errors))


def _collect_keys(blocks: Iterable[_Block]) -> tuple[list[str], bool]:
    """Return the keys that get their own column, and whether the rows have other keys."""
    counts: Counter[str] = Counter()
    row_count = 0
    for _, rows in blocks:
        counts.update(chain.from_iterable(row for row in rows if type(row) is dict))
        row_count += len(rows)
        if len(counts) > MAX_COLUMNS:
            break
    min_count = row_count / 100 if len(counts) > _MAX_DENSE_KEYS else 0
    keys = [key for key, count in counts.items() if count >= min_count]
    return keys, len(keys) < len(counts)


def _parse_json_lines(blocks: Iterable[str]) -> Iterator[_Block]:
    end = 1
    for lines in split_lines(blocks):
        start, end = end, end + len(lines)
        numbers: Sequence[int] = range(start, end)
        # Decoding all lines in one call takes half the time of one call per line.
        rows = _try_decode(f"[{','.join(lines)}]")
        if not rows or len(rows) != len(lines) or set(map(type, rows)) != {dict}:
            numbers = [n for n in numbers if not _BLANK_LINE.fullmatch(lines[n - start])]
            rows = [_decode_line(lines[number - start]) for number in numbers]
        for number, row in zip(numbers, rows, strict=True):
            if len(line := lines[number - start]) > 2 * _MAX_DEPTH:
                _validate_depth(row, line, number)
        yield numbers, rows


def _decode_line(line: str) -> dict[str, Any] | str:
    row = _try_decode(line.removeprefix("\ufeff").rstrip().removesuffix(","))
    return row if isinstance(row, dict) else line.rstrip("\r\n")


def _try_decode(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None


def _parse_json_array(blocks: Iterable[str]) -> Iterator[_Block]:
    """Parse objects that may span lines or share a line."""
    text, line_number, array_depth = "", 1, 0
    for block in blocks:
        text += block
        line_numbers, rows, start = [], [], 0
        while separator := _OBJECT_SEPARATOR.match(text, start):
            line_number += separator[0].count("\n")
            array_depth += separator[1].count("[") - separator[1].count("]")
            start = separator.end()
            try:
                row, end = _DECODER.raw_decode(text, start)
            except (ValueError, RecursionError):  # The object may continue in the next block.
                break
            if not isinstance(row, dict):
                raise InputError(f"line {line_number}: an array item is not a JSON object")
            _validate_depth(row, text[start:end], line_number)
            line_numbers.append(line_number)
            rows.append(row)
            line_number += text.count("\n", start, end)
            start = end
        yield line_numbers, rows
        text = text[start:]
        if len(text) > MAX_RECORD_LENGTH:
            raise InputError(f"line {line_number}: no JSON object ends within the limit of 1 MB")
    if array_depth or not _BLANK_LINE.fullmatch(text):
        raise InputError(f"line {line_number}: the JSON is malformed or truncated")


def _validate_depth(row: object, text: str, line_number: int) -> None:
    """Reject nesting that can be parsed but would overflow the stack during serialization."""
    if text.count("[") + text.count("{") <= _MAX_DEPTH:
        return
    level: list[Any] = [row]
    for _ in range(_MAX_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for item in chain.from_iterable(children) if isinstance(item, dict | list)]
    if level:
        raise InputError(f"line {line_number}: the JSON nesting exceeds the limit of {_MAX_DEPTH}")
