"""What a dataset says of its columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Column:
    """A column as it is delivered. Each leaf of a struct or a map is one, with a dotted name."""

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
    class_names: tuple[str, ...] = field(default=(), compare=False)
    """What the integers of a Hugging Face ClassLabel stand for; else empty."""
    path: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)
    """The steps from a row down to the values: ("field", name), ("list", "") or ("map", "")."""
    uuid: bool = field(default=False, compare=False, repr=False)
    """The binary values are UUIDs."""
    nullable_structs: tuple[int, ...] = field(default=(), compare=False, repr=False)
    """The steps of `path` that name a field of a struct which may be null."""
    masks_struct: bool = field(default=False, compare=False, repr=False)
    """It only says where the struct at `path` is null, and is not among a dataset's columns."""

    @property
    def is_bytes(self) -> bool:
        """Whether the values are strings or binary."""
        return self.dtype in ("string", "binary")

    @property
    def is_fixed(self) -> bool:
        """Whether every row has the same size, so that a batch is one array."""
        return self.ragged_depth == 0 and not self.is_bytes


class ColumnKey(str):
    """A name that knows its column. With such keys, a batch can stay a plain dict."""

    column: Column
    struct_masks: Mapping[tuple[tuple[str, str], ...], Any]
    """By a struct's path, a column of this batch that is null just where the struct is."""


def key_of(column: Column, struct_masks: Mapping[Any, Any] | None = None) -> str:
    """The column's key in a batch: a plain `str`, unless `to_rows` or `to_arrow` needs more."""
    below = [kind for kind, _ in column.path[1:]]
    is_as_stored = set(below) <= {"list"} and not 0 < len(below) < len(column.shape)
    if is_as_stored and not column.uuid and not column.temporal:
        return column.name
    key = ColumnKey(column.name)
    key.column, key.struct_masks = column, struct_masks or {}
    return key
