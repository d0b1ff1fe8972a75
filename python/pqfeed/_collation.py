"""Lets PyTorch's `default_collate` deliver a batch that is already made.

It treats a mapping's type as the type of its result, which is documented. These classes use that,
and need to know only when it is the caller. Nothing is registered with PyTorch.
"""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import default_collate


def being_collated(depth: int = 1) -> Any:
    """The samples that `default_collate` is at, if it called the caller, `depth` frames up."""
    frame = sys._getframe(depth + 1)
    if frame.f_globals is not default_collate.__globals__:
        return None
    return frame.f_locals.get("batch")


class LazySamples(Sequence[Any]):
    """A batch that looks like a list of samples, and makes them only if someone asks."""

    def __init__(self, rows: int) -> None:
        self._rows = range(rows)
        self._made: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in self._rows[index]]
        row = self._rows[index]
        if row == 0 and being_collated() is self and not self.were_edited():
            return object.__new__(_WholeBatch)
        if row not in self._made:
            self._made[row] = self._make(row)
        return self._made[row]

    @abstractmethod
    def collated(self) -> Any: ...

    @abstractmethod
    def were_edited(self) -> bool:
        """Whether a `collate_fn` has added, removed or replaced a value of some sample."""

    @abstractmethod
    def _make(self, row: int) -> Any: ...


class _WholeBatch(Mapping[Any, Any]):
    """Stands for the first sample. It has no keys to collate, and a new one is the whole batch."""

    def __new__(cls, _: object) -> Any:
        return being_collated().collated()

    def __getitem__(self, key: Any) -> Any:
        raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __len__(self) -> int:
        return 0
