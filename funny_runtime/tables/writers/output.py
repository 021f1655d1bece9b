"""Opens a table for writing, selecting the format from the filename."""

import gzip
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, cast, get_args

from funny_runtime.errors import InputError
from funny_runtime.tables.columns import Column, Field, WriteRows
from funny_runtime.tables.writers import text
from funny_runtime.types import FileName, Format
from funny_runtime.utils.atomic_write import open_atomic, validate_output_path
from funny_runtime.utils.extras import require_extra

_FORMATS: tuple[Format, ...] = get_args(Format)
_BINARY_FORMATS = ("parquet", "xlsx")
# The formats that each suffix allows, the default first.
_FORMATS_BY_SUFFIX: dict[str, tuple[Format, ...]] = {
    ".csv": ("csv", "submission"),
    ".tsv": ("tsv",),
    ".tab": ("tsv",),
    ".jsonl": ("jsonl",),
    ".ndjson": ("jsonl",),
    ".json": ("json", "jsonl"),
    ".parquet": ("parquet",),
    ".pq": ("parquet",),
    ".xlsx": ("xlsx",),
}
# Suffixes that imply another format. Any other suffix, such as `.txt`, allows every format.
_UNSUPPORTED_SUFFIXES = """
    htm html xhtml xml md rst tex rtf pdf doc docx odt ppt pptx png jpg jpeg gif svg
    xls xlsb xlsm xltx ods numbers yaml yml toml ini sql db sqlite sqlite3 duckdb
    arrow feather ipc orc avro h5 hdf5 npy npz pkl pickle rds rdata dta sav mat
    zip tar tgz bz2 xz lzma zst zstd lz4 br 7z rar gzip gz
"""


class TableWriter:
    """The destination and format of a table. The constructor does not access the file.

    Attributes:
        format: The requested format, or else the one that the suffix implies, or else CSV.
    """

    def __init__(
        self, output: FileName, file_format: Format | None = None, verbatim: bool = False
    ) -> None:
        if not isinstance(output, str | os.PathLike):
            raise InputError(f"output must be a file path, got {type(output).__name__}")
        name = os.fspath(output)
        if name == "-" and not hasattr(sys.stdout, "buffer"):
            raise InputError("output '-' needs a binary stdout, which a notebook lacks; use a path")
        if not name or name.endswith(("/", os.sep)):
            raise InputError(f"output must be a file path, got the directory {name!r}")
        if file_format not in (None, *_FORMATS):
            raise InputError(f"format must be one of {', '.join(_FORMATS)}, got {file_format!r}")
        self._path = None if name == "-" else Path(name)
        self._is_compressed = name.lower().endswith(".gz")
        self._verbatim = verbatim
        self.format = _resolve_format(name, file_format)
        if self._is_compressed and self.format in _BINARY_FORMATS:
            raise InputError(f"{name}: {self.format} is already compressed; remove the .gz suffix")

    def validate_destination(self, sources: Sequence[str]) -> None:
        """Reject an output that is not writable, is one of `sources` or is inside one."""
        inputs: list[Path | int] = [Path(source) for source in sources if source != "-"]
        output: Path | int | None = self._path
        # In a notebook, the standard streams have no file descriptor.
        with suppress(OSError):
            inputs += [sys.stdin.fileno()] if "-" in sources else []
        with suppress(OSError):
            output = self._path or sys.stdout.fileno()
        if output is not None:
            validate_output_path(output, inputs)

    @contextmanager
    def open(self, fields: Sequence[Field], keeps_row_order: bool = True) -> Iterator[WriteRows]:
        """Yield a function that writes rows. A file is created only if the block succeeds."""
        with ExitStack() as stack:
            file: IO[bytes]
            if self._path:
                file = stack.enter_context(open_atomic(self._path))
            else:
                sys.stdout.flush()
                file = sys.stdout.buffer
            if file.isatty() and (self._is_compressed or self.format in _BINARY_FORMATS):
                raise InputError(f"{self.format} cannot be shown on a terminal; set `output`")
            stream = file
            if self._is_compressed:
                compressor = gzip.GzipFile("", "wb", 6, file, mtime=0)
                stream = cast(IO[bytes], stack.enter_context(compressor))
            with self._open_format_writer(stream, fields, keeps_row_order) as write_rows:

                def write_and_flush(columns: Sequence[Column]) -> None:
                    write_rows(columns)
                    file.flush()  # The reader of a pipe may be waiting for these rows.

                yield write_and_flush
            file.flush()

    def _open_format_writer(
        self, file: IO[bytes], fields: Sequence[Field], keeps_row_order: bool
    ) -> AbstractContextManager[WriteRows]:
        match self.format:
            case "jsonl":
                return text.open_json_lines_writer(file, fields)
            case "json":
                return text.open_json_writer(file, fields)
            case "parquet":
                with require_extra():
                    from funny_runtime.tables.writers.parquet import open_parquet_writer
                return open_parquet_writer(file, fields, keeps_row_order)
            case "xlsx":
                from funny_runtime.tables.writers.xlsx import open_xlsx_writer

                return open_xlsx_writer(file, fields)
            case _:
                delimiter = "\t" if self.format == "tsv" else ","
                return text.open_csv_writer(file, fields, delimiter, self._verbatim)


def _resolve_format(name: str, requested: Format | None) -> Format:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if suffix[1:] in _UNSUPPORTED_SUFFIXES.split():
        raise InputError(
            f"{name}: {suffix} cannot be written; "
            "expected .csv, .tsv, .jsonl, .json, .parquet or .xlsx"
        )
    allowed = _FORMATS_BY_SUFFIX.get(suffix, _FORMATS)
    if requested and requested not in allowed:
        raise InputError(f"{name}: the suffix implies {allowed[0]}, but format is {requested!r}")
    return requested or allowed[0]
