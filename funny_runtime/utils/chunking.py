"""Splits a source of rows into chunks for the engine, with low latency if the source is live."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from funny_runtime.errors import FunnyError

FIRST_CHUNK_SIZE = 256
_MAX_CHUNK_SIZE = 4096
# Large items end a chunk early, so that memory does not grow with the width of a table.
_MAX_CHUNK_CHARACTERS = 1_000_000
# About one millisecond of parsing or tokenizing.
_ROWS_PER_GIL_RELEASE = 256

# A live source is flushed when a read blocks this long, or when a chunk reaches the maximum age.
IDLE_TIMEOUT_SECONDS = 0.005
_MAX_CHUNK_AGE_SECONDS = 0.1

# Sentinels that the background reader sends when it stops reading.
_CHUNK_FULL, _SOURCE_IDLE, _SOURCE_EXHAUSTED = object(), object(), object()


def iter_chunk_sizes() -> Iterator[int]:
    """Yield growing sizes: small ones start the workers early, and large ones fill the batches."""
    size = FIRST_CHUNK_SIZE
    while True:
        yield size
        size = min(4 * size, _MAX_CHUNK_SIZE)


def iter_chunks[Item](
    items: Iterable[Item], count_characters: Callable[[Item], int] | None = None
) -> Iterator[list[Item]]:
    """Yield `items` in chunks. If the source raises, the items read so far are yielded first.

    Pass `count_characters` if items can be large, to bound each chunk's total size.
    """
    source = iter(items)
    for size in iter_chunk_sizes():
        chunk: list[Item] = []
        try:
            chunk.extend(_read_chunk(source, size, count_characters))
        except Exception:
            if chunk:
                yield chunk
            raise
        if not chunk:
            return
        yield chunk


def iter_chunks_with_timeout[Item](
    items: Iterable[Item], count_characters: Callable[[Item], int] | None = None
) -> Generator[list[Item]]:
    """Like `iter_chunks`, but never delay an item while waiting for the next one.

    When the source is idle, this yields the items read so far and then an empty chunk, which makes
    `Engine.score_chunks` flush. A source that keeps up produces full chunks.

    A daemon thread reads the source, and starts no read after this generator is closed. A read
    that is already blocked cannot be cancelled, and its item is discarded. Read a pipe unbuffered:
    closing a `BufferedReader` would wait for that read.
    """
    reader = _BackgroundReader(iter(items), count_characters)
    try:
        while not reader.is_exhausted:
            chunk, is_idle = reader.get_chunk()
            if chunk:
                yield chunk
            if is_idle:
                yield []
        if reader.error:
            raise reader.error
    finally:
        reader.close()


def iter_slices_releasing_gil[Item](items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Yield consecutive slices of `items`, and release the GIL between them.

    A worker needs the GIL briefly between two batches. During a long pure-Python loop it would
    otherwise wait for the switch interval, 5 ms, which is longer than a small model's batch.
    """
    for start in range(0, len(items), _ROWS_PER_GIL_RELEASE):
        if start and threading.active_count() > 1:
            time.sleep(0)
        yield items[start : start + _ROWS_PER_GIL_RELEASE]


def _read_chunk[Item](
    source: Iterator[Item], size: int, count_characters: Callable[[Item], int] | None
) -> Iterator[Item]:
    items = islice(source, size)
    return items if count_characters is None else _limit_characters(items, count_characters)


def _limit_characters[Item](
    items: Iterator[Item], count_characters: Callable[[Item], int]
) -> Iterator[Item]:
    total = 0
    for item in items:
        total += count_characters(item)
        yield item
        if total >= _MAX_CHUNK_CHARACTERS:
            return


class _BackgroundReader:
    """Reads a source on a daemon thread, one chunk per request.

    A read that blocked ends its chunk, so no further read is pending on an idle source while the
    consumer handles the item.
    """

    def __init__(self, source: Iterator[Any], count_characters: Callable[[Any], int] | None):
        self.is_exhausted = False
        self.error: BaseException | None = None
        self._items: SimpleQueue[Any] = SimpleQueue()
        self._requests: SimpleQueue[None] = SimpleQueue()
        self._is_reading = self._is_closed = False
        self._is_flushed = True
        self._process_id = os.getpid()
        arguments = (source, count_characters)
        threading.Thread(target=self._run, args=arguments, name="funny-reader", daemon=True).start()

    def get_chunk(self) -> tuple[list[Any], bool]:
        """Return the items that have arrived, and whether the source is idle or slow."""
        if os.getpid() != self._process_id:
            raise FunnyError("a live stream cannot continue in a forked child; start a new one")
        if not self._is_reading:
            self._is_reading = True
            self._requests.put(None)
        chunk: list[Any] = []
        try:
            # No results are pending after a flush, so block without a timeout.
            item = self._items.get(timeout=None if self._is_flushed else IDLE_TIMEOUT_SECONDS)
            deadline = time.monotonic() + _MAX_CHUNK_AGE_SECONDS
            while not (item is _CHUNK_FULL or item is _SOURCE_IDLE or item is _SOURCE_EXHAUSTED):
                chunk.append(item)
                is_late = self._items.empty() and time.monotonic() > deadline
                item = self._items.get(not is_late, IDLE_TIMEOUT_SECONDS)
        except Empty:
            self._is_flushed = True
        else:
            self._is_reading, self._is_flushed = False, item is _SOURCE_IDLE
            self.is_exhausted = item is _SOURCE_EXHAUSTED
        return chunk, self._is_flushed

    def close(self) -> None:
        """Make the thread exit before its next read."""
        self._is_closed = True
        self._requests.put(None)

    def _run(self, source: Iterator[Any], count_characters: Callable[[Any], int] | None) -> None:
        try:
            for size in iter_chunk_sizes():
                self._requests.get()
                if self._is_closed:
                    return
                sentinel = self._forward_items(_read_chunk(source, size, count_characters))
                if sentinel is _SOURCE_EXHAUSTED:
                    return
                self._items.put(sentinel)
        except BaseException as error:
            self.error = error
        finally:
            self._items.put(_SOURCE_EXHAUSTED)

    def _forward_items(self, items: Iterator[Any]) -> object:
        """Queue `items` for the consumer, and return the sentinel for the reason it stopped."""
        sentinel, start_time = _SOURCE_EXHAUSTED, time.monotonic()
        for item in items:
            was_blocked = time.monotonic() - start_time > IDLE_TIMEOUT_SECONDS
            self._items.put(item)
            if self._is_closed:
                return _SOURCE_EXHAUSTED
            if was_blocked:
                return _SOURCE_IDLE
            sentinel, start_time = _CHUNK_FULL, time.monotonic()
        return sentinel
