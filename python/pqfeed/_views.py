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
from ._take import sample_ids


def selected_ids(choice: Iterable[Any] | slice, rows: int) -> NDArray[np.uint64]:
    """Ids as they are given, or those that a mask marks. A null in a mask marks none."""
    if isinstance(choice, slice):
        choice = np.arange(*choice.indices(rows))
    choice = choice if hasattr(choice, "__array__") else list(choice)
    if isinstance(choice, list) and any(item is np.ma.masked for item in choice):
        choice = [None if item is np.ma.masked else item for item in choice]
    array = np.asanyarray(choice)
    if array.dtype == object and set(map(type, array.flat)) <= {bool, np.bool_, type(None)}:
        array = array.astype(np.bool_)  # a mask with nulls, from pyarrow or Polars
    if array.dtype != np.bool_:
        return sample_ids(choice, rows).copy()  # the caller may change them later
    if array.shape != (rows,):
        raise UsageError(f"the mask has the shape {array.shape}, but there are {rows} samples")
    return np.flatnonzero(np.ma.filled(array, False)).astype(np.uint64)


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
