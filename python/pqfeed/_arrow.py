"""A batch for any library that knows Arrow's PyCapsule interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._column import Column, ColumnKey
from ._errors import UsageError
from ._masked import null_rows, null_values
from ._native import core
from ._ragged import Ragged

# The format strings of Arrow's C data interface.
_FORMATS = {
    "bool": "b",
    "int8": "c",
    "int16": "s",
    "int32": "i",
    "int64": "l",
    "uint8": "C",
    "uint16": "S",
    "uint32": "I",
    "uint64": "L",
    "float16": "e",
    "float32": "f",
    "float64": "g",
    "list": "+L",
    "string": "U",
    "binary": "Z",
}
_TEMPORAL_FORMATS = {
    "date32": "tdD",
    "time32": "tt{unit}",
    "time64": "tt{unit}",
    "timestamp": "ts{unit}:{zone}",
    "duration": "tD{unit}",
}


class Node(NamedTuple):
    """An Arrow array and its type."""

    format: str
    name: str
    length: int
    null_count: int
    buffers: list[NDArray[Any] | None]
    children: Sequence[Node]


class ArrowBatch:
    """What `to_arrow` returns: pass it to `pyarrow.record_batch` or `polars.DataFrame`."""

    def __init__(self, root: Node) -> None:
        self._root = root

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return core.export_to_arrow(self._root)


def to_arrow(batch: Mapping[str, Any]) -> ArrowBatch:
    """A batch of NumPy arrays as a record batch for pyarrow or Polars, which shares its values.

    The columns keep their names and their types, dates and times included. Tensors become
    fixed-size lists.
    """
    columns = [_column(str(key), rows) for key, rows in batch.items()]
    for index, key in enumerate(batch):
        if isinstance(key, ColumnKey) and key.column.temporal:
            columns[index] = _as_temporal(columns[index], key.column)
    lengths = {column.length for column in columns}
    if len(lengths) > 1:
        raise UsageError(f"to_arrow takes columns of one length, not of {sorted(lengths)}")
    return ArrowBatch(_node("+s", "", max(lengths, default=0), None, [], columns))


def _as_temporal(node: Node, column: Column) -> Node:
    """Unless the column's integers have been replaced by other numbers."""
    if node.children:
        return node._replace(children=[_as_temporal(node.children[0], column)])
    kind, _, details = column.temporal.removesuffix("]").partition("[")
    unit, _, zone = details.partition(", tz=")
    if node.format != _FORMATS["int32" if kind.endswith("32") else "int64"]:
        return node
    return node._replace(format=_TEMPORAL_FORMATS[kind].format(unit=unit[0], zone=zone))


def _column(name: str, rows: Any) -> Node:
    if isinstance(rows, Ragged):
        offsets = np.ascontiguousarray(rows.offsets, np.int64)
        nulls = None if rows.valid is None else ~rows.valid
        if offsets[0] < 0 or offsets[-1] > len(rows.values) or (np.diff(offsets) < 0).any():
            raise UsageError(f"the offsets of {name!r} lie outside its values")
        if rows.kind == "list":
            return _node("+L", name, len(rows), nulls, [offsets], [_column("item", rows.values)])
        data = np.ascontiguousarray(rows.values, np.uint8)
        return _node(_FORMATS[rows.kind], name, len(rows), nulls, [offsets, data], [])
    is_numbers = isinstance(rows, np.ndarray) and rows.dtype.name in _FORMATS and rows.ndim > 0
    if not is_numbers or not rows.dtype.isnative:
        raise TypeError(f"{name!r} must be a NumPy array of numbers or a Ragged")
    nulls = null_rows(rows) if isinstance(rows, np.ma.MaskedArray) else None
    return _tensor(name, np.ascontiguousarray(rows), nulls, null_values(rows))


def _tensor(
    name: str,
    values: NDArray[Any],
    nulls: NDArray[np.bool_] | None,
    value_nulls: NDArray[np.bool_] | None,
) -> Node:
    if values.ndim == 1:
        data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
        nulls = nulls if value_nulls is None else value_nulls.reshape(-1)
        return _node(_FORMATS[values.dtype.name], name, len(values), nulls, [data], [])
    rows, size, *rest = values.shape
    items = _tensor("item", values.reshape(rows * size, *rest), None, value_nulls)
    return _node(f"+w:{size}", name, rows, nulls, [], [items])


def _node(
    format: str,
    name: str,
    length: int,
    nulls: NDArray[np.bool_] | None,
    buffers: Sequence[NDArray[Any]],
    children: Sequence[Node],
) -> Node:
    if nulls is not None and len(nulls) != length:
        raise UsageError(f"{name!r} has {length} rows, but a mask for {len(nulls)}")
    count = 0 if nulls is None else int(np.count_nonzero(nulls))
    bitmap = np.packbits(~nulls, bitorder="little") if nulls is not None and count else None
    return Node(format, name, length, count, [bitmap, *buffers], children)
