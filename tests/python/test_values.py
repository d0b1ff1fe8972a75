"""A value or a null arrives as it is stored, or there is an error."""

import datetime
import io
import os
import pickle
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.random_types import random_type, random_value

import pqfeed


@pytest.fixture
def written(tmp_path):
    def write(columns, name="a.parquet", writer="pyarrow", **options):
        table, path = pa.table(columns), tmp_path / name
        if writer == "polars":
            pytest.importorskip("polars").from_arrow(table).write_parquet(path, **options)
        elif writer == "duckdb":
            pytest.importorskip("duckdb").from_arrow(table).write_parquet(str(path))
        else:
            pq.write_table(table, path, **options)
        return path

    return write


def test_a_conversion_that_would_lose_a_null_raises(torch, written):
    dataset = pqfeed.Dataset(written({"label": [1, None, 3], "x": [[1, 2], None, [3, 4]]}))
    for convert in (
        torch.from_dlpack,
        torch.tensor,
        torch.as_tensor,
        np.from_dlpack,
        memoryview,
        lambda rows: rows.__array__(),
        lambda rows: np.concatenate([rows, rows]),
        lambda rows: np.stack([rows]),
        lambda rows: np.where(True, rows, 0),
        lambda rows: np.save(io.BytesIO(), rows),
    ):
        for name, rows in dataset[:].items():
            for form in (rows, rows[1:], rows.astype("f4"), pickle.loads(pickle.dumps(rows))):
                with pytest.raises(pqfeed.UsageError, match=r"holds nulls.*fill="):
                    convert(form)
            convert(dataset[[0, 2]][name])
    label = dataset[:]["label"]
    assert torch.from_dlpack(label.filled(-1)).tolist() == [1, -1, 3]
    assert (np.ma.concatenate([label, label]).count(), np.ma.median(label)) == (4, 2)
    assert (np.sum(label), label.item(1), label.item(2)) == (4, None, 3)


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_floats_hold_nan_under_their_mask(written, reader, shuffle):
    half = pa.array(np.ones(3, "f2"), mask=np.array([False, True, False]))
    path = written({"half": half, "one": [1.0, None, 3], "pair": [[1.0, 2], None, [3, None]]})
    (batch,) = pqfeed.Loader(path, 3, shuffle=shuffle, reader=reader)
    for rows in batch.values():
        assert rows.mask.any() and (np.isnan(rows.data) == rows.mask).all()


def test_a_stack_of_a_column_with_nulls_needs_a_fill(written):
    columns, stack = {"a": [1, None], "b": [2, 3]}, {"s": pqfeed.Stack(["a", "b"])}
    with pytest.raises(pqfeed.UsageError, match=r"'a' has nulls.*give the stack a fill"):
        pqfeed.Dataset(written(columns), stack=stack)
    uncounted = pqfeed.Dataset(written(columns, write_statistics=False), stack=stack)
    assert uncounted[:1]["s"].tolist() == [[1, 2]]
    with pytest.raises(pqfeed.UsageError, match="give the stack a fill"):
        uncounted[:]
    filled = pqfeed.Dataset(written(columns), stack=stack, fill={"a": 7})
    assert filled[:]["s"].tolist() == [[1, 2], [7, 3]]


def test_a_column_in_both_columns_and_a_stack_is_delivered_in_both(written):
    path = written({"a": [1, None], "b": [2, 3], "c": [4, 5]})
    stack = {"s": pqfeed.Stack(["a", "b"], fill=-1)}
    batch = pqfeed.Dataset(path, ["a"], stack=stack, cast={"a": "int8"})[:]
    assert pqfeed.to_rows(batch) == [{"a": 1, "s": [1, 2]}, {"a": None, "s": [-1, 3]}]
    assert (batch["a"].dtype, batch["s"].dtype) == (np.int8, np.float32)
    assert list(pqfeed.Dataset(path, stack=stack)[:]) == ["c", "s"]


@pytest.mark.parametrize("dictionary", [False, True])
def test_an_integer_that_would_change_is_an_error(written, dictionary):
    path = written({"n": [2**24, 2**24 + 1]}, row_group_size=1, use_dictionary=dictionary)
    for options in ({"cast": {"n": "float32"}}, {"stack": {"s": pqfeed.Stack(["n"])}}):
        dataset = pqfeed.Dataset(path, **options)
        assert [rows.item() for rows in dataset[:1].values()] == [2**24]
        with pytest.raises(pqfeed.UnsupportedError, match=r"16777217 does not fit float32.*int64"):
            dataset[1]
    mixed = pqfeed.Dataset([written({"n": [0.5]}), written({"n": [2**53 + 1]}, "b.parquet")])
    with pytest.raises(pqfeed.UnsupportedError, match=r"b\.parquet.*9007199254740993"):
        mixed[:]
    with pytest.raises(pqfeed.UsageError, match="cannot hold"):
        pqfeed.Dataset(path, cast={"n": "float32"}, fill={"n": 2**24 + 1})


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("as_integer", [False, True])
def test_a_decimal_that_float64_cannot_keep_apart_needs_a_cast(written, as_integer, reader):
    values = pa.array(
        [Decimal("1234567890123.45"), Decimal("1234567890123456.78")], pa.decimal128(18, 2)
    )
    path = written({"d": values}, row_group_size=1, store_decimal_as_integer=as_integer)
    assert pqfeed.Dataset(path, reader=reader)[0]["d"] == 1234567890123.45
    with pytest.raises(pqfeed.UnsupportedError, match=r"neighbours.*cast the column to float64"):
        pqfeed.Dataset(path, reader=reader)[1]
    assert pqfeed.Dataset(path, cast={"d": "float64"}, reader=reader)[1]["d"] == 1234567890123456.78
    with pytest.raises(pqfeed.UnsupportedError):
        pqfeed.Dataset(path, cast={"d": "int64"})[1]


def test_bfloat16_takes_names_only(torch, written):
    kind = pa.list_(pa.uint16())
    path = written({"bits": pa.array([[0x3F80]], kind), "tokens": pa.array([[50000]], kind)})
    for convert in (
        lambda **options: next(iter(pqfeed.torch.IterableDataset(path, 1, **options))),
        lambda **options: pqfeed.torch.MapDataset(path, **options)[0],
        lambda **options: pqfeed.torch.to_tensors(pqfeed.Dataset(path)[:], **options),
    ):
        with pytest.raises(TypeError, match=r"names.*\['bits', 'tokens'\]"):
            convert(bfloat16=True)
        assert [rows.item() for rows in convert(bfloat16=["bits"]).values()] == [1, 50000]


def form_of(rows):
    """The Python types of a column and of all its parts, and the dimensions of its masks."""
    if hasattr(rows, "valid"):
        return type(rows), form_of(rows.values), getattr(rows.valid, "ndim", None)
    return type(rows)


NULLS_INSIDE = {
    "ragged": [[1], [2, 3], [None, 4], [5]],
    "pair": [[1, 2], [3, 4], [None, 5], [6, 7]],
    "floats": [[1.0], [2, 3], [None, 4], [5]],
    "words": [["a"], ["b", "c"], [None, "d"], ["e"]],
    "deep": [[[1]], [[2], [3]], [None, [4]], [[5]]],
    "no_nulls": [[1], [], None, [2, 3]],
}


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
@pytest.mark.parametrize("shuffle", [False, "blocks"])
def test_a_column_has_one_form_in_every_batch(make, written, writer, shuffle):
    columns = NULLS_INSIDE
    batches = list(make(written(columns, writer=writer), 1, shuffle=shuffle))
    for name in columns:
        assert len({form_of(batch[name]) for batch in batches}) == 1, name
    rows = [row for batch in batches for row in pqfeed.to_rows(batch)]
    assert sorted(rows, key=str) == sorted(pa.table(columns).to_pylist(), key=str)
    assert not hasattr(batches[0]["no_nulls"].values, "valid")
    assert not np.ma.isMaskedArray(batches[0]["no_nulls"].values)


def test_opening_looks_for_nulls_in_eight_row_groups_where_a_count_is_unclear(written, tmp_path):
    def reads(lists, writer):
        for file in range(12):
            written({"x": lists}, f"{file}.parquet", writer)
        return pqfeed.Dataset(tmp_path, ragged=["x"]).stats()["io"]["reads"]

    assert reads([[1], [None]], "polars") == reads([[1], [2]], "polars")
    assert reads([[1], [2]], "duckdb") + 8 == reads([[1], []], "duckdb")
    damaged = tmp_path / "0.parquet"
    damaged.write_bytes(b"PAR1" + b"\xff" * 12 + damaged.read_bytes()[16:])
    with pytest.raises(pqfeed.Error, match=r"0\.parquet: row group 0, column 'x'"):
        pqfeed.Dataset(tmp_path, ragged=["x"])


def test_a_null_that_the_footers_did_not_reveal_is_nan_or_an_error(written):
    path = written(NULLS_INSIDE, writer="polars", statistics=False)
    floats = pqfeed.Dataset(path, ["floats"])[:]["floats"].values
    assert type(floats) is np.ndarray and np.isnan(floats).tolist() == [0, 0, 0, 1, 0, 0]
    assert type(pqfeed.Dataset(path)[:2]["ragged"].values) is np.ndarray
    with pytest.raises(pqfeed.UnsupportedError, match=r'sample 2 .*nullable=\["ragged"\].*fill='):
        pqfeed.Dataset(path)[1:]
    assert pqfeed.Dataset(path, fill={"ragged": 0})[2]["ragged"].tolist() == [0, 4]
    masked = pqfeed.Dataset(path, nullable=["ragged", "floats"])
    assert pqfeed.to_rows(masked[:]) == pa.table(NULLS_INSIDE).to_pylist()
    assert list(map(form_of, masked[:1].values())) == list(map(form_of, masked[:].values()))


def test_strings_are_compared_row_by_row(torch, written):
    dataset = pqfeed.Dataset(written({"lang": ["de", "fr", None, "d"], "n": [1, 2, None, 2]}))
    lang = dataset[:]["lang"]
    assert (lang != "de").tolist() == [False, True, None, True]
    assert (lang == "de").tolist() == (lang == ["de", "x", "y", "z"]).tolist()
    assert (lang == lang).tolist() == [True, True, None, True]
    assert dataset.select(lang != "de").ids.tolist() == dataset.ids[lang != "de"].tolist() == [1, 3]
    tensors = pqfeed.torch.to_tensors(dataset[:])
    assert (tensors["lang"] != "de").tolist() == (tensors["n"] != 1).tolist() == [0, 1, 0, 1]
    assert (tensors["lang"] != None).tolist() == [True, True, False, True]  # noqa: E711
    with pytest.raises(TypeError, match="cannot compare"):
        assert tensors["lang"] != 3
    assert (tensors["lang"][1:] == "fr").tolist() == [True, False, False]
    assert tensors["lang"] == ["de", "fr", None, "d"]
    for column, other in [(lang, b"de"), (lang, 3), (lang, None), (tensors["lang"], b"de")]:
        with pytest.raises(TypeError, match="cannot compare"):
            _ = column != other


def test_len_and_indices_are_about_a_columns_rows(torch, varied):
    batch = pqfeed.torch.to_tensors(pqfeed.Dataset(varied[0])[:])
    assert {len(rows) for rows in batch.values()} == {4}
    for name in ("tokens", "nested", "maybe", "pair"):
        expected = varied[1][name].to_pylist()
        assert [None if row is None else row.tolist() for row in batch[name]] == expected
        assert batch[name][1:3].tolist() == expected[1:3]
    with pytest.raises(TypeError, match="cannot be compared"):
        _ = batch["tokens"] != 0


def test_booleans_and_nulls_are_not_ids(torch, varied):
    dataset = pqfeed.Dataset(varied[0])
    batch = dataset[:]
    for index in (True, np.True_, torch.tensor(True), [True, 2], [np.False_, 2]):
        with pytest.raises(TypeError, match="select takes a mask"):
            dataset[index]
    with pytest.raises(TypeError, match="boolean"):
        batch["text"][True]
    for read in (dataset.__getitem__, dataset.take, dataset.select):
        for ids in (batch["maybe"], list(batch["maybe"])):
            with pytest.raises(pqfeed.UsageError, match="null"):
                read(ids)
    with pytest.raises(pqfeed.UsageError, match="null"):
        dataset[batch["maybe"][1]]
    assert len(dataset[batch["maybe"].compressed()]["flag"]) == 2


@pytest.mark.parametrize("seed", range(int(os.environ.get("PQFEED_TEST_SEEDS", 40))))
def test_null_structs_come_as_pyarrow_gives_them(torch, written, seed):
    rng = random.Random(seed)
    kind = pa.struct({"inner": random_type(rng, 3)})
    table = pa.table(
        {"id": range(90), "s": pa.array([random_value(rng, kind) for _ in range(90)], kind)}
    )
    options = {
        "use_dictionary": rng.random() < 0.5,
        "data_page_version": rng.choice(["1.0", "2.0"]),
    }
    options |= {"row_group_size": 40, "data_page_size": 32, "write_batch_size": 8}
    writer = rng.choice(["pyarrow", "pyarrow", "duckdb"])
    path = written(table, writer=writer, **options)
    reader = "persistent" if seed % 2 else "paged"
    dataset = pqfeed.Dataset(path, nullable=["s"] if writer == "duckdb" else [], reader=reader)
    make = rng.choice([pqfeed.Loader, pqfeed.torch.IterableDataset])
    batches = make(dataset, 16, shuffle=rng.choice([False, True, "blocks"]))
    rows = [row for batch in batches for row in pqfeed.to_rows(pickle.loads(pickle.dumps(batch)))]
    assert sorted(rows, key=lambda row: row["id"]) == table.to_pylist()
    assert [column.name for column in dataset.columns] == list(dataset[0])


def test_a_null_struct_is_none_in_columns_that_were_cut(written):
    batch = pqfeed.Dataset(written({"s": [{"a": None}, {"a": 1}, None]}))[:]
    assert [row["s"] for row in pqfeed.to_rows(batch)] == [{"a": None}, {"a": 1}, None]
    cut = {key: rows[1:] for key, rows in batch.items()}
    assert [row["s"] for row in pqfeed.to_rows(cut)] == [{"a": 1}, None]


def test_to_arrow_keeps_temporal_types(written):
    kinds = [pa.date32(), pa.time32("ms"), pa.time64("us"), pa.time64("ns"), pa.duration("s")]
    kinds += [pa.timestamp("ms"), pa.timestamp("us", "UTC"), pa.timestamp("ns", "Asia/Tokyo")]
    columns = {str(kind): pa.array([1000, None], kind) for kind in kinds}
    days = [[datetime.date(2020, 1, 2)], []]
    table = pa.table(columns | {"days": pa.array(days, pa.large_list(pa.date32()))})
    batch = pqfeed.Dataset(written(table))[:]
    assert pa.table(pqfeed.to_arrow(batch)).equals(table)
    halved = {key: rows / 2 for key, rows in batch.items() if key != "days"}
    assert set(pa.table(pqfeed.to_arrow(halved)).schema.types) == {pa.float64()}


def test_a_comparison_picks_no_null_row(tmp_path):
    pq.write_table(pa.table({"n": [1, None, 3, -1]}), tmp_path / "n.parquet")
    n, rows = pqfeed.Dataset(tmp_path / "n.parquet")[:]["n"], np.arange(4)
    assert rows[n != 1].tolist() == [2, 3]
    assert rows[n < 2].tolist() == rows[n <= 1].tolist() == [0, 3]
    assert rows[n > -1].tolist() == rows[n >= 0].tolist() == [0, 2]
    assert rows[n == n].tolist() == rows[rows != n].tolist() == [0, 2, 3]
    assert np.unique(n, return_counts=True)[1].tolist() == [1, 1, 1, 1]


def test_two_columns_of_strings_compare_row_by_row(tmp_path, torch):
    pq.write_table(
        pa.table({"a": ["de", None, "fr"], "b": ["de", "x", "en"]}), tmp_path / "s.parquet"
    )
    a, b = pqfeed.torch.to_tensors(pqfeed.Dataset(tmp_path / "s.parquet")[:]).values()
    assert ((a == b).tolist(), (a != b).tolist()) == ([1, 0, 0], [0, 0, 1])
    assert a.tolist() != b.tolist()
    with pytest.raises(pqfeed.UsageError, match="as many"):
        _ = a == b[1:]
