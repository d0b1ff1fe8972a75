"""Files that lack columns or fields, spell them otherwise, or hold what cannot be decoded."""

import json
import os
import random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.folders import numbers, write
from parquet_files.random_types import random_type, random_value
from parquet_files.rows import all_rows

import pqfeed

pytestmark = pytest.mark.filterwarnings("error")
both_readers = pytest.mark.parametrize("reader", ["paged", "persistent"])


def without_some_fields(rng, kind):
    if pa.types.is_struct(kind):
        kept = [field for field in kind if rng.random() < 0.6] or [rng.choice(list(kind))]
        return pa.struct({field.name: without_some_fields(rng, field.type) for field in kept})
    if pa.types.is_map(kind):
        return pa.map_(pa.string(), without_some_fields(rng, kind.item_type))
    return pa.list_(without_some_fields(rng, kind.value_type)) if pa.types.is_list(kind) else kind


@pytest.mark.parametrize("seed", range(int(os.environ.get("PQFEED_TEST_SEEDS", 150))))
def test_what_a_file_lacks_is_null_as_in_pyarrow(tmp_path, seed):
    rng = random.Random(seed)
    whole = pa.struct({name: random_type(rng, 3) for name in "ab"})
    whole = pa.list_(whole) if rng.random() < 0.5 else whole
    kinds = [whole, without_some_fields(rng, whole), without_some_fields(rng, whole), None]
    rng.shuffle(kinds)
    expected = []
    for index, kind in enumerate(kinds):
        values = [kind and random_value(rng, kind) for _ in range(40)]
        columns = {"id": range(40 * index, 40 * index + 40)}
        columns |= {"s": pa.array(values, kind)} if kind else {}
        options = {"row_group_size": 25, "data_page_size": 16, "write_batch_size": 4}
        options |= {"data_page_version": rng.choice(["1.0", "2.0"])}
        pq.write_table(pa.table(columns), tmp_path / f"{index}.parquet", **options)
        expected += pa.array(values, whole).to_pylist()
    dataset = pqfeed.Dataset(tmp_path, reader=rng.choice(["paged", "paged", "persistent"]))
    batches = pqfeed.Loader(dataset, 16, shuffle=rng.choice([False, True, "blocks"]))
    rows = sorted(
        (row for batch in batches for row in pqfeed.to_rows(batch)), key=lambda row: row["id"]
    )
    assert [row["s"] for row in rows] == expected


@both_readers
def test_a_missing_column_can_be_named_filled_and_stacked(tmp_path, reader):
    tensor = pa.array([[1, 2]], pa.list_(pa.int8(), 2))
    write(tmp_path / "a.parquet", x=[0], y=[0], z=[0])
    write(tmp_path / "b.parquet", x=[1], y=[1], z=[1], w=[0.5], t=tensor, s=["a"])

    def batch(*columns, **options):
        return pqfeed.Dataset(tmp_path, columns, reader=reader, **options)[:]

    assert pqfeed.to_rows(batch("t", "s")) == [{"t": None, "s": None}, {"t": [1, 2], "s": "a"}]
    np.testing.assert_array_equal(
        batch("t", fill={"t": 7})["t"], np.int8([[7, 7], [1, 2]]), strict=True
    )
    assert batch(stack={"m": pqfeed.Stack(["x", "w"], fill=9)})["m"].tolist() == [[0, 9], [1, 0.5]]
    with pytest.raises(pqfeed.UsageError, match="'w' has nulls"):
        batch(stack={"m": pqfeed.Stack(["x", "w"])})


@both_readers
def test_a_missing_field_inside_lists_can_be_named_alone(tmp_path, reader):
    write(tmp_path / "a.parquet", m=[[{"role": "a"}, {"role": "b"}], []])
    write(tmp_path / "b.parquet", m=[[{"role": "c", "score": 3}]])
    assert pqfeed.Dataset(tmp_path, ["m.score"], reader=reader)[:]["m.score"].tolist() == [
        [None, None],
        [],
        [3],
    ]
    filled = pqfeed.Dataset(tmp_path, ["m.score"], fill={"m.score": 1}, reader=reader)
    assert filled[:]["m.score"].tolist() == [[1, 1], [], [3]]


def test_a_missing_field_beside_lists_that_span_pages(tmp_path):
    rows = [[{"v": list(range(length))} for length in (300, 0, 500)], [{"v": [1]}]]
    duckdb.from_arrow(pa.table({"m": rows * 3})).write_parquet(str(tmp_path / "a.parquet"))
    write(tmp_path / "b.parquet", m=[[{"v": [1], "n": 5}]])
    assert pqfeed.Dataset(tmp_path)[:]["m.n"].tolist() == [[None] * 3, [None]] * 3 + [[5]]


@pytest.mark.parametrize("columns", [None, ["y"]])
def test_files_that_share_under_half_their_columns_are_different_tables(tmp_path, columns):
    write(tmp_path / "a.parquet", x=[0])
    write(tmp_path / "b.parquet", x=[1], y=[1], z=[1])
    with pytest.raises(pqfeed.UnsupportedError, match=r"share 1 of their 3.*different tables"):
        pqfeed.Dataset(tmp_path, columns)
    assert numbers(tmp_path, columns=["x"]) == [0, 1]


@both_readers
def test_names_that_differ_only_in_case(tmp_path, reader):
    write(tmp_path / "a.parquet", Fee=[1], s=[{"a": 1}])
    write(tmp_path / "b.parquet", fee=[2], S=[{"A": 2}])
    rows = all_rows(pqfeed.Dataset(tmp_path, reader=reader))
    assert rows == [{"Fee": 1, "s": {"a": 1}}, {"Fee": 2, "s": {"a": 2}}]
    rows = all_rows(pqfeed.Dataset(tmp_path, ["fee", "S.A"], reader=reader))
    assert rows == [{"fee": 1, "S": {"A": 1}}, {"fee": 2, "S": {"A": 2}}]
    write(tmp_path / "c.parquet", Fee=[3], fee=[4], s=[{"a": 3}])
    assert pqfeed.Dataset(tmp_path)[:]["fee"].tolist() == [None, 2, 4]
    assert all_rows(pqfeed.Dataset(tmp_path, ["Fee"])) == [{"Fee": 1}, {"Fee": None}, {"Fee": 3}]


@both_readers
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False},
        {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"},
    ],
)
@pytest.mark.parametrize(
    ("coarse", "fine", "factor"),
    [
        (pa.timestamp("ms", "UTC"), pa.timestamp("ns", "UTC"), 10**6),
        (pa.duration("s"), pa.duration("ms"), 10**3),
        (pa.time32("ms"), pa.time64("us"), 10**3),
    ],
)
def test_times_take_the_finer_unit(tmp_path, coarse, fine, factor, options, reader):
    for name, kind in (("a", coarse), ("b", fine), ("c", coarse)):
        pq.write_table(
            pa.table({"x": pa.array([7, None], kind)}), tmp_path / f"{name}.parquet", **options
        )
    assert pqfeed.Dataset(tmp_path).columns[0].temporal == str(fine)
    assert numbers(tmp_path, reader=reader) == [7 * factor, None, 7, None, 7 * factor, None]


@both_readers
def test_a_time_that_the_finer_unit_cannot_hold(tmp_path, reader):
    write(tmp_path / "a.parquet", x=pa.array([2**50], pa.timestamp("ms")))
    write(tmp_path / "b.parquet", x=pa.array([1], pa.timestamp("ns")))
    with pytest.raises(pqfeed.UnsupportedError, match=r"a\.parquet.*does not fit int64"):
        numbers(tmp_path, reader=reader)


@pytest.mark.parametrize("writer", ["duckdb", "spark"])
def test_a_variant_is_refused_by_name(tmp_path, writer):
    path = tmp_path / "a.parquet"
    if writer == "duckdb":
        duckdb.sql(f"COPY (SELECT 0 AS x, {{'a': 1}}::VARIANT AS v) TO '{path}'")
    else:
        fields = [{"name": "x", "type": "long"}, {"name": "v", "type": "variant"}]
        keys = {"org.apache.spark.sql.parquet.row.metadata": json.dumps({"fields": fields})}
        write(path, keys, x=[0], v=[{"value": b"\0", "metadata": b"\1\0\0"}])
    for columns in (None, ["v.value"]):
        with pytest.raises(pqfeed.UnsupportedError, match=r"VARIANT 'v'.*columns="):
            pqfeed.Dataset(path, columns)
    assert numbers(path, columns=["x"]) == [0]


def test_an_unknown_encoding_is_refused_on_opening(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"y": [0.5], "x": [0]}), path, use_dictionary=["x"], use_byte_stream_split=["y"]
    )
    listed = b"\x19\x25\x06\x12"  # a list of RLE and BYTE_STREAM_SPLIT
    assert listed in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(listed, listed[:-1] + b"\x14"))
    with pytest.raises(pqfeed.UnsupportedError, match="'y' uses an unknown encoding, number 10"):
        pqfeed.Dataset(path)
    assert numbers(path, columns=["x"]) == [0]
