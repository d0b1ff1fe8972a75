"""Plans the reading of a Delta table, with deltalake."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import numpy as np
from arro3.core import list_flatten, list_offsets
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from ._errors import CorruptError, NotFoundError, UnsupportedError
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

_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantType",
}
_TYPES = {
    "boolean": ValueType("bool"),
    "byte": ValueType("int8"),
    "short": ValueType("int16"),
    "integer": ValueType("int32"),
    "long": ValueType("int64"),
    "float": ValueType("float32"),
    "double": ValueType("float64"),
    "string": ValueType("string"),
    "binary": ValueType("binary"),
    "date": ValueType("int32", "date32[day]"),
    "timestamp": ValueType("int64", "timestamp[us, tz=UTC]"),
    "timestamp_ntz": ValueType("int64", "timestamp[us]"),
    "void": ValueType("int32"),
}
# By the fields of S3Options.
_STORAGE_OPTIONS = {
    "endpoint_url": "aws_endpoint_url",
    "region": "aws_region",
    "access_key_id": "aws_access_key_id",
    "secret_access_key": "aws_secret_access_key",
    "session_token": "aws_session_token",
}


def s3_options_of(table: DeltaTable) -> dict[str, Any]:
    given = {
        key.lower().removeprefix("aws_").removesuffix("_url"): value
        for key, value in (table._storage_options or {}).items()
    }
    names = {name: name.removesuffix("_url") for name in _STORAGE_OPTIONS}
    return {name: given[short] for name, short in names.items() if short in given}


def plan(table: DeltaTable | str, version: Any, s3: Mapping[str, Any]) -> TablePlan:
    version = None if version is None else operator.index(version)
    if isinstance(table, str):
        table = _load(table, version, _storage_options(s3) if table.startswith("s3://") else None)
    elif version not in (None, table.version()):
        table = _load(table.table_uri, version, table._storage_options)
    uri = _decoded(table.table_uri)
    root = as_root(uri)
    for feature in table.protocol().reader_features or ():
        if feature.removesuffix("-preview") not in _READER_FEATURES:
            raise UnsupportedError(f"{root}: pqfeed cannot honour the table's feature {feature}")

    def address(path: str) -> str:
        decoded = _decoded(path)
        if ":/" in path or path.startswith("/"):
            decoded = own_address(decoded)
            inside = os.path.join(own_address(uri), "")
            return root + decoded.removeprefix(inside) if decoded.startswith(inside) else decoded
        return root + decoded

    actions = table.get_add_actions(flatten=False)

    def column(name: str) -> list[Any]:
        there = name in actions.column_names and actions.num_rows > 0
        return list(actions.column(name).to_pylist()) if there else [None] * actions.num_rows

    vectors = column("deletion_vector")
    deleted = dict(_deleted_rows(table)) if any(vectors) else {}
    deleted = {address(path): rows for path, rows in deleted.items()}
    files = []
    for path, vector in zip(map(address, column("path")), vectors, strict=True):
        count, bits = deleted.get(path, (0, b""))
        if count != (vector["cardinality"] if vector else 0):
            raise CorruptError(f"{path}: its deletion vector does not hold what the log counts")
        files.append(TableFile(path, bits))

    metadata = table.metadata()
    mode = metadata.configuration.get("delta.columnMapping.mode", "none")
    partitions = column("partition")
    columns = []
    for leaf in _leaves(json.loads(table.schema().to_json()), (), (), (), mode):
        name = leaf.path[0][1]
        if name in metadata.partition_columns:
            values = [leaf.type.encode(partition[name]) for partition in partitions]
            leaf = TableColumn(leaf.path, leaf.type, (), (), True, values)
        columns.append(leaf)
    return TablePlan("Delta", root, table.version(), columns, files)


def _load(uri: str, version: int | None, options: dict[str, str] | None) -> DeltaTable:
    try:
        return DeltaTable(uri, version, options)
    except DeltaError:
        if version is not None and not 0 <= version <= (
            latest := _load(uri, None, options).version()
        ):
            raise NotFoundError(
                f"{uri}: the table has no version {version}; its latest is {latest}"
            ) from None
        raise


def _decoded(uri: str) -> str:
    return unquote(uri, errors="surrogateescape")


def _storage_options(s3: Mapping[str, Any]) -> dict[str, str]:
    options = {key: s3[name] for name, key in _STORAGE_OPTIONS.items() if s3.get(name)}
    variables = [os.environ.get(name) for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")]
    if endpoint := next(filter(None, [s3.get("endpoint_url"), *variables]), None):
        options["aws_endpoint_url"] = endpoint
        options["aws_allow_http"] = str(endpoint.startswith("http://")).lower()
    if s3.get("force_path_style") is not None:
        options["aws_virtual_hosted_style_request"] = str(not s3["force_path_style"]).lower()
    return options


def _deleted_rows(table: DeltaTable) -> Iterator[tuple[str, tuple[int, bytes]]]:
    """For each file with a deletion vector, how many rows that deletes, and which."""
    for batch in table.deletion_vectors():
        masks = batch.column("selection_vector")
        kept, offsets = np.asarray(list_flatten(masks)), np.asarray(list_offsets(masks))
        for index, path in enumerate(batch.column("filepath").to_pylist()):
            deleted = ~kept[offsets[index] : offsets[index + 1]]
            yield path, (int(np.count_nonzero(deleted)), packed(deleted))


def _leaves(
    kind: Any, path: Steps, stored: tuple[str, ...], ids: tuple[int | None, ...], mode: str
) -> Iterator[TableColumn]:
    if isinstance(kind, str):
        yield TableColumn(path, type_named(kind, _TYPES), ids if mode == "id" else (), [stored])
    elif kind["type"] == "array":
        yield from _leaves(kind["elementType"], (*path, ("list", "")), stored, ids, mode)
    elif kind["type"] == "map":
        for name in ("key", "value"):
            steps = (*path, ("map", ""), ("field", name))
            yield from _leaves(kind[f"{name}Type"], steps, (*stored, name), (*ids, None), mode)
    else:
        for field in kind["fields"]:
            notes = field["metadata"]
            name = field["name"] if mode == "none" else notes["delta.columnMapping.physicalName"]
            own_id = notes["delta.columnMapping.id"] if mode == "id" else None
            steps = (*path, ("field", field["name"]))
            yield from _leaves(field["type"], steps, (*stored, name), (*ids, own_id), mode)
