"""The values of filters and codes, in the few forms that native code takes."""

from __future__ import annotations

import datetime as dt
import decimal
import enum
import numbers
import uuid
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

Value: TypeAlias = bool | int | float | bytes | bytearray | str | tuple[int, int, int] | None
"""A `str` is an exact decimal, a `bytearray` a UUID, and a tuple `(_Time, seconds, ns)`."""

_EPOCH = dt.datetime(1970, 1, 1)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class _Time(enum.IntEnum):
    DATE = 0
    LOCAL = 1
    INSTANT = 2
    TIME_OF_DAY = 3
    DURATION = 4


def native_value(place: str, value: Any) -> Value:
    """`place` says in a message where the value was given."""
    if hasattr(value, "as_py"):
        return _from_arrow(place, value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _from_numpy(value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value is np.ma.masked or type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value) if -(2**63) <= int(value) < 2**64 else str(int(value))
    if isinstance(value, float):
        return float(value)
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, uuid.UUID):
        return bytearray(value.bytes)
    if isinstance(value, decimal.Decimal):
        return str(value) if value.is_finite() else float(value)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _from_datetime(value)
    raise TypeError(f"{place} takes numbers, strings, bytes, dates and times, not {value!r}")


def native_values(place: str, values: Any) -> list[Value]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{place} takes a list of values, not {values!r}")
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return list(values.tolist())
    converted = [native_value(place, value) for value in values]
    # Each process has a set of strings in an order of its own.
    return sorted(converted, key=repr) if isinstance(values, set | frozenset) else converted


def _from_arrow(place: str, scalar: Any) -> Value:
    """Without pandas, `as_py` loses nanoseconds."""
    if getattr(scalar.type, "unit", None) != "ns" or not scalar.is_valid:
        return native_value(place, scalar.as_py())
    name = str(scalar.type)
    kind = _Time.DURATION if name.startswith("duration") else _Time.TIME_OF_DAY
    if name.startswith("timestamp"):
        kind = _Time.INSTANT if scalar.type.tz else _Time.LOCAL
    return _time(kind, scalar.value)


def _from_numpy(value: np.datetime64 | np.timedelta64) -> Value:
    if np.isnat(value):
        return None
    is_point = isinstance(value, np.datetime64)
    unit = np.datetime_data(value.dtype)[0]
    kind = _Time.DATE if unit in ("Y", "M", "W", "D") else _Time.LOCAL
    unit = unit if unit in _NANOSECONDS else "s" if unit not in ("ps", "fs", "as") else "ns"
    count = int(value.astype(f"{'M' if is_point else 'm'}8[{unit}]").astype(np.int64))
    return _time(kind if is_point else _Time.DURATION, count * _NANOSECONDS[unit])


def _from_datetime(value: dt.date | dt.time | dt.timedelta) -> Value:
    """pandas' subclasses have nanoseconds."""
    extra = getattr(value, "nanosecond", 0) + getattr(value, "nanoseconds", 0)
    if isinstance(value, dt.timedelta):
        kind, span = _Time.DURATION, value
    elif isinstance(value, dt.time):
        kind, span = _Time.TIME_OF_DAY, dt.datetime.combine(_EPOCH, value, None) - _EPOCH
    elif isinstance(value, dt.datetime):
        offset = value.utcoffset()
        kind = _Time.LOCAL if offset is None else _Time.INSTANT
        span = dt.datetime.combine(value.date(), value.time()) - _EPOCH - (offset or dt.timedelta())
    else:
        kind, span = _Time.DATE, value - _EPOCH.date()
    microseconds = (span.days * 86_400 + span.seconds) * 10**6 + span.microseconds
    return _time(kind, microseconds * 1000 + extra)


def _time(kind: _Time, nanoseconds: int) -> Value:
    return (int(kind), *divmod(nanoseconds, 10**9))
