"""Finds the planner of a table's format, whose library is an optional extra."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ._errors import Error, ForkError, UnsupportedError
from ._tables import TablePlan

_LIBRARIES = {"Delta": "deltalake", "Iceberg": "pyiceberg"}
_CLASSES = {("deltalake", "DeltaTable"): "Delta", ("pyiceberg", "Table"): "Iceberg"}


def format_of(source: object) -> str | None:
    """Whether this is one of the libraries' table objects, found without importing them."""
    for kind in type(source).__mro__:
        if found := _CLASSES.get((kind.__module__.partition(".")[0], kind.__name__)):
            return found
    return None


def s3_options_of(table: object, table_format: str) -> dict[str, Any]:
    """The fields of S3Options that a table object was opened with."""
    options: dict[str, Any] = _planner(table, table_format).s3_options_of(table)
    return options


def plan_table(table: object, table_format: str, version: Any, s3: Mapping[str, Any]) -> TablePlan:
    """`table` is a library's object, or a path."""
    planner = _planner(table, table_format)
    failure = f"{_name(table)}: {_LIBRARIES[table_format]} cannot read this {table_format} table"
    failure += "" if version is None else f" at version {version!r}"
    try:
        plan: TablePlan = planner.plan(table, version, s3)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise UnsupportedError(f"{failure}: {error}") from error
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        if "fork" not in str(error).lower():
            raise UnsupportedError(f"{failure}: {error}") from error
        raise ForkError(
            f"{failure} in a forked process; open the dataset before the fork, and pass it on"
        ) from error
    return plan


def _name(table: object) -> str:
    return table if isinstance(table, str) else f"the {type(table).__name__} given"


def _planner(table: object, table_format: str) -> ModuleType:
    try:
        return importlib.import_module(f"._{table_format.lower()}", __package__)
    except ImportError as error:
        raise UnsupportedError(
            f"{_name(table)}: {table_format} tables need {_LIBRARIES[table_format]}; "
            f"pip install 'pqfeed[{table_format.lower()}]' ({error})"
        ) from error
