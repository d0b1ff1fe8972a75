"""Follows a loop whose batches are made before their user gets them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ._frameworks import Consumer
from ._native import core

if TYPE_CHECKING:
    from ._core import _Learnt


class _Facts(NamedTuple):
    fetched: int
    """The batches that the DataLoader has handed on. With workers, it is more at the end."""
    at_last_step: bool | None
    """Accelerate's user has the last of them. None if Accelerate cannot be asked."""
    ended: bool


class Watch:
    """Moves a `core.Loop` by what a DataLoader's workers or Accelerate have really handed over."""

    def __init__(
        self,
        start: core.Cursor,
        progress: core.Progress,
        consumer: Consumer,
        fetched: Callable[[], int],
        findings: Callable[[], list[_Learnt]],
    ) -> None:
        self._batch_steps, self._step_batches = consumer.batch_steps, consumer.step_batches
        self._look_steps = consumer.look_steps
        self._fetched: Callable[[], int] | None = fetched
        self._findings = findings
        prefetcher = consumer.prefetcher
        self._prefetcher = None if prefetcher is None else weakref.ref(prefetcher)
        self._iteration = None if prefetcher is None else prefetcher.iteration
        self._facts = _Facts(0, False, False)
        self._iterator: weakref.ref[Any] | None = None
        self.restart(start, progress)

    def restart(self, start: core.Cursor, progress: core.Progress) -> None:
        """Says where the loop began."""
        self._first_step = start.step
        self._loop = core.Loop(progress, start, self._look_steps)

    def end_with(self, iterator: object) -> None:
        watch = weakref.ref(self)

        def end(_: object) -> None:
            if (alive := watch()) is not None:
                alive.end()

        self._iterator = weakref.ref(iterator, end)

    def end(self) -> None:
        """Takes the last count. It may run on any thread, in the midst of anything."""
        self._count()
        self._fetched = None

    @property
    def has_ended(self) -> bool:
        return self._fetched is None

    def update(self) -> bool:
        """Returns whether the loop may still go on."""
        self._count()
        batches, at_last_step, ended = self._facts
        findings = sorted(self._findings(), key=lambda learnt: learnt[0].step)
        for _, steps in findings:
            self._loop.learn(core.Bookmark(), steps)
        steps = self._loop.cursor.steps
        most = -(-max(steps - self._first_step, 0) // self._batch_steps)
        if self._prefetcher is None or (at_last_step is None and batches >= most):
            ended = self._prefetcher is not None or batches > most
        elif at_last_step or ended:
            # A rank for which another reads never learns the steps of packing or buckets.
            ended, batches = (True, batches) if steps == core.UNKNOWN_STEPS else (ended, most)
        else:
            batches = max(min(batches, most) - 1, 0)
            batches -= batches % self._step_batches
        reached = self._first_step + batches * self._batch_steps
        for learnt in [learnt for learnt in findings if learnt[0].step <= reached][-1:]:
            self._loop.learn(*learnt)
        self._loop.set_delivered(batches * self._batch_steps)
        if ended:
            self._loop.finish()
        return not self.has_ended

    def _count(self) -> None:
        if (fetched := self._fetched) is not None:
            prefetcher = None if self._prefetcher is None else self._prefetcher()
            if prefetcher is None:
                self._facts = _Facts(fetched(), None, False)
            else:
                ended = prefetcher.iteration > self._iteration
                self._facts = _Facts(fetched(), prefetcher.end_of_dataloader, ended)
