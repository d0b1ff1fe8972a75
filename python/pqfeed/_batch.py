"""The forms in which columns are delivered."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    from ._core import _Arrays

Batch: TypeAlias = dict[str, Any]
"""By column name: an array with a row per sample, masked if rows may be null, or a `Ragged`."""


@dataclass(frozen=True)
class Column:
    """A column as it is delivered."""

    name: str
    dtype: str
    """NumPy's name for the values' type, or "string" or "binary"."""
    shape: tuple[int, ...]
    """One row's dimensions. Empty for a scalar and for a column of varying length."""
    ragged_depth: int
    """Levels of lists whose lengths vary from row to row."""
    nullable: bool
    temporal: str
    """What the integers stand for, as "date32[day]" or "timestamp[us]"; else empty."""

    @property
    def is_fixed(self) -> bool:
        """Whether every row has the same size, so that a batch is one array."""
        return self.ragged_depth == 0 and self.dtype not in ("string", "binary")


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of varying length, without a copy: row i is `values[offsets[i]:offsets[i + 1]]`.

    Indexing and iterating give an array, a `str`, `bytes`, or None for a null row. In lists of
    lists and lists of strings, `values` is another `Ragged`.
    """

    values: NDArray[Any] | Ragged
    offsets: NDArray[np.int64]
    valid: NDArray[np.bool_] | None = None
    """False for null rows. None if the column has none."""
    kind: str = "list"
    """What a row is: "list", "string" or "binary"."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(range(len(self))[index])
        row = range(len(self))[operator.index(index)]
        if self.valid is not None and not self.valid[row]:
            return None
        values = self.values[self.offsets[row] : self.offsets[row + 1]]
        if self.kind == "list":
            return values
        data = values.tobytes()
        return data.decode(errors="surrogateescape") if self.kind == "string" else data

    def _slice(self, rows: range) -> Ragged:
        if rows.step != 1:
            raise IndexError("a Ragged can be sliced only in steps of 1")
        stop = rows.start + len(rows)
        offsets = self.offsets[rows.start : stop + 1]
        valid = None if self.valid is None else self.valid[rows.start : stop]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0], valid, self.kind)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def tolist(self) -> list[Any]:
        """The rows as plain Python values."""
        return [row.tolist() if hasattr(row, "tolist") else row for row in self]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Ragged becomes an array only by a copy")
        rows = np.fromiter(self, dtype=object, count=len(self))
        return rows if dtype is None else rows.astype(dtype)


def assemble(columns: Sequence[Column], arrays: _Arrays) -> Batch:
    """Gives the extension's arrays their public form. A reader without samples gives none."""
    batch: Batch = {}
    for column, (values, offsets, valid) in zip(columns, arrays, strict=False):
        if offsets:
            batch[column.name] = _nest(column, values, offsets, valid)
        elif valid is None:
            batch[column.name] = values
        else:
            batch[column.name] = _mask(values, valid)
    return batch


def _nest(
    column: Column,
    values: NDArray[Any] | Ragged,
    offsets: list[NDArray[np.int64]],
    valid: NDArray[np.bool_] | None,
) -> NDArray[Any] | Ragged:
    for level in reversed(range(len(offsets))):
        kind = "list" if level < column.ragged_depth else column.dtype
        values = Ragged(values, offsets[level], valid if level == 0 else None, kind)
    return values


def _mask(values: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[Any]:
    mask = ~valid
    if values.ndim > 1:  # a view, since a real mask would cost a byte for every value
        mask = np.broadcast_to(mask.reshape((-1,) + (1,) * (values.ndim - 1)), values.shape)
    return np.ma.MaskedArray(values, mask=mask, copy=False)


def null_rows(rows: NDArray[Any]) -> NDArray[np.bool_]:
    """True for each null row of a masked column."""
    mask = np.ma.getmaskarray(rows)
    return mask[(slice(None),) + (0,) * (rows.ndim - 1)] if mask.size else np.zeros(len(rows), bool)


def row_of(rows: NDArray[Any] | Ragged, index: int) -> Any:
    """One sample's value out of a batch's column; None if it is null."""
    if isinstance(rows, np.ma.MaskedArray):
        return None if null_rows(rows)[index] else rows.data[index]
    return rows[index]
