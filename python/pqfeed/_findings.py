"""What reading ahead has shown of a loop whose steps depend on its rows."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from ._native import core

if TYPE_CHECKING:
    from ._core import _Learnt

_KEPT_BATCHES = 8


class Findings:
    """Those after the last few batches, since whoever counts the batches lags behind."""

    def __init__(self, batch_steps: int) -> None:
        self._batch_steps = batch_steps
        self._recent: deque[_Learnt] = deque(maxlen=_KEPT_BATCHES)

    def add(self, learnt: _Learnt) -> bool:
        """Returns whether it was kept."""
        bookmark: core.Bookmark = learnt[0]
        is_kept = bookmark.step % self._batch_steps == 0 or learnt[1] is not None
        if is_kept:
            self._recent.append(learnt)
        return is_kept

    def recent(self) -> list[_Learnt]:
        return list(self._recent)
