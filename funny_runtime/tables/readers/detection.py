"""Opens a table, selecting the reader from the file content and not from the filename."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, cast

from funny_runtime.errors import InputError
from funny_runtime.tables.readers.base import TableReader
from funny_runtime.tables.readers.csv import CsvReader
from funny_runtime.tables.readers.decoding import MAX_RECORD_LENGTH, TextSource, open_bytes
from funny_runtime.tables.readers.json import JSON_START, JsonReader
from funny_runtime.tables.schema import ColumnConfig
from funny_runtime.types import FileName
from funny_runtime.utils.extras import require_extra

if TYPE_CHECKING:
    import zipfile

_SIGNATURE_BYTES = 16
_PARQUET_SIGNATURE = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]|PAR1\Z")
_ZIP_SIGNATURE = b"PK\x03\x04"
_UNSUPPORTED_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook or an encrypted workbook; save it as .xlsx or CSV",
    b"ARROW1\0": "an Arrow or Feather file; save it as Parquet",
    b"SQLite format 3\0": "an SQLite database; export the table as CSV",
    b"%PDF-": "a PDF file; export the table as CSV",
    b"BZh91AY": "compressed with bzip2; decompress it first",
    b"\xfd7zXZ": "compressed with xz; decompress it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; decompress it first",
    b"7z\xbc\xaf": "compressed with 7-Zip; decompress it first",
}
# Two non-space characters are enough to distinguish JSON from CSV.
_SUFFICIENT_PREFIX = re.compile(r"\s*\S\s*\S")


@contextmanager
def open_table(
    source: FileName | zipfile.Path, encoding: str = "utf-8", columns: ColumnConfig | None = None
) -> Iterator[TableReader]:
    """Open a file, a zip member, or standard input for `-`, and parse its header.

    Iterating over the table yields `(line_number, cells, error)` for each row. An `InputError`
    raised inside the block is prefixed with the source name.
    """
    with prefix_errors_with_source(source), ExitStack() as stack:
        yield create_reader(stack, source, encoding, columns or ColumnConfig())


def create_reader(
    stack: ExitStack, source: FileName | zipfile.Path, encoding: str, config: ColumnConfig
) -> TableReader:
    """Open a table that stays open until `stack` closes."""
    file = stack.enter_context(
        open_bytes(source) if isinstance(source, str | os.PathLike) else _open_zip_member(source)
    )
    prefix = file.peek(_SIGNATURE_BYTES)
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if prefix.startswith(signature):
            raise InputError(f"the file is {description}")
    if _PARQUET_SIGNATURE.match(prefix):
        with require_extra():
            from funny_runtime.tables.readers.parquet import ParquetReader
        return ParquetReader(_ensure_seekable(stack, file), config)
    if prefix.startswith(_ZIP_SIGNATURE):
        from funny_runtime.tables.readers.xlsx import XlsxReader

        return XlsxReader(_ensure_seekable(stack, file), config)

    text = TextSource(file, encoding)
    blocks, start = text.iter_blocks(), ""
    for block in blocks:
        start += block
        if _SUFFICIENT_PREFIX.match(start) or len(start) > MAX_RECORD_LENGTH:
            break
    if JSON_START.match(start):
        return JsonReader(text, start, blocks, config)
    return CsvReader(text, chain([start], blocks), config)


def get_source_name(source: object) -> str:
    """Return the name of an input for error messages."""
    return "standard input" if str(source) == "-" else str(source)


@contextmanager
def prefix_errors_with_source(source: object) -> Iterator[None]:
    """Prefix the message of an `InputError` with the name of `source`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{get_source_name(source)}: {error}") from None


@contextmanager
def _open_zip_member(member: zipfile.Path) -> Iterator[io.BufferedReader]:
    import zipfile

    try:
        with member.open("rb") as file:
            yield cast(io.BufferedReader, file)
    except zipfile.BadZipFile as error:
        raise InputError(str(error)) from None


def _ensure_seekable(stack: ExitStack, file: io.BufferedReader) -> io.BufferedReader:
    """Copy a pipe to a temporary file. Parquet and zip files are read from their end."""
    if file.seekable():
        return file
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return cast(io.BufferedReader, copy)
