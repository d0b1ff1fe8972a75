"""Columns in other types than the files have: casts, fills, codes and stacks."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._errors import UsageError, names, whole_number
from ._native import core
from ._values import Value, native_values


@dataclass(frozen=True, init=False)
class Stack:
    """Scalar columns to deliver as one matrix, with a column for each name in the order given.

    Args:
        names: The columns. One comes on its own as well only if `columns` names it.
        dtype: The matrix's type.
        fill: Delivered in place of nulls, which are an error without it.
    """

    names: tuple[str, ...]
    dtype: str
    fill: float | None

    def __init__(
        self, names: Iterable[str], dtype: DTypeLike = "float32", fill: float | None = None
    ) -> None:
        object.__setattr__(self, "names", _stacked(names))
        object.__setattr__(self, "dtype", _type_name("dtype", dtype))
        object.__setattr__(self, "fill", None if fill is None else _exact("fill", fill))


class Conversions:
    """The `cast`, `fill`, `stack` and `codes` arguments of a dataset, checked."""

    def __init__(
        self,
        cast: Mapping[str, DTypeLike] | None = None,
        fill: Mapping[str, float] | None = None,
        stack: Mapping[str, Stack] | None = None,
        codes: Mapping[str, Iterable[Any] | int] | None = None,
    ) -> None:
        self.types = {name: _type_name(f"cast[{name!r}]", to) for name, to in _items("cast", cast)}
        self.fills = {name: _exact(f"fill[{name!r}]", to) for name, to in _items("fill", fill)}
        self.codes = {name: _codes(f"codes[{name!r}]", to) for name, to in _items("codes", codes)}
        self.stacks: dict[str, Stack] = dict(_items("stack", stack))
        for name, value in self.stacks.items():
            if not isinstance(value, Stack):
                raise TypeError(f"stack[{name!r}] must be a pqfeed.Stack, not {value!r}")

    def native(self) -> dict[str, Any]:
        types = {name: core.DType[to] for name, to in self.types.items()}
        return {
            "casts": [
                core.Cast(name, types.get(name), self.fills.get(name))
                for name in self.types | self.fills
            ],
            "codes": [core.Codes(name, *codes) for name, codes in self.codes.items()],
            "stacks": [
                core.Stack(name, list(stack.names), core.DType[stack.dtype], stack.fill)
                for name, stack in self.stacks.items()
            ],
        }


def _items(argument: str, value: Mapping[str, Any] | None) -> Iterable[tuple[str, Any]]:
    if not isinstance(value, Mapping | None):
        raise TypeError(f"{argument} must be a dict by column name, not {value!r}")
    names(argument, value or ())
    return (value or {}).items()


def _codes(argument: str, given: Any) -> tuple[list[Value], int]:
    """The values, or the number of buckets."""
    if isinstance(given, numbers.Integral) and not isinstance(given, bool):
        return [], whole_number(argument, given, 1)
    if isinstance(given, set | frozenset | Mapping):
        raise TypeError(f"{argument} takes a list, whose order gives the codes; not {type(given)}")
    values = native_values(argument, given)
    if not values:
        raise UsageError(f"{argument} is empty: list some values, or give a number of buckets")
    return values, 0


def _stacked(columns: Iterable[str]) -> tuple[str, ...]:
    stacked = tuple(names("a Stack", columns))
    if not stacked:
        raise UsageError("a Stack needs at least one column")
    return stacked


def _type_name(argument: str, dtype: Any) -> str:
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    try:
        name = None if dtype is None else np.dtype(dtype).name
    except TypeError:
        name = None
    if name is None or name not in core.DType.__members__:
        known = ", ".join(core.DType.__members__)
        raise UsageError(f"{argument} must be one of {known}; not {dtype!r}")
    return str(name)


def _exact(argument: str, value: float) -> float:
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"{argument} must be a number, not {value!r}")
    number = value.item() if isinstance(value, np.generic) else value
    if float(number) != number and not math.isnan(number):
        raise UsageError(f"{argument} must be a number that float64 holds exactly, not {value}")
    return float(number)
