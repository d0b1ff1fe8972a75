"""Joins rows of one column that come from different batches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._masked import masked, null_rows, null_values
from ._ragged import Ragged


def join(parts: Sequence[Any]) -> Any:
    """It is masked if any part is, and ragged if any part is or if their shapes differ."""
    if any(isinstance(part, Ragged) for part in parts) or len({p.shape[1:] for p in parts}) > 1:
        return _join_ragged([_as_ragged(part) for part in parts])
    values = np.concatenate([np.ma.getdata(part) for part in parts])
    if not any(isinstance(part, np.ma.MaskedArray) for part in parts):
        return values
    value_valid = None
    if any(null_values(part) is not None for part in parts):
        value_valid = ~np.concatenate([np.ma.getmaskarray(part) for part in parts])
    return masked(values, ~np.concatenate([null_rows(part) for part in parts]), value_valid)


def _join_ragged(parts: Sequence[Ragged]) -> Ragged:
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]))
    valid = None
    if any(part.valid is not None for part in parts):
        valid = np.concatenate(
            [np.ones(len(p), bool) if p.valid is None else p.valid for p in parts]
        )
    return Ragged(join([part.values for part in parts]), offsets, valid, parts[0].kind)


def _as_ragged(rows: NDArray[Any] | Ragged) -> Ragged:
    if isinstance(rows, Ragged):
        return rows
    if rows.ndim < 2:
        raise TypeError("a column holds lists in one dataset and single values in another")
    valid = ~null_rows(rows) if isinstance(rows, np.ma.MaskedArray) else None
    lengths = np.full(len(rows), rows.shape[1]) * (1 if valid is None else valid)
    values = np.ma.getdata(rows) if null_values(rows) is None else rows
    values = values if valid is None else values[valid]
    values = values.reshape(math.prod(values.shape[:2]), *values.shape[2:])
    return Ragged(values, np.concatenate([[0], np.cumsum(lengths)]), valid)
