"""A batch as plain Python rows, with its structs and maps put together again."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._column import ColumnKey
from ._errors import UsageError
from ._masked import null_rows
from ._ragged import with_nulls

Path: TypeAlias = tuple[tuple[str, str], ...]

_UNKNOWN = object()


def to_rows(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A dict of plain Python values for each sample of a batch, as pyarrow's `to_pylist()` gives.

    Structs are dicts, maps are lists of (key, value) pairs, and nulls are None. Unlike in pyarrow,
    dates, times and decimals are numbers. The batch may hold arrays or tensors.
    """
    paths = [key.column.path if isinstance(key, ColumnKey) else (("field", key),) for key in batch]
    columns = [_plain(key, rows) for key, rows in batch.items()]
    if len({len(rows) for rows in columns}) > 1:
        raise UsageError("to_rows takes a batch, whose columns have one length, and not a sample")
    build = _Fields(paths)
    rows = [build(row) for row in zip(*columns, strict=True)]
    structs = {
        key.column.path[:step]: key.struct_masks.get(key.column.path[:step])
        for key in batch
        if isinstance(key, ColumnKey)
        for step in key.column.nullable_structs
    }
    for path, mask in structs.items():
        _with_null_structs(rows, (("list", ""), *path), _UNKNOWN if mask is None else mask.tolist())
    return rows


def _with_null_structs(value: Any, path: Path, mask: Any) -> Any:
    """Puts None for the structs at `path` that hold only nulls, unless `mask` has them."""
    if value is None:
        return None
    if not path:
        return None if (mask is None or mask is _UNKNOWN) and _holds_only_nulls(value) else value
    (kind, name), below = path[0], path[1:]
    if kind == "field":
        value[name] = _with_null_structs(value[name], below, mask)
        return value
    # Columns that were cut since they were read no longer go with their masks.
    fits = isinstance(mask, list) and len(mask) == len(value)
    for index, item_mask in enumerate(mask if fits else [_UNKNOWN] * len(value)):
        if kind == "map":
            entry = dict(zip(("key", "value"), value[index], strict=True))
            value[index] = tuple(_with_null_structs(entry, below, item_mask).values())
        else:
            value[index] = _with_null_structs(value[index], below, item_mask)
    return value


def _holds_only_nulls(value: Any) -> bool:
    return all(map(_holds_only_nulls, value.values())) if isinstance(value, dict) else value is None


def _plain(key: str, rows: Any) -> list[Any]:
    if not isinstance(rows, list) and (
        getattr(rows, "ndim", 1) == 0 or not hasattr(rows, "tolist")
    ):
        raise UsageError(f"to_rows takes a batch, but {key!r} holds one value")
    values: list[Any] = rows if isinstance(rows, list) else rows.tolist()
    if isinstance(rows, np.ma.MaskedArray) and rows.ndim > 1:
        values = with_nulls(values, ~null_rows(rows))
    if isinstance(key, ColumnKey):
        # A tensor whose shape comes from metadata has more dimensions than the file has lists.
        stored = sum(kind != "field" for kind, _ in key.column.path)
        for _ in range(len(getattr(rows, "shape", ())) - 1 - stored if stored else 0):
            values = _flattened(values, stored)
        if key.column.uuid:
            values = _as_uuids(values)
    return values


def _as_uuids(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_uuids(item) for item in value]
    return None if value is None else uuid.UUID(bytes=value)


def _flattened(value: Any, depth: int) -> Any:
    """Joins the lists inside those that lie `depth` levels down."""
    if value is None:
        return None
    if depth > 0:
        return [_flattened(item, depth - 1) for item in value]
    return [item for items in value for item in items]


class _Fields:
    """Makes a dict from the values of the leaves below it."""

    def __init__(self, paths: Sequence[Path]) -> None:
        members: dict[str, list[int]] = {}
        for leaf, path in enumerate(paths):
            members.setdefault(path[0][1], []).append(leaf)
        self._members = [
            (name, leaves, _builder([paths[leaf][1:] for leaf in leaves]))
            for name, leaves in members.items()
        ]

    def __call__(self, values: Sequence[Any]) -> dict[str, Any]:
        return {
            name: values[leaves[0]] if build is None else build([values[leaf] for leaf in leaves])
            for name, leaves, build in self._members
        }


class _Items:
    """Makes a list or a map from the lists of the leaves below it, which have one length."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._is_map = paths[0][0][0] == "map"
        self._build = _builder([path[1:] for path in paths])

    def __call__(self, values: Sequence[Any]) -> list[Any] | None:
        known = next((value for value in values if value is not None), None)
        if self._build is None or known is None:
            return known
        # A tensor that was sliced or converted gives None for a row that holds nothing but nulls.
        lists = ([None] * len(known) if value is None else value for value in values)
        items: list[Any] = [self._build(item) for item in zip(*lists, strict=True)]
        return [(item.get("key"), item.get("value")) for item in items] if self._is_map else items


def _builder(paths: Sequence[Path]) -> _Fields | _Items | None:
    """None where the one leaf's value is right as it is."""
    if all(kind == "list" for kind, _ in paths[0]):
        return None
    return _Fields(paths) if paths[0][0][0] == "field" else _Items(paths)
