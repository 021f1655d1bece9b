"""Streams the cells of an .xlsx file (ECMA-376, Transitional or Strict) with their formats."""

import datetime
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import FormattedNumber, UncalculatedFormula
from funny_runtime.tables.readers.decoding import MAX_RECORD_LENGTH

# The shared strings and the worksheet XML are held in memory.
_MAX_UNCOMPRESSED_MB = 64
_MAX_ROW_CELLS = 1 << 14
# A cell far to the right takes a few bytes, but implies every empty cell before it.
_MAX_SHEET_CELLS = 50_000_000
_FEED_BYTES = 1 << 14
_EPOCH = datetime.datetime(1899, 12, 30)
_DAYS_FROM_1900_TO_1904 = 1462
_BUILT_IN_TIME_FORMATS = {
    **dict.fromkeys([*range(14, 18), *range(27, 32), 36, *range(50, 59)], "ymd"),
    **dict.fromkeys([*range(18, 22), *range(32, 36), 45, 47], "hms"),
    22: "ymd hms",
    46: "[h]ms",
}
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general')
_ZERO_PADDED_FORMAT = re.compile(r"0[0-]+")
_ESCAPED_CHARACTER = re.compile(r"_x([0-9A-Fa-f]{4})_")
_MERGED_RANGE = re.compile(rb"mergeCell\s+ref=.([A-Z]+)(\d+):[A-Z]+(\d+)")
_DIMENSION = re.compile(rb"dimension\s+ref=.(?:\w+:)?([A-Z]+)(\d+)")


class Workbook:
    """An open .xlsx file.

    Attributes:
        sheets: The zip member of each sheet and whether the sheet is visible, by sheet name.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._archive = zipfile.ZipFile(file)
        megabytes = sum(member.file_size for member in self._archive.infolist()) / 1e6
        if megabytes > _MAX_UNCOMPRESSED_MB:
            raise InputError(
                f"the workbook decompresses to {megabytes:,.0f} MB and the limit is "
                f"{_MAX_UNCOMPRESSED_MB} MB; save it as CSV, which has no limit"
            )
        if "xl/workbook.xml" not in self._archive.namelist():
            raise InputError("the zip file is not an .xlsx workbook; extract it, or save it as one")
        members = {}  # By relationship id and by relationship type.
        for link in fromstring(self._read_member("xl/_rels/workbook.xml.rels")):
            member = posixpath.normpath(posixpath.join("/xl", link.attrib["Target"]))[1:]
            members[link.attrib["Id"]] = members[posixpath.basename(link.attrib["Type"])] = member
        root = fromstring(self._read_member("xl/workbook.xml"))
        self._namespace = root.tag.removesuffix("workbook")
        self._is_1904 = any(child.get("date1904") in ("1", "true") for child in root)
        self.sheets: dict[str, tuple[str, bool]] = {}
        for sheet in root.iterfind("{*}sheets/*"):
            # A macro module that was converted from .xls has an empty relationship id.
            if link_id := next((v for key, v in sheet.items() if key.endswith("}id")), None):
                is_visible = sheet.get("state", "visible") == "visible"
                self.sheets[sheet.attrib["name"]] = members[link_id], is_visible
        self._strings: list[str] = []
        if "sharedStrings" in members:
            items = _iter_children(self._read_member(members["sharedStrings"]), ".")
            self._strings = list(map(self._read_text, items))
        # By style index, for the styles that have a number format.
        self._number_formats: dict[str | None, int | str] = {}
        if "styles" in members:
            styles = fromstring(self._read_member(members["styles"]))
            codes = {
                e.get("numFmtId"): e.get("formatCode") for e in styles.iterfind("{*}numFmts/*")
            }
            for index, style in enumerate(styles.iterfind("{*}cellXfs/*")):
                if format_id := int(style.get("numFmtId", 0)):
                    self._number_formats[str(index)] = codes.get(str(format_id)) or format_id

    def get_dimension(self, member: str) -> tuple[int, int]:
        """Return the row and column counts that a sheet declares, which may be wrong or 0."""
        with self._archive.open(member) as file:
            match = _DIMENSION.search(file.read(_FEED_BYTES))
        return (int(match[2]), _parse_column_index(match[1].decode()) + 1) if match else (0, 0)

    def iter_rows(self, member: str) -> Iterator[tuple[int, list[Any], int]]:
        """Yield the number, the values and the text length of each non-blank row of a sheet."""
        xml = self._read_member(member)
        merged_ranges: dict[int, list[tuple[int, int]]] = {}
        for letters, first_row, last_row in _MERGED_RANGE.findall(xml):
            merged_range = _parse_column_index(letters.decode()), int(last_row)
            merged_ranges.setdefault(int(first_row), []).append(merged_range)
        merged_cells: list[tuple[int, int, Any]] = []  # Column index, last row number, value.
        row_number = cell_count = 0
        for row in _iter_children(xml, "{*}sheetData"):
            row_number = int(row.get("r") or row_number + 1)
            values = self._read_row(row)
            if merged_cells := [cell for cell in merged_cells if cell[1] >= row_number]:
                for index, _, value in merged_cells if values else ():
                    _set_cell(values, index, value)
            for index, last_row in merged_ranges.get(row_number, ()):
                if index < len(values) and values[index] is not None:
                    merged_cells.append((index, last_row, values[index]))
            cell_count += len(values) + len(merged_cells)
            text_length = sum([len(value) for value in values if type(value) is str])
            if text_length > MAX_RECORD_LENGTH or cell_count > _MAX_SHEET_CELLS:
                raise InputError(
                    f"row {row_number} exceeds the limit of 1 MB of text per row or "
                    f"{_MAX_SHEET_CELLS:,} cells per sheet"
                )
            if values:
                yield row_number, values, text_length

    def _read_row(self, row: Element) -> list[Any]:
        """Return the values of a row, up to its last non-empty cell, or [] if it is blank."""
        values: list[Any] = []
        value_tag, index = self._namespace + "v", -1
        for cell in row:
            reference, cell_type, text = cell.get("r"), cell.get("t"), cell.findtext(value_tag)
            index = _parse_column_index(reference.rstrip("0123456789")) if reference else index + 1
            value: Any
            if cell_type == "inlineStr":
                value = "".join(map(self._read_text, cell.findall(self._namespace + "is")))
            elif not text:
                formula = cell_type != "str" and cell.findtext(self._namespace + "f")
                value = UncalculatedFormula(f"={formula}") if formula else ""
            elif cell_type == "s":
                value = self._strings[int(text)]
            elif cell_type in (None, "n", "d"):
                value = self._parse_number(text, cell_type, self._number_formats.get(cell.get("s")))
            else:
                value = text in ("1", "true") if cell_type == "b" else _unescape_text(text)
            if value != "":
                _set_cell(values, index, value)
        for value in values:
            if value is not None and not (type(value) is str and value.isspace()):
                return values
        return []

    def _parse_number(
        self, text: str, cell_type: str | None, number_format: int | str | None
    ) -> Any:
        if cell_type == "d":  # Strict workbooks store dates and times in ISO 8601.
            with suppress(ValueError):
                iso_text = f"{_EPOCH.date()}T{text.lstrip('T')}" if ":" in text[:4] else text
                elapsed = datetime.datetime.fromisoformat(iso_text).replace(tzinfo=None) - _EPOCH
                return _apply_format(elapsed / datetime.timedelta(1), number_format or 22, False)
            return text
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
        return _apply_format(number, number_format, self._is_1904) if number_format else number

    def _read_text(self, item: Element) -> str:
        """Return the plain or rich text of a string item, without its phonetic guides."""
        text_tag = self._namespace + "t"
        if len(item) == 1 and item[0].tag == text_tag:
            return _unescape_text(item[0].text or "")
        runs = [item, *item.findall(self._namespace + "r")]
        return "".join([_unescape_text(run.findtext(text_tag, "")) for run in runs])

    def _read_member(self, name: str) -> bytes:
        xml = self._archive.read(name)
        if b"<!DOCTYPE" in xml.replace(b"\0", b""):  # Entities could expand past the size limit.
            raise ValueError(f"{name} has a document type declaration")
        return xml


def _iter_children(xml: bytes, parent_path: str) -> Iterator[Element]:
    """Parse `xml` incrementally, yielding and then discarding each child of one element."""
    builder = TreeBuilder()
    document = builder.start("document", {})  # Exposes the partial tree without parser events.
    parser = XMLParser(target=builder)
    for offset in range(0, len(xml), _FEED_BYTES):
        parser.feed(xml[offset : offset + _FEED_BYTES])
        if is_final := offset + _FEED_BYTES >= len(xml):
            parser.close()
        if (parent := document.find(f"*/{parent_path}")) is not None and len(parent):
            if len(parent[-1]) > _MAX_ROW_CELLS:
                raise ValueError(f"a row exceeds the limit of {_MAX_ROW_CELLS:,} cells")
            complete_count = len(parent) - (not is_final)
            yield from parent[:complete_count]
            del parent[:complete_count]


def _set_cell(values: list[Any], index: int, value: Any) -> None:
    if index == len(values):
        values.append(value)
    else:
        values += [None] * (index + 1 - len(values))
        values[index] = value


def _apply_format(number: float, number_format: int | str, is_1904: bool) -> FormattedNumber:
    """Interpret `number` as the date, time, duration or zero-padded code that it displays as."""
    code = _simplify_format(number_format)
    value: object = number
    with suppress(OverflowError, ValueError):
        if "[" in code:
            value = datetime.timedelta(milliseconds=round(number * 86_400_000))
        elif _ZERO_PADDED_FORMAT.fullmatch(code) and isinstance(number, int) and number >= 0:
            digits = str(number).zfill(code.count("0"))
            # Hyphens are kept only if the format has no other literals, unlike `(000) 000-0000`.
            is_plain = str(number_format).replace("\\", "") == code
            if len(digits) == code.count("0"):
                value = code.replace("0", "{}").format(*digits) if is_plain else digits
        elif not set(code).isdisjoint("ymdhs"):
            has_date = "y" in code or "d" in code or set(code).isdisjoint("hs")
            number += _DAYS_FROM_1900_TO_1904 * (is_1904 and has_date)
            days = number + (has_date and 0 < number < 60)  # Excel counts a 29 February 1900.
            moment = _EPOCH + datetime.timedelta(milliseconds=round(days * 86_400_000))
            value = moment.time() if not has_date and 0 <= number < 1 else moment
            if "h" not in code and has_date and not number % 1:
                value = moment.date()
    return FormattedNumber(number, number_format, value)


@lru_cache(maxsize=256)
def _simplify_format(number_format: int | str) -> str:
    """Return the placeholders of the first section of a number format, in lower case."""
    if isinstance(number_format, int):
        return _BUILT_IN_TIME_FORMATS.get(number_format, "")
    return _FORMAT_LITERAL.sub("", number_format.lower().replace("\\-", "-")).partition(";")[0]


@lru_cache(maxsize=_MAX_ROW_CELLS)
def _parse_column_index(letters: str) -> int:
    index = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(letters[:-5:-1])) - 1
    if not 0 <= index < _MAX_ROW_CELLS:
        raise ValueError(f"invalid column reference {letters!r:.20}")
    return index


def _unescape_text(text: str) -> str:
    """Decode the `_x000D_` escapes of one text element, joining escaped surrogate pairs."""
    if "_x" not in text:
        return text
    text = _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
