"""Writes an Excel workbook one column at a time. Text is never written as a formula or a link."""

import datetime
import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from html import escape
from itertools import count, islice, product
from string import ascii_uppercase
from typing import IO, Any

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import (
    Column,
    Field,
    FormattedNumber,
    JsonNumber,
    WriteRows,
    encode_utf8,
    format_cell,
)

# Excel's limits.
_MAX_ROWS = 1 << 20
_MAX_COLUMNS = 1 << 14
_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_INTEGER = 10**15 - 1
_MIN_YEAR = 1901
_MAX_SHEET_BYTES = 2_000_000_000  # The limit of a zip member without ZIP64.

_EPOCH = datetime.datetime(1899, 12, 30)
_FIRST_CUSTOM_FORMAT_ID = 164
_BOLD_STYLE = 1
_SPECIAL_TEXT = re.compile("_(?=x[0-9A-Fa-f]{4})|[\0-\x08\x0b-\x1f\ufffe\uffff]")
_TEXT_START = '<t xml:space="preserve">'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATION = f"{_SCHEMAS}/officeDocument/2006/relationships"
_RELATIONS = f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{{}}</Relationships>'
_CONTENT_TYPE = 'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml'
_STATIC_MEMBERS = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    '<Default Extension="rels" '
    'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    f'<Override PartName="/xl/workbook.xml" {_CONTENT_TYPE}.sheet.main+xml"/>'
    f'<Override PartName="/xl/worksheets/sheet1.xml" {_CONTENT_TYPE}.worksheet+xml"/>'
    f'<Override PartName="/xl/styles.xml" {_CONTENT_TYPE}.styles+xml"/></Types>',
    "_rels/.rels": _RELATIONS.format(
        f'<Relationship Id="rId1" Type="{_RELATION}/officeDocument" Target="xl/workbook.xml"/>'
    ),
    "xl/_rels/workbook.xml.rels": _RELATIONS.format(
        f'<Relationship Id="rId1" Type="{_RELATION}/worksheet" Target="worksheets/sheet1.xml"/>'
        f'<Relationship Id="rId2" Type="{_RELATION}/styles" Target="styles.xml"/>'
    ),
    "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATION}"><bookViews><workbookView/>'
    '</bookViews><sheets><sheet name="scores" sheetId="1" r:id="rId1"/></sheets></workbook>',
}
_SHEET_START = (
    f'<worksheet {_MAIN}><sheetViews><sheetView workbookViewId="0"><pane ySplit="1" '
    'topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
    '<sheetFormatPr defaultColWidth="20" defaultRowHeight="15"/><sheetData>'
)
_FONT = '<sz val="11"/><name val="Calibri"/>'
_STYLES = (
    f"<styleSheet {_MAIN}>{{number_formats}}"
    f"<fonts><font>{_FONT}</font><font><b/>{_FONT}</font></fonts><fills>"
    '<fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills><borders><border/></borders>'
    '<cellStyleXfs><xf numFmtId="0" fontId="0"/></cellStyleXfs>'
    '<cellXfs><xf numFmtId="0" fontId="0"/><xf numFmtId="0" fontId="1" applyFont="1"/>{styles}'
    '</cellXfs><cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
    "</styleSheet>"
)


@contextmanager
def open_xlsx_writer(file: IO[bytes], fields: Sequence[Field]) -> Iterator[WriteRows]:
    """Write one worksheet with a frozen header row, buffered in a temporary file."""
    _validate_limit(len(fields), _MAX_COLUMNS, "columns")
    with tempfile.TemporaryFile() as temp_file:
        with zipfile.ZipFile(temp_file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, xml in _STATIC_MEMBERS.items():
                archive.writestr(name, xml)
            with archive.open("xl/worksheets/sheet1.xml", "w") as member:
                sheet = _SheetWriter(member, fields)
                yield sheet.write_rows
                member.write(b"</sheetData></worksheet>")
            archive.writestr("xl/styles.xml", sheet.format_styles())
        temp_file.seek(0)
        shutil.copyfileobj(temp_file, file)


class _SheetWriter:
    """Writes rows as XML. The `_format_*` methods return a cell after its `<c r="A1"` prefix."""

    def __init__(self, file: IO[bytes], fields: Sequence[Field]) -> None:
        self._file = file
        self._style_indices: dict[int | str, int] = {}
        self._row_count, self._byte_count = 1, 0
        letters = ("".join(p) for n in (1, 2, 3) for p in product(ascii_uppercase, repeat=n))
        cells = (f'<c r="{c}{{0}}"{{{i}}}' for i, c in enumerate(islice(letters, len(fields)), 1))
        self._format_row = f'<row r="{{0}}">{"".join(cells)}</row>'.format
        header = (f' s="{_BOLD_STYLE}"{_format_text(field.name)}' for field in fields)
        file.write(encode_utf8(_SHEET_START + self._format_row(1, *header)))

    def write_rows(self, columns: Sequence[Column]) -> None:
        cells = [list(map(self._format_value, column.values)) for column in columns]
        xml = encode_utf8("".join(map(self._format_row, count(self._row_count + 1), *cells)))
        self._row_count += len(cells[0])
        self._byte_count += len(xml)
        _validate_limit(self._row_count, _MAX_ROWS, "rows")
        _validate_limit(self._byte_count, _MAX_SHEET_BYTES, "bytes of XML")
        self._file.write(xml)

    def format_styles(self) -> str:
        """Return the style sheet for the number formats written so far."""
        codes = styles = ""
        for custom_id, number_format in enumerate(self._style_indices, _FIRST_CUSTOM_FORMAT_ID):
            format_id = number_format if isinstance(number_format, int) else custom_id
            if isinstance(number_format, str):
                codes += f'<numFmt numFmtId="{format_id}" formatCode="{escape(number_format)}"/>'
            styles += f'<xf numFmtId="{format_id}" fontId="0" applyNumberFormat="1"/>'
        return _STYLES.format(number_formats=codes and f"<numFmts>{codes}</numFmts>", styles=styles)

    def _format_value(self, value: Any) -> str:
        if type(value) is str:
            return _format_text(value)
        if _is_exact_number(value):
            return f"><v>{value}</v></c>"
        if isinstance(value, bool):
            return f' t="b"><v>{value:d}</v></c>'
        if cell := value if isinstance(value, FormattedNumber) else _to_serial_time(value):
            next_index = _BOLD_STYLE + 1 + len(self._style_indices)
            style_index = self._style_indices.setdefault(cell.number_format, next_index)
            return f' s="{style_index}"><v>{cell.number}</v></c>'
        return _format_text(format_cell(value))


def _format_text(text: str) -> str:
    if not text:
        return "/>"
    if len(text) > _MAX_CELL_LENGTH:
        _validate_limit(len(text), _MAX_CELL_LENGTH, "characters per cell")
    text = escape(text, quote=False)
    if "_x" in text or not text.isprintable():
        text = _SPECIAL_TEXT.sub(_escape_special_text, text)
    xml = f"{_TEXT_START}{text}</t>"
    return f' t="inlineStr"><is>{f"<r>{xml}</r>" if "</r>" in text else xml}</is></c>'


def _escape_special_text(match: re.Match[str]) -> str:
    # A literal `_x1024_` is split into two runs, since openpyxl would not decode `_x005F_` here.
    if match[0] == "_":
        return f"_</t></r><r>{_TEXT_START}"
    return "&#13;" if match[0] == "\r" else f"_x{ord(match[0]):04X}_"


def _is_exact_number(value: object) -> bool:
    """Return whether a numeric cell, a double displayed with 15 digits, preserves `value`."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, Decimal | JsonNumber):
        number = float(value)
        return abs(number) <= _MAX_EXACT_INTEGER and Decimal(repr(number)) == Decimal(value)
    return type(value) is int and abs(value) <= _MAX_EXACT_INTEGER


def _to_serial_time(value: Any) -> FormattedNumber | None:
    """Convert a date, time or duration to days. Excel has no time zones and no early dates."""
    if getattr(value, "tzinfo", None) or getattr(value, "year", _MIN_YEAR) < _MIN_YEAR:
        return None
    match value:
        case datetime.datetime():
            elapsed, code = value - _EPOCH, "yyyy-mm-dd hh:mm:ss"
        case datetime.date():
            elapsed, code = value - _EPOCH.date(), "yyyy-mm-dd"
        case datetime.time():
            elapsed, code = datetime.datetime.combine(_EPOCH, value) - _EPOCH, "hh:mm:ss"
        case datetime.timedelta():
            elapsed, code = value, "[h]:mm:ss"
        case _:
            return None
    return FormattedNumber(elapsed / datetime.timedelta(days=1), code, value)


def _validate_limit(actual: int, limit: int, unit: str) -> None:
    if actual > limit:
        raise InputError(
            f"a workbook is limited to {limit:,} {unit}, got {actual:,}; write CSV or Parquet"
        )
