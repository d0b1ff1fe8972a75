"""The budget that a refusal names is enough."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.compare import within_the_least_memory

import pqfeed

ROWS = 1100


def tensors(dtype, *shape):
    values = pa.array((np.random.default_rng(0).random(ROWS * np.prod(shape)) * 99).astype(dtype))
    for length in reversed(shape):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    return {"x": values}


TABLES = {
    "floats": lambda: tensors(np.float32, 2048),
    "halves": lambda: tensors(np.float16, 2048),
    "bytes": lambda: tensors(np.uint8, 2048),
    "booleans": lambda: tensors(bool, 2048),
    "pairs": lambda: tensors(np.float32, 1024, 2),
    "repeated_text": lambda: {"x": [f"caption {row % 3} " * 2000 for row in range(ROWS)]},
    "wide": lambda: {f"c{i}": np.random.default_rng(i).random(4 * ROWS) for i in range(200)},
}


@pytest.mark.parametrize("table", TABLES)
def test_the_budget_that_a_refusal_names_is_enough(tmp_path, table):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table(TABLES[table]()), path)

    def first_batch(reader, memory):
        dataset = pqfeed.Dataset(path, reader=reader, memory=memory)
        return next(iter(pqfeed.Loader(dataset, batch_size=200)))

    for reader in ("persistent", "paged"):
        with pytest.raises(pqfeed.Error, match="too small") as refusal:
            first_batch(reader, "1MiB")
        needed = re.search(r"needs (\w+)", str(refusal.value))[1]
        assert {len(column) for column in first_batch(reader, needed).values()} == {200}


def lists_of_one(values, depth):
    for _ in range(depth):
        values = pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype=np.int32), values)
    return values


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("kind", "depth"), [("string", 0), ("int8", 1), ("int8", 2)])
def test_the_amount_that_is_named_covers_the_offsets_inside_rows(tmp_path, kind, depth):
    rows = 2000
    offsets = np.r_[0, np.resize([399, 401], rows).cumsum()].astype(np.int32)
    items = lists_of_one(pa.array(np.zeros(offsets[-1], np.int8)).cast(kind), depth)
    table = pa.table({"x": pa.ListArray.from_arrays(offsets, items)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=50)

    def read(dataset):
        return sum(batch["x"].offsets[-1] for batch in pqfeed.Loader(dataset, 500, shuffle=True))

    assert within_the_least_memory(tmp_path, {}, read, refusals=1) == offsets[-1]


@pytest.mark.parametrize("shuffle", [False, True])
def test_tiny_row_groups_do_not_crowd_out_the_batches(tmp_path, shuffle):
    table = pa.table({f"c{i}": np.arange(8000) for i in range(5)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2, write_statistics=False)

    def read(dataset):
        loader = pqfeed.Loader(dataset, 2000, shuffle=shuffle)
        ids = np.concatenate([batch["c4"] for batch in loader])
        return dataset.take(ids[::-1])["c0"]

    assert sorted(within_the_least_memory(tmp_path, {}, read)) == list(range(8000))
