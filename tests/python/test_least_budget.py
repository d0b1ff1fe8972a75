"""The amount that a BudgetError names is enough."""

import re

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("threads", [1, 16])
@pytest.mark.parametrize("writer", ["pyarrow", "polars"])
def test_with_a_page_for_each_row(tmp_path, writer, threads):
    table = pa.table({"id": np.arange(20_000), "words": [[str(i)] * 3 for i in range(20_000)]})
    path = tmp_path / "a.parquet"
    if writer == "polars":  # whose footers do not count the pages
        pl.from_arrow(table).write_parquet(path, row_group_size=1000, data_page_size=20)
    else:
        pq.write_table(table, path, 1000, data_page_size=1, write_batch_size=1)

    def read(memory):
        view = pqfeed.Dataset(path, memory=memory).select(slice(0, None, 10))
        return [i for batch in pqfeed.Loader(view, 2000, threads=threads) for i in batch["id"]]

    memory, ids = "100KiB", None
    for _ in range(3):  # opening names what the footers take, and the loader the rest
        try:
            ids = read(memory)
        except pqfeed.BudgetError as error:
            memory = re.search(r"(?:at least|needs) (\d+[KM]iB)", str(error))[1]
    assert ids == list(range(0, 20_000, 10))
