"""One process's order of batches, and the extension's loader that reads it."""

from __future__ import annotations

import json
import threading
import time
import weakref
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import TYPE_CHECKING

from ._agreement import Posts
from ._ahead import RunAhead
from ._errors import warn
from ._native import core
from ._recipe import Recipe
from ._settings import Settings
from ._state import from_stored, to_stored

if TYPE_CHECKING:
    from ._core import _Learnt, _Polled

_SECONDS_BETWEEN_POSTS = 1


class Stream:
    """For the process that made it. It has threads and buffers only while it is being read."""

    def __init__(
        self, recipe: Recipe, settings: Settings, single_samples: bool, posts: Posts
    ) -> None:
        self.settings = settings
        self.recipe = recipe
        self._single_samples = single_samples
        self._readers: list[core.Reader] | None = None
        self._budget_divisor = 1
        self._loader: core.Loader | None = None
        self._has_warned = False
        self._lock = threading.Lock()
        self._running: weakref.WeakSet[RunAhead] = weakref.WeakSet()
        self._posts = posts
        self._next_post = 0.0
        self._posted: int | None = None
        self._callbacks = recipe.tokens_of, partial(_peer_states, posts)
        self.start = self.cursor(None)
        """The start of the first epoch."""

    def rows(self, start: core.Cursor) -> int | None:
        """How many there are from the first step, if this is the only rank and that is known."""
        if self.recipe.moves_apart:
            return None
        return min(start.all_samples, start.steps * self.settings.batch_size)

    def cursor(self, saved: Sequence[core.LoaderState] | None) -> core.Cursor:
        """Where saved states go on. Raises if they do not fit."""
        cursor = core.Cursor(*self._arguments(), saved)
        return cursor.without_empty_steps() if self._single_samples else cursor

    def hash_of_pages(self) -> int:
        return self.recipe.mix._hash_of_pages(self._readers)

    def open(self) -> core.Loader:
        loader = self._loader
        if loader is None:
            loader = self._loader = core.Loader(*self._arguments())
            if not self._has_warned:
                self._has_warned = True
                for message in loader.warnings():
                    warn(message)
        return loader

    def seek(self, place: core.Cursor) -> None:
        """Starts reading ahead for a new loop."""
        if self._budget_divisor < self.recipe.mix._budget_divisor():
            self.close()
        self.open().seek(place)

    def fetch(
        self, wants_ids: bool, place: core.Cursor, cancellation: core.Cancellation | None = None
    ) -> _Polled:
        # Held throughout, since two iterators would otherwise cancel each other's reads for ever.
        with self._lock:
            while cancellation is None or not cancellation.cancelled:
                if (polled := self.open().poll(place, wants_ids)) is not None:
                    if polled[2] is not None and self.settings.world_size > 1:
                        self._post(place, polled[2])
                    return polled
        raise CancelledError

    def stop_on_close(self, ahead: RunAhead) -> None:
        self._running.add(ahead)

    def close(self) -> None:
        for ahead in list(self._running):
            ahead.stop()
        self._loader = self._readers = None

    def _post(self, place: core.Cursor, learnt: _Learnt) -> None:
        """Spares the other ranks reading all of this one's rows to learn its steps."""
        bookmark, steps = learnt
        if time.monotonic() >= self._next_post or (steps is not None and steps != self._posted):
            self._next_post, self._posted = time.monotonic() + _SECONDS_BETWEEN_POSTS, steps
            state = place.at(place.epoch, bookmark.step).learnt(bookmark, steps).state
            self._posts.post(json.dumps(to_stored(state)))

    def _arguments(self) -> tuple[core.Mix, core.LoaderOptions]:
        """The readers are kept, so that a loader outlasts the closing of its dataset."""
        mix, readers = self.recipe.mix, self._readers
        if readers is None:
            readers = self._readers = mix._readers()
            self._budget_divisor = mix._budget_divisor()
        return mix._native(readers), self.recipe.options(self.settings, *self._callbacks)


def _peer_states(posts: Posts) -> list[core.LoaderState]:
    return [from_stored(json.loads(text)) for text in posts.latest()]
