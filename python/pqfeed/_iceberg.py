"""Plans the reading of an Iceberg table, with pyiceberg."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.table import FileScanTask, Table
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType
from pyroaring import BitMap64

from ._dataset import Dataset, S3Options
from ._errors import CorruptError, NotFoundError, UnsupportedError
from ._iceberg_folder import FolderIO, open_table
from ._tables import (
    Steps,
    TableColumn,
    TableFile,
    TablePlan,
    ValueType,
    as_root,
    own_address,
    packed,
    type_named,
)

# By the path that the table has for a data file.
Positions: TypeAlias = dict[str, NDArray[np.int64]]

_TYPES = {
    "boolean": ValueType("bool"),
    "int": ValueType("int32"),
    "long": ValueType("int64"),
    "float": ValueType("float32"),
    "double": ValueType("float64"),
    "string": ValueType("string"),
    "binary": ValueType("binary"),
    "fixed": ValueType("binary"),
    "geometry": ValueType("binary"),
    "geography": ValueType("binary"),
    "uuid": ValueType("binary", uuid=True),
    "date": ValueType("int32", "date32[day]"),
    "time": ValueType("int64", "time64[us]"),
    "timestamp": ValueType("int64", "timestamp[us]"),
    "timestamptz": ValueType("int64", "timestamp[us, tz=UTC]"),
    "timestamp_ns": ValueType("int64", "timestamp[ns]"),
    "timestamptz_ns": ValueType("int64", "timestamp[ns, tz=UTC]"),
    "unknown": ValueType("int32"),
}
_VECTOR_MAGIC = bytes.fromhex("d1d33964")


def s3_options_of(table: Table) -> dict[str, Any]:
    fields = ("endpoint_url", "region", "access_key_id", "secret_access_key", "session_token")
    given = table.io.properties
    return {
        name: given[key]
        for name in fields
        for prefix in ("client", "s3")
        if (key := f"{prefix}.{name.removesuffix('_url').replace('_', '-')}") in given
    }


def plan(table: Table | str, version: Any, s3: Mapping[str, Any]) -> TablePlan:
    if isinstance(table, str):
        table = open_table(table, s3)
    address = table.io.address if isinstance(table.io, FolderIO) else own_address
    root = table.io.root if isinstance(table.io, FolderIO) else as_root(table.location())
    if version is None:
        snapshot = table.current_snapshot()
    elif isinstance(version, str):
        snapshot = table.snapshot_by_name(version)
    else:
        snapshot = table.snapshot_by_id(operator.index(version))
    if snapshot is None:
        newest = [str(one.snapshot_id) for one in table.snapshots()[::-1][:5]]
        raise NotFoundError(
            f"{root}: the table has no snapshot {version!r}; its newest are {', '.join(newest)}"
            if newest
            else f"{root}: the table has no rows"
        )
    # The current version has the current schema, which may be newer than its snapshot.
    scan = table.scan(snapshot_id=None if version is None else snapshot.snapshot_id)
    tasks = list(scan.plan_files())
    deletes = _Deletes(table, address, S3Options(**s3))
    files = []
    for task in tasks:
        _require_parquet(task.file)
        files.append(TableFile(address(task.file.file_path), deletes.of(task)))
    partitions = _partition_values(table, tasks)
    mapping = table.name_mapping()
    aliases = dict(_aliases(mapping or ()))
    columns = []
    for leaf, field in _leaves(scan.projection().as_struct(), (), [()], (), aliases):
        values = [own.get(field.field_id, field.initial_default) for own in partitions]
        constants = [leaf.type.encode(value) for value in values]
        in_spec = [field.field_id in own for own in partitions]
        is_partition = all(in_spec) and len(leaf.path) == 1
        has_values = any(in_spec) or field.initial_default is not None
        columns.append(
            leaf._replace(is_partition=is_partition, constants=constants if has_values else ())
        )
    return TablePlan("Iceberg", root, snapshot.snapshot_id, columns, files)


def _require_parquet(file: DataFile) -> None:
    if file.file_format != FileFormat.PARQUET:
        raise UnsupportedError(
            f"{file.file_path} is {file.file_format.name}, and pqfeed reads only Parquet"
        )


def _partition_values(table: Table, tasks: list[FileScanTask]) -> list[dict[int, Any]]:
    """For each file, by field id."""
    specs = table.specs()
    return [
        {
            field.source_id: task.file.partition[position]
            for position, field in enumerate(specs[task.file.spec_id].fields)
            if isinstance(field.transform, IdentityTransform)
        }
        for task in tasks
    ]


def _aliases(fields: Iterable[MappedField]) -> Iterator[tuple[int | None, list[str]]]:
    for field in fields:
        yield field.field_id, field.names
        yield from _aliases(field.fields)


def _leaves(
    kind: IcebergType,
    path: Steps,
    stored: Sequence[tuple[str, ...]],
    fields: tuple[NestedField | None, ...],
    aliases: Mapping[int | None, list[str]],
) -> Iterator[tuple[TableColumn, NestedField]]:
    """Each with the innermost member of a struct that it lies in."""
    if isinstance(kind, StructType):
        for member in kind.fields:
            names = [(*one, name) for one in stored for name in aliases.get(member.field_id, ())]
            steps = (*path, ("field", member.name))
            yield from _leaves(member.field_type, steps, names, (*fields, member), aliases)
    elif isinstance(kind, ListType):
        yield from _leaves(kind.element_type, (*path, ("list", "")), stored, fields, aliases)
    elif isinstance(kind, MapType):
        for name, inner in (("key", kind.key_type), ("value", kind.value_type)):
            steps = (*path, ("map", ""), ("field", name))
            yield from _leaves(
                inner, steps, [(*one, name) for one in stored], (*fields, None), aliases
            )
    else:
        name = str(kind)
        name = name if name.startswith("decimal") else name.partition("[")[0].partition("(")[0]
        ids = [None if field is None else field.field_id for field in fields]
        innermost = next(field for field in reversed(fields) if field is not None)
        yield TableColumn(path, type_named(name, _TYPES), ids, stored), innermost


class _Deletes:
    """Reads each delete file once, however many data files it covers."""

    def __init__(self, table: Table, address: Callable[[str], str], s3: S3Options) -> None:
        self._table = table
        self._address = address
        self._s3 = s3
        self._read: dict[str, Positions] = {}

    def of(self, task: FileScanTask) -> bytes:
        path = task.file.file_path
        vectors = [file for file in task.delete_files if file.file_format == FileFormat.PUFFIN]
        # A deletion vector supersedes files of positions.
        found = self._positions(vectors, path) or self._positions(task.delete_files, path)
        if not found:
            return b""
        positions = np.concatenate(found)
        if ((positions < 0) | (positions >= task.file.record_count)).any():
            raise CorruptError(f"{path}: the table deletes rows that the file does not have")
        deleted = np.zeros(task.file.record_count, np.bool_)
        deleted[positions] = True
        return packed(deleted)

    def _positions(self, files: Iterable[DataFile], path: str) -> list[NDArray[np.int64]]:
        found = []
        for file in files:
            if file.file_path not in self._read:
                is_puffin = file.file_format == FileFormat.PUFFIN
                self._read[file.file_path] = (self._vectors if is_puffin else self._rows)(file)
            if path in self._read[file.file_path]:
                found.append(self._read[file.file_path][path])
        return found

    def _vectors(self, file: DataFile) -> Positions:
        with self._table.io.new_input(file.file_path).open() as stream:
            puffin = PuffinFile(stream.read())
        positions = {}
        for blob in puffin.footer.blobs:
            if blob.type == "deletion-vector-v1":
                framed = puffin.get_blob_payload(blob)
                vector, checksum = framed[4:-4], int.from_bytes(framed[-4:], "big")
                if not vector.startswith(_VECTOR_MAGIC) or zlib.crc32(vector) != checksum:
                    raise CorruptError(f"{file.file_path}: a deletion vector is damaged")
                rows = BitMap64.deserialize(vector[4:]).to_array()
                positions[blob.properties["referenced-data-file"]] = np.frombuffer(rows, np.int64)
        return positions

    def _rows(self, file: DataFile) -> Positions:
        """They are sorted by path, so each batch has a few stretches of one path."""
        _require_parquet(file)
        parts: dict[str, list[NDArray[np.int64]]] = {}
        address = self._address(file.file_path)
        with Dataset([address], ["file_path", "pos"], s3=self._s3) as deletes:
            for first in range(0, len(deletes), 2**16):
                batch = deletes[first : first + 2**16]
                paths = np.array(batch["file_path"].tolist(), object)
                starts = [0, *(np.flatnonzero(paths[1:] != paths[:-1]) + 1)]
                stretches = np.split(np.array(batch["pos"], np.int64), starts[1:])
                for start, stretch in zip(starts, stretches, strict=True):
                    parts.setdefault(paths[start], []).append(stretch)
        return {path: np.concatenate(stretches) for path, stretches in parts.items()}
