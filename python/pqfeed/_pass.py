"""One loop over a loader."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ._ahead import RunAhead, run_transform
from ._context import Context, takes_context
from ._errors import ForkError
from ._native import core
from ._settings import Settings
from ._stream import Stream

if TYPE_CHECKING:
    from ._core import _Arrays, _Learnt, _Polled

_END = object()


@dataclass(frozen=True)
class Delivery:
    """How the extension's arrays become what the caller gets."""

    assemble: Callable[[_Arrays], Any]
    transform: Callable[..., Any] | None = None
    finish: Callable[[Any], Any] | None = None
    """Run on what the transform gave."""
    threads: int = 0
    """How many threads run those ahead. With 0 the consumer runs them."""
    hand_over: Callable[[Any], Any] | None = None
    """Run by the consumer on what they gave."""
    results_per_thread: int = 2
    """With one, a thread that finishes out of turn has to wait for the others."""


def checked_transform(transform: Any) -> Callable[..., Any] | None:
    if transform is not None and not callable(transform):
        raise TypeError(f"transform must be a function of a batch, not {transform!r}")
    return transform  # type: ignore[no-any-return]


def _make(
    delivery: Delivery, settings: Settings, place: core.Cursor, polled: _Polled
) -> tuple[Any, _Learnt | None]:
    """The batch, or `_END`, and what reading it has shown."""
    arrays, ids, learnt = polled
    if arrays is None:
        return _END, learnt
    batch = delivery.assemble(arrays)
    if delivery.transform is not None:
        context = () if ids is None else (Context(place, ids, settings.seed, settings.rank),)
        batch = run_transform(delivery.transform, batch, *context)
    return batch if delivery.finish is None else delivery.finish(batch), learnt


class Pass(core.Iterator):
    """Delivers the batches of a loop. Thread-safe.

    Its `__next__` is native: under `_lock()` it calls `_take()`, and then moves `_loop` along.
    After an exception, the next call therefore tries the same batch again.
    """

    def __init__(
        self,
        begin: Callable[[], tuple[Stream, core.Loop]],
        delivery: Delivery,
        report: Callable[[_Learnt], object] | None = None,
    ) -> None:
        super().__init__()
        self._begin = begin
        self._delivery = delivery
        self._wants_ids = takes_context(delivery.transform)
        self._report = report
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
            batch, learnt = _END, None
        elif delivery.threads:
            batch, learnt = self._run_ahead(place).next()
        else:
            polled = self._stream.fetch(self._wants_ids, place)
            batch, learnt = _make(delivery, self._stream.settings, place, polled)
        if learnt is not None:
            self._loop.learn(*learnt)
            if self._report is not None:
                self._report(learnt)
        if batch is _END:
            self._stop_running_ahead()
            self._loop.finish()
            raise StopIteration
        return batch if delivery.hand_over is None else delivery.hand_over(batch)

    def _run_ahead(self, place: core.Cursor) -> RunAhead:
        if self._ahead is None or not self._ahead.is_at(place):
            self._stop_running_ahead()
            stream, threads = self._stream, self._delivery.threads
            depth = max(threads * self._delivery.results_per_thread, stream.settings.prefetch)
            fetch = partial(stream.fetch, self._wants_ids)
            make = partial(_make, self._delivery, stream.settings)
            self._ahead = RunAhead(place, fetch, make, threads, depth)
            stream.stop_on_close(self._ahead)
        return self._ahead

    def _stop_running_ahead(self) -> None:
        if self._ahead is not None:
            self._ahead.stop()
