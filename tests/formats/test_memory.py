"""The budget that a refusal names is enough."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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
