"""Decodes a file or a pipe into blocks of text, without blocking on data that has not arrived."""

import codecs
import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

from funny_runtime.errors import InputError
from funny_runtime.utils.chunking import iter_chunks, iter_chunks_with_timeout

MAX_RECORD_LENGTH = 1_000_000

_GZIP_SIGNATURE = b"\x1f\x8b"
_READ_BYTES = 1 << 16


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    """Open a file in binary mode, or standard input for `-`."""
    if str(path) != "-":
        with Path(path).open("rb") as file:
            yield file
    elif sys.stdin is None:
        raise InputError("it is closed")
    else:
        yield cast(io.BufferedReader, sys.stdin.buffer)


def read_lines(file: io.BufferedReader, encoding: str = "utf-8") -> Iterator[str]:
    """Yield lines with their terminators, decompressing gzip and dropping a byte order mark."""
    return chain.from_iterable(split_lines(TextSource(file, encoding).iter_blocks()))


class TextSource:
    """The text of an optionally gzipped file, without its byte order mark.

    Attributes:
        is_live: Whether it is a pipe or a terminal, which may pause and cannot be read twice.
        estimated_line_count: Extrapolated from the text read, or None if the size is unknown.
    """

    def __init__(self, file: io.BufferedReader, encoding: str) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)  # Also rejects non-text codecs such as hex.
        except LookupError:
            raise InputError(f"`encoding` must be a text encoding, got {encoding!r}") from None
        self._file, self._encoding = file, encoding
        self._size_bytes = 0
        self.is_live = False
        self.estimated_line_count: float | None = None
        if hasattr(file, "raw") and isinstance(file.raw, io.FileIO):
            status = os.fstat(file.fileno())
            self.is_live = not stat.S_ISREG(status.st_mode)
            self._size_bytes = 0 if self.is_live else status.st_size
        self._start_offset = None if self.is_live else file.tell()

    def iter_blocks(self) -> Iterator[str]:
        """Yield about a megabyte at a time from the start, and "" when a live source pauses."""
        decoder = codecs.getincrementaldecoder(self._encoding)()
        last_character, line_number = "", 1
        try:
            for buffers in self._iter_buffers():
                text = decoder.decode(b"".join(buffers))
                is_split_crlf = last_character + text[:1] == "\r\n"
                line_number += count_line_breaks(text) - is_split_crlf
                block = text if last_character else text.removeprefix("\ufeff")
                last_character = text[-1:] or last_character
                if self._size_bytes:
                    fraction_read = max(self._file.tell(), 1) / self._size_bytes
                    self.estimated_line_count = line_number / fraction_read
                if block or not buffers:
                    yield block
            if remainder := decoder.decode(b"", final=True):
                yield remainder
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                valid_prefix = error.object[: error.start].decode(self._encoding, "replace")
                line_number += count_line_breaks(valid_prefix)
            raise InputError(
                f"line {line_number} is not valid {self._encoding}; "
                "set `encoding` to the file's encoding, such as cp1252 or utf-16"
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the gzip file is corrupt: {error}") from None

    def _iter_buffers(self) -> Iterator[list[bytes]]:
        file = self._file
        if self._start_offset is not None:
            file.seek(self._start_offset)
        is_compressed = file.peek(len(_GZIP_SIGNATURE)).startswith(_GZIP_SIGNATURE)
        if is_compressed or not self.is_live:
            read = gzip.GzipFile(fileobj=file).read if is_compressed else file.read
            return iter_chunks(iter(partial(read, _READ_BYTES), b""), len)
        # The thread that blocks on a live source must not hold the BufferedReader's lock.
        buffered = file.read1()
        unbuffered = iter(lambda: os.read(file.fileno(), _READ_BYTES), b"")
        return iter_chunks_with_timeout(chain([buffered], unbuffered) if buffered else [], len)


def count_line_breaks(text: str) -> int:
    """Count LF, CRLF and CR line terminators."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def split_lines(blocks: Iterable[str]) -> Iterator[list[str]]:
    """Yield the complete lines of each block with their terminators, and [] for each pause."""
    partial_line, line_count = "", 0
    for block in blocks:
        if not block:
            yield []
            continue
        lines = io.StringIO(partial_line + block, newline="").readlines()
        if len(longest := max(lines, key=len)) > MAX_RECORD_LENGTH:
            line_number = line_count + lines.index(longest) + 1
            raise InputError(f"line {line_number} is longer than the limit of 1 MB")
        # A final CR may be the first half of a CRLF.
        partial_line = "" if lines[-1].endswith("\n") else lines.pop()
        line_count += len(lines)
        if lines:
            yield lines
    if partial_line:
        yield [partial_line]
