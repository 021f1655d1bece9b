"""Keeps daemon threads out of ONNX Runtime while the process exits.

A thread that is still running a graph when the library's static objects are destroyed causes a
segmentation fault.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

SHUTDOWN_TIMEOUT_SECONDS = 5.0
_POLL_INTERVAL_SECONDS = 0.001


class ShutdownBarrier:
    """Tracks the calls that are in progress, so that the exiting thread can wait for them."""

    def __init__(self) -> None:
        self._active_calls: set[object] = set()
        self._exiting_thread_id: int | None = None
        _AfterExitHandlers(self._close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._active_calls.clear)

    def call[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function`, or end the current thread silently if another thread is exiting."""
        token = object()
        try:
            self._active_calls.add(token)
            if self._exiting_thread_id is None or self._exiting_thread_id == threading.get_ident():
                return function(*arguments)
        finally:
            self._active_calls.discard(token)
        raise SystemExit

    def _close(self) -> None:
        self._exiting_thread_id = threading.get_ident()
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        while self._active_calls and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)


class _AfterExitHandlers:
    """Calls `function` after every `atexit` handler, since a handler may wait for a scoring thread.

    Python releases its references to the handlers only after it has run all of them.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._is_exiting = False  # A forked child may clear its handlers without exiting.
        atexit.register(self._mark_exiting)

    def _mark_exiting(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            self._function()


@cache
def get_shutdown_barrier() -> ShutdownBarrier:
    """Return the process's barrier. The first call installs its exit and fork handlers."""
    return ShutdownBarrier()
