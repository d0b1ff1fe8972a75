"""The forms in which columns are delivered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._column import Column, key_of
from ._masked import masked, null_rows, null_values
from ._ragged import Ragged

if TYPE_CHECKING:
    from ._core import _Arrays, _Mask

Batch: TypeAlias = dict[str, Any]
"""By column name: an array with a row per sample, masked if it may hold nulls, or a `Ragged`."""


class Assembler:
    """Gives the extension's arrays their public form. A reader without samples gives none."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self._keys = [key_of(column) for column in columns if not column.masks_struct]

    def __call__(self, arrays: _Arrays) -> Batch:
        return {
            key: compose(column, *parts) if isinstance(parts, tuple) else parts
            for key, column, parts in zip(self.keys(arrays), self.columns, arrays, strict=False)
        }

    def row(self, values: list[Any]) -> dict[str, Any]:
        """One sample, from the extension's values."""
        if tuple in map(type, values):
            for index, column in enumerate(self.columns[: len(self._keys)]):
                if type(values[index]) is tuple:
                    values[index] = _only_row(compose(column, *values[index]))
        return dict(zip(self.keys(values), values, strict=False))

    def keys(self, arrays: _Arrays) -> Sequence[str]:
        """The masks of structs come after the columns, and go with the keys of their leaves."""
        count = len(self._keys)
        if len(arrays) <= count:
            return self._keys
        masks = {
            column.path: compose(column, *parts)
            for column, parts in zip(self.columns[count:], arrays[count:], strict=True)
        }
        return [key_of(column, masks) for column in self.columns[:count]]


def compose(
    column: Column,
    values: NDArray[Any],
    offsets: list[NDArray[np.int64]],
    valid: _Mask,
    item_valid: list[_Mask],
) -> NDArray[Any] | Ragged:
    """A column that has offsets or masks."""
    if not offsets:
        return masked(values, valid, item_valid[0] if item_valid else None)
    if len(offsets) == 1 and not item_valid:
        return Ragged(values, offsets[0], valid, "list" if column.ragged_depth else column.dtype)
    # A mask for the rows of each level, and the last for the values.
    masks = [valid, *item_valid] + [None] * (len(offsets) - len(item_valid))
    rows: NDArray[Any] | Ragged = masked(values, masks[-1], None)
    for level in reversed(range(len(offsets))):
        kind = "list" if level < column.ragged_depth else column.dtype
        rows = Ragged(rows, offsets[level], masks[level], kind)
    return rows


def _only_row(rows: NDArray[Any] | Ragged) -> Any:
    if isinstance(rows, Ragged) and rows.kind == "list" and (rows.valid is None or rows.valid[0]):
        return rows.values
    return row_of(rows, 0)


def row_of(rows: NDArray[Any] | Ragged, index: int) -> Any:
    """One sample's value out of a batch's column; None if it is null."""
    if not isinstance(rows, np.ma.MaskedArray):
        return rows[index]
    if rows.ndim == 1:
        return None if np.ma.getmaskarray(rows)[index] else rows.data[index]
    if null_rows(rows)[index]:
        return None
    return rows.data[index] if null_values(rows) is None else rows[index]
