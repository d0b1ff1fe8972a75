"""Comparing pqfeed's batches with pyarrow's decoding, bit for bit and shape for shape."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pqfeed


def arrow_rows(array):
    """Nested Python lists, with every number as the unsigned integer of its bits."""
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        return [row for chunk in array.chunks for row in arrow_rows(chunk)]
    if isinstance(kind, pa.BaseExtensionType):
        return arrow_rows(array.storage)
    if pa.types.is_dictionary(kind):
        return arrow_rows(pa.array(array.to_pylist(), kind.value_type))
    if hasattr(kind, "value_type"):
        return [arrow_rows(item.values) if item.is_valid else None for item in array]
    if pa.types.is_primitive(kind) and kind not in (pa.bool_(), pa.null()):
        return array.view(pa.type_for_alias(f"uint{kind.bit_width}")).to_pylist()
    return array.to_pylist()


def our_rows(column):
    """The same form, from a batch's column."""
    if isinstance(column, pqfeed.Ragged):
        return [row if row is None or column.kind != "list" else our_rows(row) for row in column]
    data = np.ma.getdata(column)
    rows = (data if data.dtype == bool else data.view(f"u{data.itemsize}")).tolist()
    nulls = np.ma.getmaskarray(column).reshape(len(rows), -1).any(axis=1) if rows else []
    return [None if null else row for row, null in zip(rows, nulls, strict=True)]


def assert_delivers(path, expected, seed=0, readers=("paged", "persistent"), **options):
    """Reads `expected`, a dict of rows by column, in order, in pieces and at random."""
    random = np.random.default_rng(seed)
    for reader in readers:
        count = len(next(iter(expected.values())))
        step = int(random.integers(count // 8, count // 2 + 1)) + 1
        in_order = [np.arange(at, min(count, at + step)) for at in range(0, count, step)]
        at_random = [random.integers(0, count, 12) for _ in range(2 if count else 0)]
        # Both ways round, since a chunk's pages are found differently by each.
        for batches in (in_order + at_random, at_random + in_order[::-1]):
            dataset = pqfeed.Dataset(path, reader=reader, **options)
            assert len(dataset) == count
            for ids in batches:
                batch = dataset.take(ids, threads=3)
                assert list(batch) == list(expected)
                for name, rows in expected.items():
                    assert our_rows(batch[name]) == [rows[i] for i in ids], (reader, name)


def assert_like_arrow(path, columns=None, **options):
    """Returns the dataset, read once by `paged`."""
    table = pq.ParquetFile(path).read(columns)
    expected = {name: arrow_rows(table[name]) for name in table.column_names}
    assert_delivers(path, expected, columns=columns, **options)
    dataset = pqfeed.Dataset(path, columns)
    dataset.take(range(len(dataset)))
    return dataset


def within_the_least_memory(path, options, use, refusals=12):
    """Returns `use(dataset)`, under the amount that each refusal names in turn."""
    memory = "1MiB"
    for _ in range(refusals + 1):
        try:
            with pqfeed.Dataset(path, memory=memory, **options) as dataset:
                return use(dataset)
        except pqfeed.BudgetError as error:
            needed = re.search(r"needs (\w+)", str(error))
            assert needed, error
            memory = needed[1]
    raise AssertionError(f"refused more than {refusals} times, lastly with {memory} named")
