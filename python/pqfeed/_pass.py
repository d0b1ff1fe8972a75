"""One loop over a loader."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._ahead import RunAhead
from ._errors import ForkError
from ._native import core
from ._stream import Stream

if TYPE_CHECKING:
    from ._core import _Arrays


@dataclass(frozen=True)
class Delivery:
    """How the extension's arrays become what the caller gets."""

    prepare: Callable[[_Arrays], Any]
    threads: int = 0
    """How many threads run `prepare` ahead. With 0 the consumer runs it."""
    hand_over: Callable[[Any], Any] | None = None
    """Run by the consumer on what `prepare` gave."""


def checked_transform(transform: Any) -> Callable[[Any], Any] | None:
    if transform is not None and not callable(transform):
        raise TypeError(f"transform must be a function of a batch, not {transform!r}")
    return transform  # type: ignore[no-any-return]


def chained(*functions: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
    """Applies those that are not None, from the first on."""
    given = [function for function in functions if function is not None]

    def apply(value: Any) -> Any:
        for function in given:
            value = function(value)
        return value

    return given[0] if len(given) == 1 else apply


class Pass(core.Iterator):
    """Delivers the batches of a loop. Thread-safe.

    Its `__next__` is native: under `_lock()` it calls `_take()`, and then moves `_loop` along.
    After an exception, the next call therefore tries the same batch again.
    """

    def __init__(self, begin: Callable[[], tuple[Stream, core.Loop]], delivery: Delivery) -> None:
        super().__init__()
        self._begin = begin
        self._delivery = delivery
        self._pid = core.process_id()
        self._mutex = threading.Lock()
        self._ahead: RunAhead | None = None
        self._has_begun = False

    def __iter__(self) -> Pass:
        return self

    def begin(self) -> None:
        """Starts reading ahead, which the first batch otherwise does."""
        self._has_begun = False
        self._stop_running_ahead()
        self._stream, self._loop = self._begin()
        self._has_begun = True
        self._stream.seek(self._loop.cursor)
        if self._delivery.threads:
            self._run_ahead(self._loop.cursor)

    def _lock(self) -> threading.Lock:
        if self._pid != core.process_id():
            raise ForkError(
                "an iterator cannot survive a fork, because its threads stay in the parent; "
                "call iter() again in this process"
            )
        return self._mutex

    def _take(self) -> Any:
        if not self._has_begun or self._loop.is_outdated:
            self.begin()
        delivery, place = self._delivery, self._loop.cursor
        if place.at_end:
            self._stop_running_ahead()
            self._loop.finish()
            raise StopIteration
        if delivery.threads:
            batch = self._run_ahead(place).next()
        else:
            batch = delivery.prepare(self._stream.fetch(place))
        return batch if delivery.hand_over is None else delivery.hand_over(batch)

    def _run_ahead(self, place: core.Cursor) -> RunAhead:
        if self._ahead is None or not self._ahead.is_at(place):
            self._stop_running_ahead()
            stream, threads = self._stream, self._delivery.threads
            depth = max(threads, stream.settings.prefetch)
            self._ahead = RunAhead(place, stream.fetch, self._delivery.prepare, threads, depth)
            stream.stop_on_close(self._ahead)
        return self._ahead

    def _stop_running_ahead(self) -> None:
        if self._ahead is not None:
            self._ahead.stop()
