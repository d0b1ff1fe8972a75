"""Checks the arguments of Dataset.take."""

import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._column import Column
from ._errors import UsageError, row_number


def sample_id(index: Any, rows: int) -> int:
    """`index`, counted from the end if it is negative."""
    number = row_number(index)
    if not -rows <= number < rows:
        raise IndexError(f"there is no sample {number}: the dataset has {rows}")
    return number % rows


def sample_ids(ids: Iterable[Any], rows: int) -> NDArray[np.uint64]:
    """`ids`, with negative ones counted from the end. They are copied only if they must be."""
    if np.ma.is_masked(ids):
        raise UsageError("some ids are null: leave them out, as ids.compressed() does")
    if not hasattr(ids, "__array__"):
        ids = list(ids)
        if not set(map(type, ids)) <= {int}:  # NumPy would make numbers of booleans and nulls
            ids = [row_number(item) if np.ndim(item) == 0 else item for item in ids]
    array = np.asarray(ids)
    if array.ndim != 1:
        raise UsageError(f"ids must have one dimension, not the shape {array.shape}")
    if array.size == 0:
        return np.empty(0, np.uint64)
    too_large_for_numpy = array.dtype == object and all(type(item) is int for item in array)
    if array.dtype == np.bool_:
        raise TypeError("ids must be integers, not bool; Dataset.select takes a mask")
    if array.dtype.kind not in "iu" and not too_large_for_numpy:
        raise TypeError(f"ids must be integers, not {array.dtype}")
    least = int(array.min())
    for extreme in (least, int(array.max())):
        sample_id(extreme, rows)
    if least >= 0 and array.dtype in (np.int64, np.uint64):
        return np.require(array, requirements=["C", "A"]).view(np.uint64)
    signed = array.astype(np.int64)
    signed[signed < 0] += rows
    return signed.view(np.uint64)


def destinations(
    out: Mapping[str, Any], columns: Sequence[Column], rows: int
) -> dict[str, NDArray[Any]]:
    """The caller's arrays as NumPy views of `rows` rows, once they are known to fit."""
    if not isinstance(out, Mapping):
        raise TypeError(f"out must map column names to arrays, not be a {type(out).__name__}")
    by_name = {column.name: column for column in columns}
    arrays = {}
    for name, target in out.items():
        if name not in by_name:
            raise UsageError(f"out names {name!r}, but the columns are {list(by_name)}")
        array = _as_array(name, target)
        _check_fit(by_name[name], array, rows)
        arrays[name] = array if len(array) == rows else array[:rows]
    in_memory_order = sorted(arrays, key=lambda name: arrays[name].ctypes.data)
    for first, second in itertools.pairwise(in_memory_order):
        if np.may_share_memory(arrays[first], arrays[second]):
            raise UsageError(f"out[{first!r}] and out[{second!r}] share memory")
    return arrays


def _as_array(name: str, target: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(target, torch.Tensor):
        target = (target.view(torch.uint16) if target.dtype == torch.bfloat16 else target).numpy()
    if not isinstance(target, np.ndarray):
        raise TypeError(f"out[{name!r}] must be an array or a tensor, not {type(target).__name__}")
    return target.view(np.uint16) if target.dtype.name == "bfloat16" else target


def _check_fit(column: Column, array: NDArray[Any], rows: int) -> None:
    place = f"out[{column.name!r}]"
    if not column.is_fixed:
        raise UsageError(f"{place}: the column's rows vary in length, so leave it out of out")
    if array.dtype != np.dtype(column.dtype):
        raise UsageError(f"{place} holds {array.dtype}, but the column holds {column.dtype}")
    if array.ndim == 0 or array.shape[1:] != column.shape or len(array) < rows:
        raise UsageError(f"{place} has the shape {array.shape}, not {(rows, *column.shape)}")
    if not (array.flags.c_contiguous and array.flags.writeable and array.flags.aligned):
        raise UsageError(f"{place} must be writable, aligned and C-contiguous")
