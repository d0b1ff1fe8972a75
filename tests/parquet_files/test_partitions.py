"""Columns that are stored in the names of folders."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.folders import write, write_numbered
from parquet_files.rows import all_rows, table_rows

import pqfeed

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
def test_a_partitioned_table_comes_back_as_it_was_written(tmp_path, writer, reader):
    table = pa.table(
        {
            "x": range(3),
            "label": [10, -2, None],
            "city": ["São Paulo", "", "a/b=c"],
            "stars": [1.0, 2.5, 0.1],
            "good": [True, False, True],
            "zip": ["02134", "2134", "7"],
        }
    )
    keys, folder = table.column_names[1:], tmp_path / "run=1" / "t"
    folder.parent.mkdir()
    if writer == "pyarrow":
        pq.write_to_dataset(table, folder, keys)
    elif writer == "polars":
        pl.from_arrow(table).write_parquet(folder, partition_by=keys)
    else:
        duckdb.sql(
            f"COPY (FROM \"table\") TO '{folder}' (PARTITION_BY ({','.join(keys)}), FORMAT parquet)"
        )
    rows = all_rows(pqfeed.Dataset(folder, reader=reader))
    assert sorted(rows, key=lambda row: row["x"]) == table_rows(table)


def test_which_keys_are_delivered(tmp_path):
    write_numbered(tmp_path, "run=1/split=test/k=1/a.parquet", "run=1/split=train/k=2/a.parquet")
    folder = tmp_path / "run=1"

    def names(path, **options):
        return [column.name for column in pqfeed.Dataset(path, **options).columns]

    assert names(folder, split="train") == ["x", "k"]
    assert names(folder / "*") == names(sorted(folder.rglob("*.parquet"))) == ["x", "split", "k"]
    assert (
        names(folder / "split=test/k=1/a.parquet") == names(folder / "*", partitions=False) == ["x"]
    )
    assert names(folder / "*", columns=["x", "run"]) == ["x", "run"]
    assert names(folder / "*", columns=["x"], partitions=True) == ["x", "run", "split", "k"]
    with pytest.raises(pqfeed.UsageError, match="folders give run, split and k"):
        names(folder / "*", columns=["lable"])


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "NULL", "__HIVE_DEFAULT_PARTITION__"], [1, None, None]),
        (["a", "NULL"], ["a", "NULL"]),
        (["1", "2.50", "1e-05", "-0.5"], [1.0, 2.5, 1e-5, -0.5]),
        (["True", "False", "NULL"], [True, False, None]),
        *[
            (texts, texts)
            for texts in (["1.1", "1.10"], ["1", "01"], ["1e3", "2"], ["+1"], ["1_0"])
        ],
        *[(texts, texts) for texts in (["9" * 19], ["0.1" + "0" * 20 + "1"], ["2024-01-01"])],
    ],
)
def test_a_key_is_a_number_only_if_nothing_is_lost(tmp_path, texts, values):
    write_numbered(tmp_path, *(f"k={text}/a.parquet" for text in texts))
    rows = sorted(all_rows(pqfeed.Dataset(tmp_path)), key=lambda row: row["x"])
    assert [repr(row["k"]) for row in rows] == list(map(repr, values))


def test_keys_that_differ_only_in_case(tmp_path):
    write_numbered(tmp_path, "Year=1/a.parquet", "year=2/a.parquet")
    assert all_rows(pqfeed.Dataset(tmp_path)) == [{"x": 0, "Year": 1}, {"x": 1, "Year": 2}]


def test_a_key_can_be_cast_and_filled(tmp_path):
    write_numbered(tmp_path, "k=3/a.parquet", "k=NULL/a.parquet")
    filled = pqfeed.Dataset(tmp_path, cast={"k": "float32"}, fill={"k": 0.5})
    np.testing.assert_array_equal(filled[:]["k"], np.float32([3, 0.5]), strict=True)


@pytest.mark.parametrize(("stored", "value"), [(pa.array([1], pa.int8()), 2), (["1"], "2")])
def test_a_key_that_only_some_files_store(tmp_path, stored, value):
    write(tmp_path / "k=1/a.parquet", x=[0], k=stored)
    write(tmp_path / "k=2/a.parquet", x=[1])
    assert pqfeed.Dataset(tmp_path)[1] == {"x": 1, "k": value}
