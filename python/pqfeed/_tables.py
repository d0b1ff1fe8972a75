"""One version of a Delta or Iceberg table, in a form that can be pickled and given to the core."""

from __future__ import annotations

import datetime
import os
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import UnsupportedError
from ._native import core

Steps: TypeAlias = tuple[tuple[str, str], ...]

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class ValueType(NamedTuple):
    dtype: str
    temporal: str = ""
    uuid: bool = False
    refusal: str = ""

    def encode(self, value: Any) -> bytes | None:
        """One value as the bytes that a batch has for it."""
        if value is None or self.refusal:
            return None
        if isinstance(value, uuid.UUID):
            return value.bytes
        if self.dtype in ("string", "binary"):
            return value.encode() if isinstance(value, str) else bytes(value)
        if isinstance(value, datetime.datetime):
            offset = value.utcoffset() or datetime.timedelta()
            value = (value.replace(tzinfo=None) - _EPOCH - offset) // _MICROSECOND
            value *= 1000 if "[ns" in self.temporal else 1
        elif isinstance(value, datetime.date):
            value = (value - _EPOCH.date()).days
        elif isinstance(value, datetime.time):
            value = (datetime.datetime.combine(_EPOCH, value) - _EPOCH) // _MICROSECOND
        return np.array(float(value) if "float" in self.dtype else int(value), self.dtype).tobytes()


def type_named(name: str, types: dict[str, ValueType]) -> ValueType:
    """Both formats write a decimal as decimal(9,2)."""
    if name.startswith("decimal("):
        return ValueType("float64" if int(name[name.index(",") + 1 : -1]) else "int64")
    if name == "variant":
        return ValueType("binary", refusal="is a VARIANT, which pqfeed does not decode")
    return types.get(name, ValueType("binary", refusal=f"has the unknown type {name}"))


class TableColumn(NamedTuple):
    """A leaf of the schema. TablePlan::Column in the core explains the fields."""

    path: Steps
    type: ValueType
    field_ids: Sequence[int | None]
    stored_names: Sequence[Sequence[str]]
    is_partition: bool = False
    constants: Sequence[bytes | None] = ()


class TableFile(NamedTuple):
    path: str
    deleted: bytes = b""


class TablePlan(NamedTuple):
    format: str
    root: str
    version: int
    columns: list[TableColumn]
    files: list[TableFile]

    def native(self) -> core.TablePlan:
        paths = [os.fsencode(file.path) for file in self.files]
        order = sorted(range(len(paths)), key=paths.__getitem__)
        columns = [
            (
                column.path,
                *column.type,
                column.field_ids,
                ["".join(f"{name}\0" for name in names) for names in column.stored_names],
                column.is_partition,
                [column.constants[index] for index in order] if column.constants else [],
            )
            for column in self.columns
        ]
        files = [(paths[index], self.files[index].deleted) for index in order]
        return core.TablePlan(self.format, os.fsencode(self.root), self.version, columns, files)


def packed(deleted: NDArray[np.bool_]) -> bytes:
    return np.packbits(deleted, bitorder="little").tobytes().rstrip(b"\0")


def own_address(location: str) -> str:
    """A table's location, whose escapes have been decoded, as pqfeed writes it."""
    scheme, _, rest = location.partition(":")
    if scheme in ("s3", "s3a", "s3n"):
        return f"s3:{rest}"
    if scheme in ("gs", "gcs", "az", "azure", "abfs", "abfss", "hf"):
        return location
    if scheme != "file" and rest.startswith("//"):
        raise UnsupportedError(f"the table has files in {scheme}://, which pqfeed cannot read")
    return os.path.abspath("/" + rest.lstrip("/") if scheme == "file" else location)


def as_root(location: str) -> str:
    """As RealFolder in the core gives it."""
    address = own_address(location)
    return (address if "://" in address else os.path.realpath(address)).rstrip("/") + "/"
