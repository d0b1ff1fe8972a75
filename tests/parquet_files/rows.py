"""Comparing `pqfeed.to_rows` with what pyarrow reads."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pqfeed


def plain(array):
    """`to_pylist()`, with times and decimals as numbers."""
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        return [row for chunk in array.chunks for row in plain(chunk)]
    if isinstance(kind, pa.BaseExtensionType):
        return array.to_pylist() if kind == pa.uuid() else plain(array.storage)
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary_decode())
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        members = zip(*map(plain, array.flatten()), strict=True)
        rows = zip(members, array.is_valid().to_pylist(), strict=True)
        return [dict(zip(names, row, strict=True)) if valid else None for row, valid in rows]
    if pa.types.is_map(kind):
        entries = plain(array.view(pa.list_(pa.field("entries", array.values.type, False))))
        return [row and [tuple(entry.values()) for entry in row] for row in entries]
    if pa.types.is_nested(kind):
        items = iter(plain(array.flatten()))
        lengths = array.value_lengths().to_pylist() if hasattr(array, "value_lengths") else None
        lengths = lengths or [kind.list_size if ok else None for ok in array.is_valid().to_pylist()]
        return [
            length if length is None else [next(items) for _ in range(length)] for length in lengths
        ]
    if pa.types.is_temporal(kind):
        return array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
    if pa.types.is_decimal(kind):
        number = float if kind.scale else int
        return [value if value is None else number(value) for value in array.to_pylist()]
    return array.to_pylist()


def table_rows(table):
    columns = map(plain, table.columns)
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def all_rows(dataset):
    return pqfeed.to_rows(dataset.take(range(len(dataset))))


def assert_same_rows(found, expected):
    """By their text, which tells 1 from 1.0 and 0.0 from -0.0, and takes NaN for NaN."""
    assert len(found) == len(expected)
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert repr(ours) == repr(theirs), f"row {index}"


def without_empty_structs(value):
    """Only `paged` tells a null struct from one that holds nothing but nulls."""
    if isinstance(value, dict):
        fields = {name: without_empty_structs(field) for name, field in value.items()}
        return fields if any(field is not None for field in fields.values()) else None
    return type(value)(map(without_empty_structs, value)) if type(value) in (list, tuple) else value


def open_whole(path, columns=None, **options):
    """With wide decimals rounded, and with masks if the writer does not count nulls."""
    described, footer = pqfeed.Dataset(path, columns).columns, pq.read_metadata(path)
    reveals = footer.num_rows and footer.row_group(0).column(0).is_stats_set
    return pqfeed.Dataset(
        path,
        columns,
        cast={column.name: "float64" for column in described if column.dtype == "float64"},
        nullable=[] if reveals else [column.name for column in described],
        **options,
    )


def assert_rows_like_arrow(path, readers=("paged", "persistent"), seed=0, table=None):
    """Reads a file whole, by `take` and through a shuffled loader. `table` is what it holds."""
    expected = table_rows(pq.ParquetFile(path).read() if table is None else table)
    for reader in readers:
        dataset = open_whole(path, reader=reader)
        ids = np.random.default_rng(seed).integers(0, len(expected) or 1, min(20, len(expected)))
        seen = list if reader == "paged" else without_empty_structs
        assert_same_rows(seen(pqfeed.to_rows(dataset.take(ids))), seen([expected[i] for i in ids]))
        assert_same_rows(seen(all_rows(dataset)), seen(expected))
    if expected:
        loader = pqfeed.Loader(open_whole(path), 1 + len(expected) // 5, shuffle=True)
        shuffled = [row for batch in loader for row in pqfeed.to_rows(batch)]
        assert sorted(map(repr, shuffled)) == sorted(map(repr, expected))
