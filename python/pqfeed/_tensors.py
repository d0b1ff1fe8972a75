"""Batches as PyTorch tensors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ._batch import Assembler, Batch
from ._column import Column
from ._errors import UsageError, names
from ._masked import null_rows, null_values
from ._ragged import Ragged
from ._tensor_forms import NullableTensor, RaggedTensor, Strings

if TYPE_CHECKING:
    from ._core import _Arrays, _Parts


def to_tensors(batch: Batch, bfloat16: Iterable[str] = ()) -> dict[str, Any]:
    """A batch as tensors that share its memory. Strings and binary become lists.

    Args:
        batch: From `pqfeed.Loader` or `pqfeed.Dataset.take`.
        bfloat16: The names of the uint16 columns to view as bfloat16.
    """
    possible = (name for name, rows in batch.items() if _holds(rows) == np.uint16)
    return convert(batch, _choose(possible, bfloat16))


def bfloat16_columns(columns: Sequence[Column], bfloat16: Iterable[str]) -> frozenset[str]:
    return _choose((column.name for column in columns if column.dtype == "uint16"), bfloat16)


class TensorAssembler:
    """Gives the extension's arrays their form as tensors, as `convert` would from a batch."""

    def __init__(self, assembler: Assembler, bfloat16: Collection[str]) -> None:
        self._assembler = assembler
        self._bfloat16 = [column.name in bfloat16 for column in assembler.columns]

    def __call__(self, arrays: _Arrays) -> dict[str, Any]:
        return {
            key: self._composed(index, parts) if type(parts) is tuple else _tensor(parts, bfloat16)
            for index, (key, parts, bfloat16) in enumerate(
                zip(self._assembler.keys(arrays), arrays, self._bfloat16, strict=False)
            )
        }

    def _composed(self, index: int, parts: _Parts) -> Any:
        values, offsets, valid, item_valid = parts
        bfloat16 = self._bfloat16[index]
        if offsets or item_valid:
            return convert_column(self._assembler.composer.column(index, parts), bfloat16)
        return NullableTensor(_tensor(values, bfloat16), torch.from_numpy(valid))


def convert(batch: Batch, bfloat16: Collection[str]) -> dict[str, Any]:
    return {name: convert_column(rows, name in bfloat16) for name, rows in batch.items()}


def convert_value(value: Any, bfloat16: bool) -> Any:
    """One sample's value. None, `str` and `bytes` stay as they are."""
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if isinstance(value, np.ma.MaskedArray):
        valid = torch.from_numpy(~np.ma.getmaskarray(value))
        return NullableTensor(_tensor(value.data, bfloat16), valid)
    return convert_column(value, bfloat16) if isinstance(value, np.ndarray | Ragged) else value


def convert_column(rows: Any, bfloat16: bool) -> Any:
    if isinstance(rows, Ragged):
        if _holds(rows) is None:
            return Strings(rows.tolist())
        valid = None if rows.valid is None else torch.from_numpy(rows.valid)
        values = convert_column(rows.values, bfloat16)
        return RaggedTensor(values, torch.from_numpy(rows.offsets), valid)
    if isinstance(rows, np.ma.MaskedArray):
        nulls = null_values(rows)
        valid = torch.from_numpy(~(null_rows(rows) if nulls is None else nulls))
        return NullableTensor(_tensor(rows.data, bfloat16), valid)
    return _tensor(rows, bfloat16)


def _tensor(array: Any, bfloat16: bool) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if bfloat16 else tensor


def _choose(uint16_columns: Iterable[str], bfloat16: Iterable[str]) -> frozenset[str]:
    if bfloat16 is True:  # type: ignore[comparison-overlap]
        raise TypeError(
            "bfloat16 takes the names of columns, since token ids are often uint16 too; the "
            f"uint16 columns are {list(uint16_columns)}"
        )
    chosen = names("bfloat16", () if bfloat16 is False else bfloat16)  # type: ignore[comparison-overlap]
    possible = list(uint16_columns) if chosen else []
    for name in chosen:
        if name not in possible:
            raise UsageError(f"bfloat16 names {name!r}, but the uint16 columns are {possible}")
    return frozenset(chosen)


def _holds(rows: Any) -> np.dtype[Any] | None:
    """The type of a column's numbers; None for strings and binary."""
    if isinstance(rows, Ragged):
        return _holds(rows.values) if rows.kind == "list" else None
    return rows.dtype  # type: ignore[no-any-return]
