"""Batches as PyTorch tensors."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch

from ._batch import Batch, Ragged, null_rows
from ._dataset import Dataset, names
from ._errors import UsageError


class RaggedTensor(NamedTuple):
    """Lists of varying length: row i is `values[offsets[i]:offsets[i + 1]]`."""

    values: torch.Tensor | RaggedTensor
    offsets: torch.Tensor
    valid: torch.Tensor | None
    """False for null rows. None if the column has none."""


class NullableTensor(NamedTuple):
    """A fixed-size column whose rows may be null. Those are zeros, and False in `valid`."""

    values: torch.Tensor
    valid: torch.Tensor


def to_tensors(batch: Batch, bfloat16: bool | Iterable[str] = False) -> dict[str, Any]:
    """A batch as tensors that share its memory. Strings and binary become lists.

    Args:
        batch: From `pqfeed.Loader` or `pqfeed.Dataset.take`.
        bfloat16: The uint16 columns to view as bfloat16, or True for all of them.
    """
    dtypes = {name: _dtype(rows) for name, rows in batch.items()}
    return convert(batch, _choose(dtypes, bfloat16))


def bfloat16_columns(dataset: Dataset, bfloat16: bool | Iterable[str]) -> frozenset[str]:
    return _choose({column.name: column.dtype for column in dataset.columns}, bfloat16)


def convert(batch: Batch, bfloat16: Collection[str]) -> dict[str, Any]:
    return {name: _column(rows, name in bfloat16) for name, rows in batch.items()}


def convert_value(value: Any, bfloat16: bool) -> Any:
    """One sample's value. None, `str` and `bytes` stay as they are."""
    if isinstance(value, np.generic):
        value = np.asarray(value)
    return _column(value, bfloat16) if isinstance(value, np.ndarray | Ragged) else value


def _choose(dtypes: dict[str, str], bfloat16: bool | Iterable[str]) -> frozenset[str]:
    possible = [name for name, dtype in dtypes.items() if dtype == "uint16"]
    if isinstance(bfloat16, bool):
        return frozenset(possible if bfloat16 else ())
    chosen = names("bfloat16", bfloat16)
    for name in chosen:
        if name not in possible:
            raise UsageError(f"bfloat16 names {name!r}, but the uint16 columns are {possible}")
    return frozenset(chosen)


def _dtype(rows: Any) -> str:
    if isinstance(rows, Ragged):
        return _dtype(rows.values) if rows.kind == "list" else rows.kind
    return str(rows.dtype)


def _column(rows: Any, bfloat16: bool) -> Any:
    if isinstance(rows, Ragged):
        if _dtype(rows) in ("string", "binary"):
            return rows.tolist()
        valid = None if rows.valid is None else torch.from_numpy(rows.valid)
        return RaggedTensor(_column(rows.values, bfloat16), torch.from_numpy(rows.offsets), valid)
    if isinstance(rows, np.ma.MaskedArray):
        return NullableTensor(_column(rows.data, bfloat16), torch.from_numpy(~null_rows(rows)))
    tensor = torch.from_numpy(rows)
    return tensor.view(torch.bfloat16) if bfloat16 else tensor
