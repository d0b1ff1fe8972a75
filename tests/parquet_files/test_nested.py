"""Structs, maps and lists in any mixture, with nulls at any depth, from three writers."""

import datetime
import decimal
import random
import uuid

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.rows import (
    all_rows,
    assert_rows_like_arrow,
    assert_same_rows,
    open_whole,
    table_rows,
)

import pqfeed


def integers(bits, signed):
    return lambda draw: draw.getrandbits(bits) - (signed << bits - 1)


def decimals(digits, scale):
    return lambda draw: decimal.Decimal(f"{draw.randrange(1 - 10**digits, 10**digits)}e-{scale}")


LEAVES = {
    pa.bool_(): lambda draw: draw.random() < 0.5,
    pa.int8(): integers(8, True),
    pa.uint16(): integers(16, False),
    pa.int32(): integers(32, True),
    pa.uint64(): integers(64, False),
    pa.float32(): lambda draw: draw.choice([draw.random(), float("nan"), -0.0]),
    pa.float64(): lambda draw: draw.gauss(0, 1e9),
    pa.string(): lambda draw: "é" * draw.randrange(4),
    pa.large_binary(): lambda draw: draw.randbytes(draw.randrange(30)),
    pa.binary(3): lambda draw: draw.randbytes(3),
    pa.date32(): integers(15, True),
    pa.timestamp("us", "UTC"): integers(50, True),
    pa.decimal128(7, 2): decimals(7, 2),
    pa.decimal128(18, 0): decimals(18, 0),
    pa.decimal128(38, 11): decimals(38, 11),
}


def random_column(draw, depth):
    """A type, and a function that draws a value of it."""
    form = draw.choice(["leaf", "list", "equal lists", "struct", "map"]) if depth else "leaf"
    if form == "leaf":
        kind = draw.choice(list(LEAVES))
        value = LEAVES[kind]
    elif form == "struct":
        members = {f"m{i}": random_column(draw, depth - 1) for i in range(draw.randint(1, 3))}
        kind = pa.struct({name: member[0] for name, member in members.items()})

        def value(draw):
            return {name: member[1](draw) for name, member in members.items()}
    else:
        inner, item = random_column(draw, depth - 1)
        kind = pa.map_(pa.string(), inner) if form == "map" else pa.list_(inner)
        length = draw.randint(1, 3) if form == "equal lists" else None

        def value(draw):
            items = [item(draw) for _ in range(length or draw.randrange(4))]
            return [(f"k{i}", item) for i, item in enumerate(items)] if form == "map" else items

    nulls = draw.choice([0, 0, 0, 0.02, 0.3, 0.3, 0.95])
    return kind, lambda draw: None if draw.random() < nulls else value(draw)


def random_table(draw):
    rows = draw.choice([1, 9, 150, 150])
    columns = [random_column(draw, draw.randint(1, 4)) for _ in range(4)]
    arrays = [pa.array([value(draw) for _ in range(rows)], kind) for kind, value in columns]
    return pa.table(arrays, names=list("abcd"))


def by_pyarrow(table, path, draw):
    pq.write_table(
        table,
        path,
        row_group_size=draw.choice([40, 1000]),
        compression=draw.choice(["none", "snappy", "zstd"]),
        use_dictionary=draw.random() < 0.5,
        data_page_version=draw.choice(["1.0", "2.0"]),
        data_page_size=draw.choice([50, 1 << 20]),
        write_batch_size=draw.choice([7, 1024]),
        write_page_index=draw.random() < 0.5,
        write_statistics=draw.random() < 0.7,
        store_decimal_as_integer=draw.random() < 0.5,
        use_deprecated_int96_timestamps=draw.random() < 0.3,
        use_compliant_nested_type=draw.random() < 0.5,
    )


def by_polars(table, path, draw):
    pl.from_arrow(table).write_parquet(
        path, row_group_size=draw.choice([40, 1000]), data_page_size=draw.choice([200, 1 << 20])
    )


def by_duckdb(table, path, draw):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("source", table)
        database.sql(f"copy source to '{path}' (parquet_version {draw.choice(['v1', 'v2'])})")


@pytest.mark.parametrize("write", [by_pyarrow, by_polars, by_duckdb])
@pytest.mark.parametrize("seed", range(25))
def test_random_nested_tables_equal_pyarrows(tmp_path, write, seed):
    draw = random.Random(f"{write.__name__} {seed}")
    table, path = random_table(draw), tmp_path / "a.parquet"
    write(table, path, draw)
    if write is by_duckdb and pq.read_metadata(path).format_version != "1.0":
        # DuckDB's deltas of 32-bit integers can have 33 bits, which Arrow refuses.
        assert_rows_like_arrow(path, ["paged"], seed, table)
    else:
        assert_rows_like_arrow(path, seed=seed)


@pytest.mark.parametrize("seed", range(6))
def test_rewrite_keeps_any_choice_of_leaves(cli, tmp_path, seed):
    draw = random.Random(seed)
    by_pyarrow(random_table(draw), tmp_path / "a.parquet", draw)
    leaves = [column.name for column in pqfeed.Dataset(tmp_path / "a.parquet").columns]
    chosen = draw.sample(leaves, 1 + len(leaves) // 3)
    cli("rewrite", "a.parquet", "b.parquet", "--columns", ",".join(chosen))
    before, after = (open_whole(tmp_path / name, chosen) for name in ("a.parquet", "b.parquet"))
    assert_same_rows(all_rows(after), all_rows(before))
    assert_rows_like_arrow(tmp_path / "b.parquet", ["paged"])


def test_leaves_have_dotted_names_and_only_those_named_are_fetched(tmp_path):
    table = pa.table(
        {
            "image": [
                {"bytes": random.Random(i).randbytes(50_000), "path": f"{i}.jpg"} for i in range(9)
            ],
            "messages": [[{"role": "user", "content": "hi"}] * i for i in range(9)],
            "tags": pa.array([[("k", 1)]] * 9, pa.map_(pa.string(), pa.int8())),
            "features": [{"size": None, "values": [0.5, i]} for i in range(9)],
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    dataset = pqfeed.Dataset(tmp_path)
    assert [(c.name, c.dtype, c.shape, c.ragged_depth) for c in dataset.columns] == [
        ("image.bytes", "binary", (), 0),
        ("image.path", "string", (), 0),
        ("messages.role", "string", (), 1),
        ("messages.content", "string", (), 1),
        ("tags.key", "string", (), 1),
        ("tags.value", "int8", (), 1),
        ("features.size", "int32", (), 0),
        ("features.values", "float64", (2,), 0),
    ]
    assert all_rows(dataset) == table.to_pylist()
    some = pqfeed.Dataset(tmp_path, ["tags", "image.path"])
    assert all_rows(some)[8] == {"image": {"path": "8.jpg"}, "tags": [("k", 1)]}
    assert some.stats()["io"]["bytes"] < 100_000


def test_a_top_level_name_with_a_dot_wins_over_a_path(tmp_path):
    pq.write_table(pa.table({"a": [{"b": 1, "c": 2}], "a.b": [3]}), tmp_path / "a.parquet")
    assert all_rows(pqfeed.Dataset(tmp_path, ["a.b"])) == [{"a.b": 3}]
    assert all_rows(pqfeed.Dataset(tmp_path, ["a"])) == [{"a": {"b": 1, "c": 2}}]
    assert all_rows(pqfeed.Dataset(tmp_path, ["a.c", "a.b"])) == [{"a": {"c": 2}, "a.b": 3}]
    with pytest.raises(pqfeed.UsageError, match=r"a\.parquet: the struct fields a\.b .*columns"):
        pqfeed.Dataset(tmp_path)
    pq.write_table(pa.table({"a": [{"c": 2}], "a.b": [3]}), tmp_path / "0.parquet")
    with pytest.raises(pqfeed.UsageError, match=r"a\.parquet: the struct fields a\.b .*columns"):
        pqfeed.Dataset(tmp_path)


def test_annotations(tmp_path):
    table = pa.table(
        {
            "uuid": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
            "json": pa.array(["{}", None], pa.json_()),
            "half": pa.array([1.5, None], pa.float16()),
            "wide": pa.array([decimal.Decimal("1e50"), None], pa.decimal256(70, 3)),
            "zoned": pa.array([5, None], pa.timestamp("ms", "Europe/Paris")),
            "span": pa.array([5, None], pa.duration("s")),
            "time": pa.array([datetime.time(1), None], pa.time64("ns")),
            "nothing": pa.nulls(2),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    dataset = pqfeed.Dataset(tmp_path, cast={"wide": "float64"})
    assert_same_rows(all_rows(dataset), table_rows(table))
    assert [column.temporal for column in dataset.columns[4:7]] == [
        "timestamp[ms, tz=Europe/Paris]",
        "duration[s]",
        "time64[ns]",
    ]


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize(
    "values",
    [
        pa.array([decimal.Decimal(1), decimal.Decimal(2**63)], pa.decimal128(30, 0)),
        pa.array([datetime.datetime(1970, 1, 1), datetime.datetime(9999, 1, 1)]),
    ],
    ids=["decimal", "int96"],
)
def test_a_value_that_does_not_fit_int64_is_an_error(tmp_path, values, reader):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": values}), path, 1, use_deprecated_int96_timestamps=True)
    dataset = pqfeed.Dataset(path, reader=reader)
    assert dataset.take([0])["x"].dtype == "int64"
    with pytest.raises(pqfeed.UnsupportedError, match=r"a\.parquet: row group 1.*fit"):
        dataset.take([1])


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("row", [3, 70_000])
def test_a_null_value_does_not_make_a_tensor_ragged(tmp_path, row, statistics):
    rows = [[1.0, 2.0, 3.0, 4.0]] * 80_000
    rows[row] = [1.0, None, 3.0, 4.0]
    pq.write_table(pa.table({"x": rows}), tmp_path / "a.parquet", write_statistics=statistics)
    dataset = pqfeed.Dataset(tmp_path)
    assert (dataset.columns[0].shape, dataset.columns[0].nullable) == ((4,), False)
    assert pqfeed.to_rows(dataset.take([row, 0])) == [{"x": rows[row]}, {"x": rows[0]}]


def test_an_empty_list_that_the_totals_hide_makes_a_column_ragged(tmp_path):
    rows = [[1, 2]] * 300_000 + [[], [1, 2, 3]]
    pq.write_table(pa.table({"x": rows}), tmp_path / "a.parquet")
    assert pqfeed.Dataset(tmp_path)[-2:]["x"].tolist() == rows[-2:]


def test_a_null_list_inside_a_declared_tensor_makes_it_ragged(tmp_path):
    rows = [[[1, 2], [3, 4]], [None, [5, 6]]]
    column = pa.array(rows, pa.list_(pa.list_(pa.int8(), 2), 2))
    pq.write_table(pa.table({"x": column}), tmp_path / "a.parquet")
    assert pqfeed.Dataset(tmp_path)[:]["x"].tolist() == rows
