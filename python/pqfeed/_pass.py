"""One loop over a loader."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ._ahead import RunAhead
from ._errors import ForkError
from ._state import Loop, Position, Progress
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

    def apply(value: Any) -> Any:
        for function in functions:
            value = value if function is None else function(value)
        return value

    return apply


class Pass(Iterator[Any]):
    """Delivers an epoch from `position` on, and moves it along. Thread-safe.

    After an exception, the next call tries the same batch again.
    """

    # For __del__, should an interrupt cut __init__ short.
    _outer: weakref.ref[Loop] | None = None

    def __init__(
        self, stream: Stream, progress: Progress, position: Position, delivery: Delivery
    ) -> None:
        self.position = position
        self._stream = stream
        self._progress = progress
        self._delivery = delivery
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._delivered = 0
        self._ahead: RunAhead | None = None
        self._outer = progress.open_loop()
        progress.begin(self)
        stream.loader().seek(position.epoch + 1, position.step)
        if delivery.threads:
            self._run_ahead()

    def __next__(self) -> Any:
        if self._pid != os.getpid():
            raise ForkError(
                "an iterator cannot survive a fork, because its threads stay in the parent; "
                "call iter() again in this process"
            )
        stream, position = self._stream, self.position
        with self._lock:
            if position.step >= stream.steps:
                if not position.finished:
                    position.finished, self._ahead = True, None
                    self._report()
                raise StopIteration
            try:
                batch = self._take()
                self._report()
                self._delivered += 1
                position.step += stream.settings.stride
                return batch
            except BaseException:
                if self._ahead is not None:
                    self._ahead.stop()
                raise

    def __del__(self) -> None:
        # A look at one batch from inside another loop leaves the loader's place with that loop.
        outer = self._outer and self._outer()
        if outer and self._delivered <= 1 and self._progress.position is self.position:
            self._progress.follow(outer)

    def _take(self) -> Any:
        delivery, position = self._delivery, self.position
        if delivery.threads:
            batch = self._run_ahead().next()
        else:
            batch = delivery.prepare(self._stream.fetch(position.epoch, position.step))
        return batch if delivery.hand_over is None else delivery.hand_over(batch)

    def _report(self) -> None:
        if self._progress.started and self._progress.position is not self.position:
            self._progress.follow(self)

    def _run_ahead(self) -> RunAhead:
        if self._ahead is None or self._ahead.stopped.is_set():
            stream, threads = self._stream, self._delivery.threads
            self._ahead = RunAhead(
                range(self.position.step, stream.steps, stream.settings.stride),
                partial(stream.fetch, self.position.epoch),
                self._delivery.prepare,
                threads,
                depth=max(threads, stream.settings.prefetch),
            )
            stream.stop_on_close(self._ahead)
        return self._ahead
