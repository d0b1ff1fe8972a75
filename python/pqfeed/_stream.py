"""One process's order of batches, and the extension's loader that reads it."""

from __future__ import annotations

import threading
import weakref
from concurrent.futures import CancelledError
from dataclasses import asdict
from typing import TYPE_CHECKING

from ._ahead import RunAhead
from ._dataset import Dataset
from ._errors import warn
from ._native import core
from ._settings import Settings

if TYPE_CHECKING:
    from ._core import _Arrays


class Stream:
    """For the process that made it. It has threads and buffers only while it is being read."""

    def __init__(self, dataset: Dataset, settings: Settings, single_samples: bool) -> None:
        self.settings = settings
        self._dataset = dataset
        self._single_samples = single_samples
        self._reader: core.Reader | None = None
        self._budget_divisor = 1
        self._loader: core.Loader | None = None
        self._has_warned = False
        self._lock = threading.Lock()
        self._running: weakref.WeakSet[RunAhead] = weakref.WeakSet()
        self.start = self.cursor(None)
        """The start of the first epoch."""

    @property
    def rows(self) -> int:
        """How many an epoch has, if this is the only rank."""
        return min(len(self._dataset), self.start.steps * self.settings.batch_size)

    def cursor(self, saved: core.LoaderState | None) -> core.Cursor:
        """Where a saved state goes on. Raises if it does not fit."""
        cursor = core.Cursor(self._own_reader(), self._options(), saved)
        return cursor.without_empty_steps() if self._single_samples else cursor

    def hash_of_pages(self) -> int:
        return self._dataset._files.hash_of_pages(self._reader)

    def open(self) -> core.Loader:
        loader = self._loader
        if loader is None:
            loader = self._loader = core.Loader(self._own_reader(), self._options())
            if not self._has_warned:
                self._has_warned = True
                for message in loader.warnings():
                    warn(message)
        return loader

    def seek(self, place: core.Cursor) -> None:
        """Starts reading ahead for a new loop."""
        if self._budget_divisor < self._dataset._files.budget_divisor():
            self.close()
        self.open().seek(place)

    def fetch(self, place: core.Cursor, cancellation: core.Cancellation | None = None) -> _Arrays:
        # Held throughout, since two iterators would otherwise cancel each other's reads for ever.
        with self._lock:
            while cancellation is None or not cancellation.cancelled:
                arrays = self.open().poll(place)
                if arrays is not None:
                    return arrays
        raise CancelledError

    def stop_on_close(self, ahead: RunAhead) -> None:
        self._running.add(ahead)

    def close(self) -> None:
        for ahead in list(self._running):
            ahead.stop()
        self._loader = self._reader = None

    def _own_reader(self) -> core.Reader:
        """It is kept, so that a loader outlasts the closing of its dataset."""
        reader = self._reader
        if reader is None:
            reader = self._reader = self._dataset._reader()
            self._budget_divisor = self._dataset._files.budget_divisor()
        return reader

    def _options(self) -> core.LoaderOptions:
        arguments = asdict(self.settings)
        arguments["shuffle"] = core.Shuffle[self.settings.shuffle]
        arguments["threads"] = self.settings.threads or self._dataset._files.default_threads()
        return core.LoaderOptions(**self._dataset._view.loader_options(), **arguments)
