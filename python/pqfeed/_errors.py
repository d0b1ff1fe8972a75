"""Warnings, argument checks, and exceptions that are also the built-in ones callers catch."""

import operator
import sys
import warnings
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np


class Error(Exception):
    """What pqfeed raises. The message names the file, the place in it and the cause."""


class UsageError(Error, ValueError):
    """A bad argument, or a saved state that does not fit."""


class NotFoundError(Error, FileNotFoundError):
    """No such file, folder, bucket or object."""


class StorageError(Error, OSError):
    """Storage failed or refused."""


class ChangedError(StorageError):
    """A file changed after it was listed."""


class CorruptError(Error, ValueError):
    """A file is not valid Parquet."""


class UnsupportedError(Error, ValueError):
    """Valid Parquet that cannot be delivered as samples, or files that disagree."""


class BudgetError(Error, MemoryError):
    """The memory budget is too small."""


class ForkError(Error, RuntimeError):
    """An iterator was used in a forked child, which has none of its threads."""


class TableNeedsPlan(Exception):
    """From the core, with a table's format and folder. It never reaches the user."""


def whole_number(name: str, value: SupportsIndex, least: int = 0, bits: int = 63) -> int:
    """Returns an argument as an int that the extension can take, or says what is wrong with it."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise UsageError(f"{name} must be at least {least}, not {number}")
    if number >> bits:
        raise UsageError(f"{name} must be below 2**{bits}, not {number}")
    return number


def row_number(index: Any) -> int:
    """`operator.index`, but not of a boolean or a null, which that would take for 0 or 1."""
    if type(index) is not int and not isinstance(index, np.integer):
        if isinstance(index, bool) or str(getattr(index, "dtype", "")).endswith("bool"):
            raise TypeError("a boolean is not an index; Dataset.select takes a mask")
        if index is None or np.ma.is_masked(index):
            raise UsageError("a null is not an index")
    return operator.index(index)


def names(argument: str, value: Iterable[str]) -> list[str]:
    """Column names as a list. A lone string is one name."""
    result = [value] if isinstance(value, str) else list(value)
    if not all(isinstance(name, str) for name in result):
        raise TypeError(f"{argument} must hold column names, not {result!r}")
    return result


def warn(message: str) -> None:
    """Warns at the line that called into the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
