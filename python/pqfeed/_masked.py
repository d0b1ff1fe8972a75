"""Columns of numbers that may hold nulls."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ._errors import UsageError
from ._native import core

if TYPE_CHECKING:
    from ._core import _Mask

_NEW_MASKED_ARRAY = vars(np.ma.MaskedArray([0], mask=np.array([False]), copy=False))

# NumPy's functions that take what lies under a mask for a value.
_IGNORE_MASKS = frozenset(
    [
        *("append", "block", "column_stack", "concatenate", "dstack", "hstack", "stack", "vstack"),
        *("compress", "delete", "diag", "diagflat", "ediff1d", "setdiff1d"),
        *("argpartition", "partition", "cumulative_prod", "cumulative_sum", "nanquantile", "ptp"),
        *("broadcast_arrays", "broadcast_to", "copy", "copyto", "insert", "pad"),
        *("choose", "select", "sliding_window_view", "where"),
        *("packbits", "save", "savetxt", "savez", "savez_compressed"),
        *("array_equal", "count_nonzero", "digitize", "isin", "lexsort", "searchsorted"),
        *("bincount", "histogram", "histogram_bin_edges", "histogram2d", "histogramdd"),
        *("corrcoef", "cov", "interp", "median", "percentile", "quantile"),
        *("convolve", "correlate", "cross", "dot", "einsum", "inner", "kron", "norm", "outer"),
        *("lstsq", "pinv", "polyval", "qr", "svd", "tensordot", "vdot"),
    ]
)


class _Unmasked(np.ndarray[Any, Any]):
    """An array whose class can be changed."""


class _RefusingShape:
    def __len__(self) -> int:
        return 1

    def __getitem__(self, _: int) -> NoReturn:
        raise _refusal("a tensor")


def _false_for_nulls(compare: Callable[[Any, Any], Any]) -> Any:
    """Indexing with a comparison's result ignores its mask, and would pick the null rows."""

    def method(self: Any, other: Any) -> Any:
        result = compare(self, other)
        # numpy.unique and the like count on NumPy's own values under the mask.
        is_numpy = sys._getframe(1).f_globals.get("__name__", "").startswith("numpy.")
        if not is_numpy and isinstance(result, np.ma.MaskedArray) and result.ndim:
            np.copyto(result.data, False, where=result.mask)
        return result

    return method


class Masked(np.ma.MaskedArray[Any, Any]):
    """A masked array that refuses the conversions which would turn its nulls into numbers."""

    __eq__ = _false_for_nulls(np.ma.MaskedArray.__eq__)
    __ne__ = _false_for_nulls(np.ma.MaskedArray.__ne__)
    __lt__ = _false_for_nulls(np.ma.MaskedArray.__lt__)
    __le__ = _false_for_nulls(np.ma.MaskedArray.__le__)
    __gt__ = _false_for_nulls(np.ma.MaskedArray.__gt__)
    __ge__ = _false_for_nulls(np.ma.MaskedArray.__ge__)

    def __dlpack__(self, *arguments: Any, **options: Any) -> Any:
        _refuse_nulls(self, "DLPack")
        return self.data.__dlpack__(*arguments, **options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """All that `torch.tensor` and `as_tensor` ask an array. They ignore an error from here."""
        if not np.ma.is_masked(self):
            raise AttributeError("__cuda_array_interface__")
        return {"shape": _RefusingShape()}

    def __buffer__(self, flags: int) -> memoryview:
        _refuse_nulls(self, "a buffer")
        return memoryview(self.data)

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        _refuse_nulls(self, "a plain array")
        return self.data.__array__(*arguments, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        # NumPy's own code for masked arrays deals with the mask apart.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if function.__name__ in _IGNORE_MASKS and not caller.startswith("numpy.ma"):
            for array in _arrays_among([*arguments, *options.values()]):
                _refuse_nulls(array, f"numpy.{function.__name__}")
        return super().__array_function__(function, types, arguments, options)

    def tobytes(self, fill_value: Any = None, order: Any = "C") -> bytes:  # type: ignore[override]
        if fill_value is None:
            _refuse_nulls(self, "tobytes")
        return bytes(self.filled(fill_value).tobytes(order))

    def item(self, *index: Any) -> Any:
        return None if np.ma.getmaskarray(self).item(*index) else self.data.item(*index)

    def __reduce__(self) -> Any:
        mask = np.ma.getmaskarray(self)
        if self.ndim == 0:
            return np.ma.MaskedArray, (self.data, mask)
        return masked, (self.data, ~null_rows(self), None if null_values(self) is None else ~mask)


def masked(values: NDArray[Any], valid: _Mask, value_valid: _Mask) -> NDArray[Any]:
    """`values` with its null rows and its null values masked."""
    mask = None if valid is None else ~valid
    if mask is not None and values.ndim > 1:  # a view, since a real mask costs a byte a value
        mask = np.broadcast_to(mask.reshape((-1,) + (1,) * (values.ndim - 1)), values.shape)
    if value_valid is not None:
        mask = ~value_valid.reshape(values.shape) | (False if mask is None else mask)
    if mask is None:
        return values
    rows = core.new_masked(values, mask)
    if values.ndim > 1:  # the mask alone cannot tell a null row from a row of nulls
        rows._null_rows = np.zeros(len(values), np.bool_) if valid is None else ~valid
        rows._optinfo["by_value"] = value_valid is not None
    return rows  # type: ignore[no-any-return]


def null_rows(rows: NDArray[Any]) -> NDArray[np.bool_]:
    """True for each null row of a masked column."""
    if hasattr(rows, "_null_rows"):
        return rows._null_rows  # type: ignore[no-any-return]
    mask = np.ma.getmaskarray(rows)
    if not mask.size:
        return np.zeros(len(rows), np.bool_)
    return np.asarray(mask.all(axis=tuple(range(1, rows.ndim))))


def null_values(rows: NDArray[Any]) -> _Mask:
    """The mask of a tensor column that is masked value by value; else None."""
    if rows.ndim < 2 or not isinstance(rows, np.ma.MaskedArray):
        return None
    mask = np.ma.getmaskarray(rows)
    if rows._optinfo.get("by_value"):  # type: ignore[attr-defined]
        return mask
    return mask if any(mask.strides[1:]) and mask[~null_rows(rows)].any() else None


def _arrays_among(values: Iterable[Any]) -> Iterable[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _arrays_among(value)
        elif isinstance(value, Masked):
            yield value


def _refuse_nulls(rows: NDArray[Any], target: str) -> None:
    if np.ma.is_masked(rows):
        raise _refusal(target)


def _refusal(target: str) -> UsageError:
    return UsageError(
        f"this column holds nulls, which {target} would take for numbers. Use "
        "pqfeed.torch.to_tensors or numpy.ma, which keep the mask; or replace the nulls, "
        "with .filled(number) or the dataset's fill="
    )
