"""Chooses the samples of a view."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UsageError, whole_number
from ._native import core
from ._take import sample_ids

_BITS_IN_ID = 64


class View:
    """Some of the files' samples. Those that ascend take a bit for each row of the files."""

    def __init__(self, rows: int, chosen: core.RowSelection | NDArray[np.uint64] | None = None):
        self._rows = rows
        self._chosen = chosen

    def __len__(self) -> int:
        return self._rows if self._chosen is None else len(self._chosen)

    @property
    def is_whole(self) -> bool:
        return self._chosen is None

    def ids(self, indices: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """The numbers in the files of the samples at these indices."""
        if isinstance(self._chosen, core.RowSelection):
            indices = indices.copy()
            self._chosen.find(indices)
            return indices
        return indices if self._chosen is None else self._chosen[indices]

    def select(self, choice: Iterable[Any] | slice) -> View:
        inner = _chosen(choice, len(self))
        if isinstance(inner, np.ndarray):
            return View(self._rows, self.ids(inner))
        if isinstance(self._chosen, np.ndarray):
            kept = View(len(self), inner).ids(np.arange(len(inner), dtype=np.uint64))
            return View(self._rows, self._chosen[kept])
        return View(self._rows, inner if self._chosen is None else self._chosen.select(inner))

    def within(self, rows: core.RowSelection) -> View:
        """Those of its samples that lie among these rows of the files."""
        if isinstance(self._chosen, np.ndarray):
            marks = self._chosen.copy()
            rows.mark(marks)
            return View(self._rows, self._chosen[marks != 0])
        return View(self._rows, rows if self._chosen is None else self._chosen & rows)

    def loader_options(self) -> dict[str, Any]:
        if isinstance(self._chosen, np.ndarray):
            return {"subset": self._chosen, "selection": None}
        return {"subset": None, "selection": self._chosen}

    def digest(self) -> int:
        """32 bits that depend on the samples and their order, but not on how they were chosen."""
        return core.hash_of_view(self._rows, **self.loader_options()) & 0xFFFF_FFFF


def _chosen(choice: Iterable[Any] | slice, rows: int) -> core.RowSelection | NDArray[np.uint64]:
    """Ids as they are given, or those that a mask marks. A null in a mask marks none."""
    if isinstance(choice, slice | range):
        steps = range(rows)[choice] if isinstance(choice, slice) else choice
        if steps and 0 < steps.step <= _BITS_IN_ID and steps[0] >= 0 and steps[-1] < rows:
            return core.RowSelection.of_range(steps[0], steps[-1] + 1, steps.step, rows)
        choice = np.arange(steps.start, steps.stop, steps.step)
    choice = choice if hasattr(choice, "__array__") else list(choice)
    if isinstance(choice, list) and any(item is np.ma.masked for item in choice):
        choice = [None if item is np.ma.masked else item for item in choice]
    array = np.asanyarray(choice)
    if array.dtype == object and set(map(type, array.flat)) <= {bool, np.bool_, type(None)}:
        array = array.astype(np.bool_)  # a mask with nulls, from pyarrow or Polars
    if array.dtype != np.bool_:
        ids = sample_ids(choice, rows)
        if len(ids) * _BITS_IN_ID <= rows or not np.all(ids[1:] > ids[:-1]):
            return ids.copy()  # the caller may change them later
        array = np.zeros(rows, np.bool_)
        array[ids] = True
    if array.shape != (rows,):
        raise UsageError(f"the mask has the shape {array.shape}, but there are {rows} samples")
    bits = np.packbits(np.ma.filled(array, False), bitorder="little")
    return core.RowSelection.of_bits(bits, rows)


def split_ids(shares: list[float], rows: int, seed: int) -> list[NDArray[np.int64]]:
    """Each share's ids, ascending so that they are read in the files' order."""
    ends = _ends(shares, rows)
    for share, count in zip(shares, np.diff([0, *ends]), strict=True):
        if share > 0 and count == 0:
            raise UsageError(
                f"a share of {share} of {rows} samples is empty; pass counts to random_split"
            )
    # RandomState promises the same numbers in every release of NumPy; Generator does not.
    random = np.random.RandomState(np.random.MT19937(whole_number("seed", seed, bits=64)))
    return [np.sort(part) for part in np.split(random.permutation(rows), ends[:-1])]


def _ends(shares: list[float], rows: int) -> list[int]:
    if all(isinstance(share, numbers.Real) and share >= 0 for share in shares) and shares:
        totals = list(itertools.accumulate(shares))
        if all(isinstance(share, numbers.Integral) for share in shares) and totals[-1] == rows:
            return [int(total) for total in totals]
        if math.isclose(totals[-1], 1, rel_tol=1e-6):
            return [round(total * rows) for total in totals]
    raise UsageError(
        f"random_split takes fractions that add up to 1, or counts that add up to {rows}; "
        f"not {shares}"
    )
