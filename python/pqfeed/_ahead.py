"""Runs a function of each batch ahead of the consumer."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import Any

from ._native import core


class _Task:
    def __init__(self, place: core.Cursor) -> None:
        self.place = place
        self.result: Any = None
        self.error: BaseException | None = None
        # Unlike an Event, a bare lock is left in order by an interrupt at any moment.
        self.unfinished = threading.Lock()
        self.unfinished.acquire()


class _Pool:
    """Threads that fetch their tasks' batches in order, and transform them side by side."""

    def __init__(
        self,
        fetch: Callable[[core.Cursor, core.Cancellation], Any],
        transform: Callable[[core.Cursor, Any], Any],
    ) -> None:
        self.cancellation = core.Cancellation()
        self.tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._pid = os.getpid()
        self._fetch = fetch
        self._transform = transform
        self._turn = threading.Lock()
        self._threads: list[threading.Thread] = []
        _pools.add(self)

    def add_thread(self) -> None:
        # Python waits for other threads before anything can tell them to stop.
        thread = threading.Thread(target=self._work, name="pqfeed-transform", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            # An interrupt can make `start` release a lock that it does not hold.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            raise
        self._threads.append(thread)

    def stop(self) -> None:
        """Drops what has not begun, ends waits for storage, and does not wait for transforms."""
        if self._pid == os.getpid():
            self.cancellation.cancel()
            self.tasks.put(None)

    def join(self) -> None:
        for thread in self._threads if self._pid == os.getpid() else ():
            thread.join()

    def _work(self) -> None:
        self.cancellation.enter()
        while self._run_next():
            pass
        self.tasks.put(None)

    def _run_next(self) -> bool:
        task = None
        try:
            with self._turn:
                if (task := self.tasks.get()) is None:
                    return False
                batch = self._fetch(task.place, self.cancellation)
            if self.cancellation.cancelled:
                raise CancelledError
            task.result = self._transform(task.place, batch)
        except BaseException as error:
            assert task is not None
            task.error = error
        task.unfinished.release()
        return True


_pools: weakref.WeakSet[_Pool] = weakref.WeakSet()


@atexit.register
def _stop_pools() -> None:
    """A thread that is inside NumPy or PyTorch when the interpreter ends aborts the process."""
    pools = list(_pools)
    for pool in pools:
        pool.stop()
    for pool in pools:
        pool.join()


class RunAhead:
    """Gives `transform(place, fetch(place))` for each place from `start` on, `depth` at a time.

    One thread consumes.
    """

    def __init__(
        self,
        start: core.Cursor,
        fetch: Callable[[core.Cursor, core.Cancellation], Any],
        transform: Callable[[core.Cursor, Any], Any],
        threads: int,
        depth: int,
    ) -> None:
        self._pool = _Pool(fetch, transform)
        weakref.finalize(self, self._pool.stop)
        self._unsubmitted = start
        self._tasks: deque[_Task] = deque()
        self._next_step: int | None = start.step
        for _ in range(depth):
            self._submit()
        for _ in range(min(threads, len(self._tasks))):
            self._pool.add_thread()

    def is_at(self, place: core.Cursor) -> bool:
        """False also once it is stopped, or after any exception in `next`."""
        return self._next_step == place.step and not self._pool.cancellation.cancelled

    def next(self) -> Any:
        self._next_step = None
        task = self._tasks.popleft()
        task.unfinished.acquire()
        if task.error is not None:
            self.stop()
            raise task.error
        self._submit()
        self._next_step = task.place.next().step
        return task.result

    def stop(self) -> None:
        self._pool.stop()

    def _submit(self) -> None:
        if not self._unsubmitted.at_end:
            self._tasks.append(task := _Task(self._unsubmitted))
            self._pool.tasks.put(task)
            self._unsubmitted = self._unsubmitted.next()


def run_transform(transform: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return transform(*arguments)
    except StopIteration as error:  # which would end the caller's loop in silence
        raise RuntimeError("the transform raised StopIteration") from error
