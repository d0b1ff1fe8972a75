"""Checks filters, which are lists of conditions as in pyarrow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from ._errors import UsageError
from ._values import Value, native_value, native_values

Condition: TypeAlias = tuple[str | tuple[str, ...], str, Any]
Filters: TypeAlias = Sequence[Condition] | Sequence[Sequence[Condition]]
NativeCondition: TypeAlias = tuple[bytes, int, list[Value]]

_OPERATORS = {"=": 0, "==": 0, "!=": 1, "<": 2, "<=": 3, ">": 4, ">=": 5, "in": 6, "not in": 7}
_EXAMPLE = "such as [('score', '>=', 3)], or a list of such lists for OR"


def native_filter(filters: Filters) -> list[list[NativeCondition]]:
    if not isinstance(filters, list | tuple):
        raise TypeError(f"filters must be a list of conditions {_EXAMPLE}; not {filters!r}")
    if _is_condition(filters):
        raise UsageError(f"filters must be a list of conditions: write [{filters!r}]")
    terms: Sequence[Any] = [filters] if filters and _is_condition(filters[0]) else filters
    if not terms or not all(isinstance(term, list | tuple) and term for term in terms):
        raise UsageError(f"filters must be a list of conditions {_EXAMPLE}; not {filters!r}")
    return [[_condition(item) for item in term] for term in terms]


def _is_condition(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[1], str)


def _condition(item: Any) -> NativeCondition:
    if not _is_condition(item):
        raise UsageError(f"a filter's condition is (column, operator, value), not {item!r}")
    column, operator, value = item
    if isinstance(column, tuple) and all(isinstance(step, str) for step in column):
        column = ".".join(column)
    if not isinstance(column, str):
        raise TypeError(f"a filter's column must be a name, not {column!r}")
    if operator not in _OPERATORS:
        raise UsageError(f"a filter's operator is one of {list(_OPERATORS)}, not {operator!r}")
    place = f"the filter {column!r} {operator}"
    in_set = operator.endswith("in")
    values = native_values(place, value) if in_set else [native_value(place, value)]
    return column.encode(errors="surrogateescape"), _OPERATORS[operator], values
