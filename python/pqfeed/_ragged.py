"""Rows of varying length."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import UsageError, row_number, whole_number
from ._masked import masked
from ._native import core

Side: TypeAlias = Literal["left", "right"]


@dataclass(frozen=True, eq=False, init=False)
class Ragged:
    """Rows of varying length, without a copy: row i is `values[offsets[i]:offsets[i + 1]]`.

    Indexing and iterating give an array, a `str`, `bytes`, or None for a null row. In lists of
    lists and lists of strings, `values` is another `Ragged`. Where the lists hold null numbers, it
    is a masked array. `==` and `!=` compare row by row, and mask the null rows.
    """

    values: NDArray[Any] | Ragged
    offsets: NDArray[np.int64]
    valid: NDArray[np.bool_] | None = None
    """False for null rows. None if the column has none."""
    kind: str = "list"
    """What a row is: "list", "string" or "binary"."""

    __array_priority__ = 100  # so that `array == ragged` is this class's comparison too

    def __init__(
        self,
        values: NDArray[Any] | Ragged,
        offsets: NDArray[np.int64],
        valid: NDArray[np.bool_] | None = None,
        kind: str = "list",
    ) -> None:
        # A frozen dataclass's own takes three times as long.
        vars(self).update(values=values, offsets=offsets, valid=valid, kind=kind)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(range(len(self))[index])
        row = range(len(self))[row_number(index)]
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

    def __eq__(self, other: object) -> Any:
        return self._compare(other, True)

    def __ne__(self, other: object) -> Any:
        return self._compare(other, False)

    def _compare(self, other: object, if_equal: bool) -> Any:
        valid = self.valid
        if isinstance(other, {"string": str, "binary": bytes}.get(self.kind, ())):
            wanted: Any = (
                other.encode(errors="surrogateescape") if isinstance(other, str) else other
            )
            equal = np.empty(len(self), np.bool_)
            core.find_equal_rows(np.asarray(self.values), self.offsets, wanted, equal)
        elif isinstance(other, Ragged | np.ndarray) or (
            isinstance(other, list) and self.kind != "list"
        ):
            rows = other if isinstance(other, list) else other.tolist()
            if not isinstance(rows, list) or len(rows) != len(self):
                raise UsageError(f"{len(self)} rows can be compared only with as many")
            equal = np.fromiter(map(operator.eq, self.tolist(), rows), np.bool_, len(self))
            if None in rows:
                present = np.array([row is not None for row in rows])
                valid = present if valid is None else valid & present
        else:
            raise TypeError(
                f"cannot compare each row of a {self.kind} column with a {type(other).__name__}; "
                "its null rows are False in .valid, and .tolist() gives a plain list"
            )
        result = equal if if_equal else ~equal
        return masked(result if valid is None else result & valid, valid, None)

    def tolist(self) -> list[Any]:
        """The rows as plain Python values."""
        if self.kind == "list":
            rows = split(self.values.tolist(), self.offsets.tolist())
        else:
            rows = core.split_bytes(np.asarray(self.values), self.offsets, self.kind == "string")
        return with_nulls(rows, self.valid)

    def pad(
        self, value: float = 0, length: int | None = None, side: Side = "right", multiple: int = 1
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The rows as one array, and a mask that is True where that holds their values.

        Nulls count as padding. Strings are padded as their bytes, and lists inside the rows to the
        longest of them.

        Args:
            value: What to pad with.
            length: The width; rows that are longer lose their ends. By default the longest row's.
            side: Where the padding goes: "right" or "left".
            multiple: Round the width up to a multiple of this.
        """
        longest = int((self.offsets[1:] - self.offsets[:-1]).max(initial=0))
        most, width = padded_width(longest, length, side, multiple)
        present: NDArray[np.bool_] | None = None
        if isinstance(self.values, Ragged):
            items, present = self.values.pad(value, side=side)
        else:
            items = np.asarray(self.values)
            if items.dtype.kind in "iu":
                check_fits(value, np.iinfo(items.dtype))
            if isinstance(self.values, np.ma.MaskedArray):
                present = ~np.ma.getmaskarray(self.values)
                items = np.where(present, items, items.dtype.type(value))

        if present is None:
            present = np.ones(len(items), np.bool_)
        place = partial(in_rows, offsets=self.offsets, most=most, width=width, side=side)
        return place(items, padding=value), place(present, padding=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Ragged becomes an array only by a copy")
        rows = np.fromiter(self, dtype=object, count=len(self))
        return rows if dtype is None else rows.astype(dtype)


def in_rows(
    items: NDArray[Any], offsets: NDArray[np.int64], padding: Any, most: int, width: int, side: Side
) -> NDArray[Any]:
    """The first `most` items between each two offsets, in rows of `width`."""
    padded = np.full((len(offsets) - 1, width, *items.shape[1:]), padding, items.dtype)
    given, made = (
        each.reshape(-1).view(np.uint8) for each in (np.ascontiguousarray(items), padded)
    )
    item_bytes = items.itemsize * math.prod(items.shape[1:])
    core.copy_into_rows(given, offsets, item_bytes, most, side == "left", made)
    return padded


def split(items: list[Any], offsets: list[int]) -> list[Any]:
    return list(map(items.__getitem__, map(slice, offsets, offsets[1:])))


def with_nulls(rows: list[Any], valid: NDArray[np.bool_] | None) -> list[Any]:
    if valid is not None:
        for row in np.flatnonzero(~valid).tolist():
            rows[row] = None
    return rows


def padded_width(longest: int, length: int | None, side: Side, multiple: int) -> tuple[int, int]:
    """The most values that a padded row keeps, and its width."""
    if side not in ("left", "right"):
        raise UsageError(f"side must be 'left' or 'right', not {side!r}")
    most = longest if length is None else whole_number("length", length)
    return most, most + -most % whole_number("multiple", multiple, 1)


def check_fits(value: float, limits: Any) -> None:
    """Refuses a padding that an integer type, given by its `iinfo`, would silently change."""
    if not limits.min <= value <= limits.max or value != int(value):
        raise UsageError(
            f"cannot pad {limits.dtype} with {value}: give the column another type with cast="
        )
