"""The exceptions. Each is also the built-in one that Python code would catch."""

import operator
from typing import SupportsIndex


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
    """A file is not valid Parquet, or the files disagree."""


class UnsupportedError(Error, ValueError):
    """Valid Parquet that cannot be delivered as samples."""


class BudgetError(Error, MemoryError):
    """The memory budget is too small."""


class ForkError(Error, RuntimeError):
    """An iterator was used in a forked child, which has none of its threads."""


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
