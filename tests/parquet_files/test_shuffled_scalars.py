"""Scalar columns under a shuffle, which are kept decoded, side by side."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.compare import arrow_rows, our_rows

import pqfeed

ROWS = 6000


@pytest.fixture
def table():
    random = np.random.default_rng(4)
    columns = {"id": np.arange(ROWS), "flag": random.random(ROWS) < 0.5}
    for index, dtype in enumerate(["i1", "f8", "u2", "f4", "i8"] * 5):
        # Some have nulls everywhere, some in one page only, and some none.
        nulls = [random.random(ROWS) < 0.2, np.arange(ROWS) == 2500, None][index % 3]
        values = random.integers(0, 10 ** (1 + index % 4), ROWS).astype(dtype)
        columns[f"c{index}"] = pa.array(values, mask=nulls)
    return pa.table(columns)


def save(table, path, **options):
    small = {"data_page_size": 1, "write_batch_size": 250, "dictionary_pagesize_limit": 2000}
    pq.write_table(table, path, row_group_size=3000, **small, **options)
    return path


@pytest.mark.parametrize("batch_size", [5, 1000])
@pytest.mark.parametrize("page_index", [False, True])
def test_every_value_is_right_and_later_epochs_read_nothing(
    table, tmp_path, batch_size, page_index
):
    dataset = pqfeed.Dataset(save(table, tmp_path / "data.parquet", write_page_index=page_index))
    expected = {name: arrow_rows(table[name]) for name in table.column_names}
    loader = pqfeed.Loader(dataset, batch_size=batch_size, shuffle=True, threads=3)
    reads = []
    for _ in range(2):
        for batch in loader:
            for name, rows in expected.items():
                assert our_rows(batch[name]) == [rows[i] for i in batch["id"]], name
        reads.append(dataset.stats()["io"]["reads"])
    assert reads[0] == reads[1] > 0


@pytest.mark.parametrize("options", [{}, {"fill": {"c0": 7}}, {"cast": {"c3": "float64"}}])
def test_scattered_takes_and_single_samples_stay_right_once_pages_are_kept(
    table, tmp_path, options
):
    dataset = pqfeed.Dataset(save(table, tmp_path / "data.parquet"), **options)
    expected = table.to_pylist()
    for row in expected if "fill" in options else ():
        row["c0"] = 7 if row["c0"] is None else row["c0"]
    random = np.random.default_rng(6)
    for size in (1, 3, 40, 900, 40, 1):
        ids = [*random.integers(ROWS, size=size), 2499, 2500, 2501, 2500]
        assert pqfeed.to_rows(dataset.take(ids, threads=3)) == [expected[i] for i in ids]
        assert [dataset[i] for i in ids[-20:]] == [expected[i] for i in ids[-20:]]


@pytest.mark.parametrize(
    "ids", [[5020, 5000], [5000, 5021], [5001, 5020], range(1000, 60_000, 100)]
)
def test_nulls_beside_values_that_were_not_fetched(tmp_path, ids):
    path, values = tmp_path / "data.parquet", np.arange(100_000)
    column = pa.array(values, mask=values % 10 == 0)
    pq.write_table(pa.table({"x": column}), path, compression="none", use_dictionary=False)
    try:
        dataset = pqfeed.Dataset(path, direct_io=True)
    except pqfeed.Error:
        pytest.skip("no direct I/O here")
    dataset[0:5]  # which keeps the first page without its values
    assert dataset.take(ids)["x"].tolist() == column.take(list(ids)).to_pylist()


def test_rows_of_a_few_pages_do_not_cost_their_whole_chunk(tmp_path):
    random = np.random.default_rng(5)
    values = random.integers(0, 1000, 1_000_000)
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"x": values}), path, use_dictionary=False)
    dataset = pqfeed.Dataset(path)
    for ids in ([900_000, 5, 400_000], random.permutation(1000)) * 20:
        assert dataset.take(ids)["x"].tolist() == values[ids].tolist()
    assert dataset.stats()["io"]["bytes"] < path.stat().st_size / 4


@pytest.mark.parametrize("page_index", [False, True])
def test_a_bad_value_fails_only_the_rows_that_need_it(tmp_path, page_index):
    values = np.arange(ROWS) % 100
    values[-1] = 300
    table, path = pa.table({"x": values}), tmp_path / "data.parquet"
    save(table, path, use_dictionary=False, write_page_index=page_index)
    dataset = pqfeed.Dataset(path, cast={"x": "int8"})
    ids = np.random.default_rng(6).permutation(ROWS - 500)
    for _ in range(2):
        assert dataset.take(ids)["x"].tolist() == values[ids].tolist()
        with pytest.raises(pqfeed.Error, match="300 does not fit int8"):
            dataset.take([ROWS - 1, 0])


def test_partitions_are_delivered_beside_the_stored_columns(tmp_path):
    folder = tmp_path / "p=1/q=2/r=3/s=4"
    folder.mkdir(parents=True)
    pq.write_table(pa.table({"x": np.ones(20_000, "i1")}), folder / "data.parquet")
    dataset = pqfeed.Dataset(tmp_path, partitions=True)
    batch = next(iter(pqfeed.Loader(dataset, batch_size=1024, shuffle=True)))
    assert (batch["x"] + batch["s"]).tolist() == [5] * 1024
