"""The columns that are more than one tensor."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, SupportsIndex

import numpy as np
import torch
from torch.compiler import is_compiling
from torch.utils import _pytree

from ._errors import UsageError, row_number
from ._masked import masked, null_rows
from ._ragged import Side, check_fits, in_rows, padded_width, split, with_nulls

# PyTorch cannot index into these types, but their bits move just as well as signed ones.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Strings(list[Any]):
    """A column of strings or binary: a list that compares row by row.

    `==` and `!=` with a `str`, `bytes` or another column give a tensor, which is False for nulls.
    With None they tell which rows are null.
    """

    def __eq__(self, other: object) -> Any:
        return self._compare(other, operator.eq)

    def __ne__(self, other: object) -> Any:
        return self._compare(other, operator.ne)

    def __getitem__(self, index: Any) -> Any:
        rows = super().__getitem__(index)
        return Strings(rows) if isinstance(index, slice) else rows

    def tolist(self) -> list[Any]:
        return list(self)

    def _compare(self, other: object, compare: Callable[[Any, Any], bool]) -> Any:
        if isinstance(other, Strings):
            if len(other) != len(self):
                raise UsageError(f"{len(self)} rows can be compared only with as many")
            pairs = zip(self, other, strict=True)
            return torch.tensor([None not in pair and compare(*pair) for pair in pairs]).bool()
        if other is None:
            return torch.tensor([compare(row, None) for row in self]).bool()
        if isinstance(other, list):
            return compare(list(self), other)
        if not isinstance(other, str | bytes):
            raise TypeError(f"cannot compare this column's rows with a {type(other).__name__}")
        kind = str if isinstance(other, str) else bytes
        if not all(row is None or isinstance(row, kind) for row in self):
            raise TypeError(f"cannot compare this column's rows with a {kind.__name__}")
        return torch.tensor([row is not None and compare(row, other) for row in self]).bool()


@dataclass(eq=False)
class NullableTensor:
    """A fixed-size column that may hold nulls, which are False in `valid`.

    `len`, `[i]` and iterating are about its rows. `==` and `!=` are False for nulls.
    """

    values: torch.Tensor
    valid: torch.Tensor
    """An entry for each row; or one for each value, in a column with nulls inside its rows."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        """One row, or None if it is null; or some rows, for a slice, indices or a mask."""
        if isinstance(index, slice | list) or getattr(index, "ndim", 0) > 0:
            return NullableTensor(self.values[index], self.valid[index])
        row = row_number(index)
        values, valid = self.values[row], self.valid[row]
        if valid.numel() and not valid.any():
            return None
        return NullableTensor(values, valid) if valid.ndim else values

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __eq__(self, other: object) -> Any:
        return self._compare(other, operator.eq)

    def __ne__(self, other: object) -> Any:
        return self._compare(other, operator.ne)

    def _compare(self, other: object, compare: Callable[[Any, Any], Any]) -> torch.Tensor:
        valid = self._valid_values()
        if isinstance(other, NullableTensor):
            valid, other = valid & other._valid_values(), other.values
        if not isinstance(other, torch.Tensor | int | float):
            raise TypeError(f"cannot compare numbers with a {type(other).__name__}; see .valid")
        return compare(self.values, other) & valid  # type: ignore[no-any-return]

    def _valid_values(self) -> torch.Tensor:
        return self.valid.reshape(self.valid.shape + (1,) * (self.values.ndim - self.valid.ndim))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a NullableTensor is no array: use its .values and .valid, or fill=")

    def to(self, *args: Any, **kwargs: Any) -> NullableTensor:
        """As `Tensor.to`. A new type applies to the values only."""
        values = self.values.to(*args, **kwargs)
        return NullableTensor(values, _follow(self.valid, values, kwargs))

    def pin_memory(self) -> NullableTensor:
        return NullableTensor(self.values.pin_memory(), self.valid.pin_memory())

    def tolist(self) -> list[Any]:
        """The rows as plain Python values, with None for nulls."""
        values, valid = self.values.tolist(), self.valid.cpu().numpy()
        if valid.ndim == 1:
            return with_nulls(values, valid)
        rows = masked(np.array(values, dtype=object), valid.any(tuple(range(1, valid.ndim))), valid)
        return with_nulls(rows.tolist(), ~null_rows(rows))


@dataclass(eq=False)
class RaggedTensor:
    """Lists of varying length: row i is `values[offsets[i]:offsets[i + 1]]`.

    `len`, `[i]` and iterating are about its rows.
    """

    values: torch.Tensor | NullableTensor | RaggedTensor
    offsets: torch.Tensor
    valid: torch.Tensor | None
    """False for null rows. None if the column has none."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        """One row, or None if it is null; or a slice of them. They share this memory."""
        if not isinstance(index, slice):
            row = range(len(self))[row_number(index)]
            if self.valid is not None and not self.valid[row]:
                return None
            return self.values[slice(*self.offsets[row : row + 2].tolist())]
        rows = range(len(self))[index]
        if rows.step != 1:
            raise IndexError("a RaggedTensor can be sliced only in steps of 1")
        stop = rows.start + len(rows)
        offsets = self.offsets[rows.start : stop + 1]
        valid = None if self.valid is None else self.valid[rows.start : stop]
        values = self.values[int(offsets[0]) : int(offsets[-1])]
        return RaggedTensor(values, offsets - offsets[0], valid)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a RaggedTensor cannot be compared: compare its .values, or .tolist()")

    @property
    def num_rows(self) -> int:
        return len(self)

    def row(self, index: int) -> Any:
        return self[index]

    def rows(self) -> list[Any]:
        return list(self)

    def tolist(self) -> list[Any]:
        """The rows as plain Python values, with None for nulls."""
        valid = None if self.valid is None else self.valid.cpu().numpy()
        return with_nulls(split(self.values.tolist(), self.offsets.tolist()), valid)

    def to(self, *args: Any, **kwargs: Any) -> RaggedTensor:
        """As `Tensor.to`. A new type applies to the values only."""
        values = self.values.to(*args, **kwargs)
        return self._with(values, lambda part: _follow(part, values, kwargs))

    def pin_memory(self) -> RaggedTensor:
        return self._with(self.values.pin_memory(), torch.Tensor.pin_memory)

    def pad(
        self, value: float = 0, length: int | None = None, side: Side = "right", multiple: int = 1
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """As `Ragged.pad`: the rows as one tensor, and a mask that is True on their values."""
        lengths = self.offsets.diff()
        most, width = padded_width(
            int(lengths.max()) if len(lengths) else 0, length, side, multiple
        )
        present: torch.Tensor | None = None
        if isinstance(self.values, RaggedTensor):
            items, present = self.values.pad(value, side=side)
        elif isinstance(self.values, NullableTensor):
            items, present = self.values.values, self.values.valid
        else:
            items = self.values
        if not items.is_floating_point() and items.dtype != torch.bool:
            check_fits(value, torch.iinfo(items.dtype))
        place = partial(_in_rows, offsets=self.offsets, most=most, width=width, side=side)
        padding = torch.tensor(value, dtype=items.dtype)
        if present is None:
            present = torch.ones(len(items), dtype=torch.bool, device=items.device)
        else:
            items = _typed(_signed(items).where(present, _signed(padding)), items.dtype)
        return place(items, padding=padding), place(present, padding=torch.tensor(False))

    def _with(self, values: Any, move: Callable[[torch.Tensor], torch.Tensor]) -> RaggedTensor:
        valid = None if self.valid is None else move(self.valid)
        return RaggedTensor(values, move(self.offsets), valid)


def _typed(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Even a view as its own type would cut it off from its gradient."""
    return tensor if tensor.dtype == dtype else tensor.view(dtype)


def _signed(tensor: torch.Tensor) -> torch.Tensor:
    return _typed(tensor, _SIGNED.get(tensor.dtype, tensor.dtype))


def _in_rows(
    items: torch.Tensor,
    offsets: torch.Tensor,
    padding: torch.Tensor,
    most: int,
    width: int,
    side: Side,
) -> torch.Tensor:
    """As `in_rows`, which serves wherever NumPy can see the memory."""
    if items.is_cpu and not (items.requires_grad or items.is_complex() or is_compiling()):
        bits = _BITS[items.itemsize]
        arrays = items.view(bits).numpy(), offsets.numpy(), padding.view(bits).numpy()
        return torch.from_numpy(in_rows(*arrays, most, width, side)).view(items.dtype)
    kept = offsets.diff().clamp(max=most)[:, None]
    places = torch.arange(width, device=items.device) - (0 if side == "right" else width - kept)
    mask = (places >= 0) & (places < kept)
    padded = _signed(padding).to(items.device).repeat(mask.shape + items.shape[1:])
    padded[mask] = _signed(items)[(offsets[:-1, None] + places)[mask]]
    return _typed(padded, items.dtype)


def _follow(part: torch.Tensor, values: Any, options: dict[str, Any]) -> torch.Tensor:
    """`part` on the device of `values`."""
    while not isinstance(values, torch.Tensor):
        values = values.values
    return part.to(
        values.device, **{key: options[key] for key in options.keys() & {"non_blocking", "copy"}}
    )


# So that torch.compile, FSDP and the like find the tensors inside.
for _form in (NullableTensor, RaggedTensor):
    _pytree.register_pytree_node(
        _form,
        lambda rows: (list(vars(rows).values()), type(rows)),
        lambda parts, form: form(*parts),
    )
