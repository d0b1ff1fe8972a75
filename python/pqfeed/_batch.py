"""The forms in which columns are delivered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._column import Column, key_of
from ._masked import null_rows, null_values
from ._native import core
from ._ragged import Ragged

if TYPE_CHECKING:
    from ._core import _Arrays

Batch: TypeAlias = dict[str, Any]
"""By column name: an array with a row per sample, masked if it may hold nulls, or a `Ragged`."""


class Assembler:
    """Gives the extension's arrays their public form. A reader without samples gives none."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self._keys = [key_of(column) for column in columns if not column.masks_struct]
        self.composer = core.Composer([(column.ragged_depth, column.dtype) for column in columns])

    def __reduce__(self) -> tuple[Any, ...]:
        return Assembler, (self.columns,)

    def __call__(self, arrays: _Arrays) -> Batch:
        return self.composer.batch(self.keys(arrays), arrays)

    def row(self, values: list[Any]) -> dict[str, Any]:
        """One sample, from the extension's values."""
        if tuple in map(type, values):
            for index in range(len(self._keys)):
                if type(values[index]) is tuple:
                    values[index] = _only_row(self.composer.column(index, values[index]))
        return dict(zip(self.keys(values), values, strict=False))

    def keys(self, arrays: _Arrays) -> list[str]:
        """The masks of structs come after the columns, and go with the keys of their leaves."""
        count = len(self._keys)
        if len(arrays) <= count:
            return self._keys
        masks = {
            self.columns[index].path: self.composer.column(index, arrays[index])
            for index in range(count, len(arrays))
        }
        return [key_of(column, masks) for column in self.columns[:count]]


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
