"""Distributes tasks between the calling thread and workers that exist only during one call."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import Any


class Task:
    """An idempotent function call, with its result or its exception."""

    __slots__ = ("error", "function", "is_done", "result")

    def __init__(self, function: Callable[[], Any]) -> None:
        self.function = function
        self.is_done = False
        self.result: Any = None
        self.error: BaseException | None = None

    def run(self) -> None:
        """Call the function on the current thread."""
        self.result = self.function()
        self.is_done = True


class WorkerPool:
    """The calling thread and up to `thread_count - 1` workers, which share one task queue.

    A worker exits when the queue is empty, so no thread waits or spins while there is no work.
    """

    def __init__(self, thread_count: int) -> None:
        self._max_workers = thread_count - 1
        self._submitted: list[Task] = []
        self._workers: list[threading.Thread]
        self._reset_state()

    def submit(self, tasks: list[Task], start_workers: bool = True) -> None:
        """Queue `tasks`. With `start_workers=False`, only threads that are running take them."""
        self._reset_after_fork()
        self._submitted = [task for task in self._submitted if not task.is_done] + tasks
        self._queue.extend(tasks)
        self._workers = [worker for worker in self._workers if worker.is_alive()]
        worker_count = min(self._max_workers, len(self._queue) - 1)  # The caller takes one task.
        with suppress(RuntimeError):  # If no thread can start, as at exit, the caller runs all.
            while start_workers and len(self._workers) < worker_count:
                worker = threading.Thread(target=self._run_worker, name="funny", daemon=True)
                worker.start()
                self._workers.append(worker)

    def wait_for(self, tasks: list[Task]) -> None:
        """Run queued tasks until `tasks` are done, and raise the exception of any that failed."""
        self._reset_after_fork()
        for task in tasks:
            while not task.is_done:
                if next_task := self._pop_task():
                    next_task.run()
                else:
                    self._completions.get()
            if task.error:
                raise task.error
        while not self._completions.empty():
            self._completions.get()

    def close(self) -> None:
        """Cancel the tasks that have not started, and wait for those that have."""
        self._reset_after_fork()
        self._queue.clear()
        if sys.is_finalizing():  # Daemon threads no longer run, so joining would block forever.
            return
        for worker in self._workers:
            # A worker can get here by garbage-collecting an abandoned stream.
            if worker is not threading.current_thread():
                worker.join()

    def _run_worker(self) -> None:
        while task := self._pop_task():
            try:
                task.run()
            except BaseException as error:
                task.error, task.is_done = error, True
            self._completions.put(None)

    def _pop_task(self) -> Task | None:
        try:
            return self._queue.popleft()
        except IndexError:
            return None

    def _reset_state(self) -> None:
        self._process_id = os.getpid()
        self._queue: deque[Task] = deque()
        self._workers = []
        self._completions: SimpleQueue[None] = SimpleQueue()

    def _reset_after_fork(self) -> None:
        """In a forked child, which has no workers, requeue every unfinished task."""
        if os.getpid() != self._process_id:
            self._reset_state()
            self._queue.extend(task for task in self._submitted if not task.is_done)


def run_tasks(tasks: list[Task], thread_count: int) -> None:
    """Run `tasks` on up to `thread_count` threads, including the calling thread."""
    if thread_count == 1 or len(tasks) == 1:
        for task in tasks:
            task.run()
        return
    with closing(WorkerPool(thread_count)) as pool:
        pool.submit(tasks)
        pool.wait_for(tasks)
