"""Filters, against pyarrow's answers on tables in memory, where no statistics can mislead it."""

import datetime as dt
import os
import pickle
import random
import shutil
import subprocess
import sys
import time
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

NAN, INF = float("nan"), float("inf")
DAY = dt.datetime(1969, 12, 31)
MOMENTS = [DAY + dt.timedelta(hours=hours, milliseconds=hours % 3) for hours in range(0, 90, 12)]
PARIS = dt.timezone(dt.timedelta(hours=1))
FLOATS = [-INF, -2.5, -0.0, 0.0, 0.1, 1.0, 2.5, 1e30, INF, NAN]
TEXTS = ["", "a", "a\0", "ab", "b", "x" * 5000, "x" * 5000 + "y", "z", "é", "😀"]
WIDE = [Decimal(f"{sign}{'9' * 30}.{end}") for sign in "-+" for end in ("01", "02")]
CENTS = [Decimal(text) for text in ("-300.00", "-1.28", "-0.01", "0.00", "1.27", "1.28", "655.36")]
# A type, the values that it holds, and others to compare it with.
KINDS = {
    "bool": (pa.bool_(), [False, True], []),
    "int8": (pa.int8(), [-128, -1, 0, 1, 2, 127], [-1000, 128, 0.5, -0.5, 1.0, NAN, INF]),
    "uint32": (pa.uint32(), [0, 1, 2**31 - 1, 2**31, 2**32 - 1], [-1, 2**32]),
    "int64": (pa.int64(), [-(2**63), -1, 0, 2**53, 2**53 + 1, 2**63 - 1], [5, Decimal("-0.5")]),
    "uint64": (pa.uint64(), [0, 1, 2**63 - 1, 2**63, 2**64 - 1], []),
    "float32": (pa.float32(), FLOATS, [0, 1, 0.2]),
    "float64": (pa.float64(), FLOATS, [0, 1, 0.2]),
    "string": (pa.string(), TEXTS, ["aa", "x" * 64, "x" * 4999 + "z", "ü"]),
    "binary": (pa.binary(), [b"", b"\0", b"a", b"\x7f", b"\x80", b"\xff\xff"], [b"\xff"]),
    "fixed": (pa.binary(2), [b"\0\0", b"ab", b"\x80a", b"\xff\xff"], [b"ac"]),
    "date": (pa.date32(), sorted({moment.date() for moment in MOMENTS}), MOMENTS[:3]),
    "millis": (pa.timestamp("ms"), MOMENTS, [DAY.date(), DAY + dt.timedelta(microseconds=5)]),
    "nanos": (pa.timestamp("ns", "UTC"), [each.replace(tzinfo=PARIS) for each in MOMENTS], []),
    "time": (pa.time64("us"), sorted({moment.time() for moment in MOMENTS}), [dt.time(5)]),
    "span": (pa.duration("ms"), [moment - MOMENTS[3] for moment in MOMENTS], []),
    "cents": (pa.decimal128(7, 2), CENTS, [Decimal("1.275"), Decimal("-0.005"), Decimal("1E+2")]),
    "wide": (pa.decimal128(34, 2), sorted(WIDE + CENTS), [Decimal("-1.285")]),
}
ENCODINGS = {
    "bool": "RLE",
    "int8": "DELTA_BINARY_PACKED",
    "int64": "DELTA_BINARY_PACKED",
    "float32": "BYTE_STREAM_SPLIT",
    "string": "DELTA_BYTE_ARRAY",
    "binary": "DELTA_LENGTH_BYTE_ARRAY",
    "fixed": "DELTA_BYTE_ARRAY",
}
OPERATORS = ["=", "==", "!=", "<", "<=", ">", ">=", "in", "not in"]


def passing(table, filters):
    numbered = table.append_column("id", pa.array(range(len(table))))
    return numbered.filter(pq.filters_to_expression(filters))["id"].to_pylist()


def random_column(rng, kind, rows):
    """In runs of few values, so that statistics decide some rows and not others."""
    arrow_type, values, _ = KINDS[kind]
    column = []
    while len(column) < rows:
        pool = rng.sample([*values, None], rng.choice([1, 1, 2, 3]))
        column += rng.choices(pool, k=rng.choice([3, 30, 200]))
    return pa.array(column[:rows], arrow_type)


def write_random_files(rng, folder):
    tables = []
    for part, year in (("a", 2020), ("b", 2020), (None, 2021)):
        rows = rng.choice([1, 300, 1500])
        table = pa.table({kind: random_column(rng, kind, rows) for kind in KINDS})
        mask = random_column(rng, "bool", rows).fill_null(False)
        inner = pa.StructArray.from_arrays([table["float64"].chunk(0)], ["x"], mask=mask)
        table = table.append_column("in", inner)
        lacking = rng.choice(list(KINDS))
        plain = rng.random() < 0.6
        path = folder / f"year={year}" / f"part={part or '__HIVE_DEFAULT_PARTITION__'}"
        path.mkdir(parents=True)
        pq.write_table(
            table.drop_columns([lacking]) if part == "b" else table,
            path / "0.parquet",
            row_group_size=rng.choice([100, 2000]),
            max_rows_per_page=rng.choice([20, 2000]),
            use_dictionary=not plain,
            column_encoding=ENCODINGS if plain and rng.random() < 0.5 else None,
            compression=rng.choice(["none", "snappy"]),
            write_statistics=rng.random() < 0.9,
            write_page_index=rng.random() < 0.7,
            store_decimal_as_integer=rng.random() < 0.5,
            data_page_version=rng.choice(["1.0", "2.0"]),
        )
        if part == "b":
            nulls = pa.nulls(rows, KINDS[lacking][0])
            table = table.set_column(table.column_names.index(lacking), lacking, nulls)
        table = table.append_column("part", pa.array([part] * rows, pa.string()))
        tables.append(table.append_column("year", pa.array([year] * rows)))
    return pa.concat_tables(tables)


def random_condition(rng):
    choices = {kind: [*own, *others] for kind, (_, own, others) in KINDS.items()}
    choices |= {("in", "x"): FLOATS, "part": ["a", "b", "c"], "year": [2019, 2020, 2021]}
    column, operator = rng.choice(list(choices)), rng.choice(OPERATORS)
    pool = [*choices[column], None]
    in_set = operator.endswith("in")
    return column, operator, rng.choices(pool, k=rng.randrange(4)) if in_set else rng.choice(pool)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PQFEED_TEST_SEEDS", 6))))
def test_random_filters_give_the_rows_that_pyarrow_does(tmp_path, seed):
    rng = random.Random(seed)
    table = write_random_files(rng, tmp_path)
    dataset = pqfeed.Dataset(tmp_path, ["year"])
    compared = 0
    for _ in range(150):
        terms = rng.choice([1, 1, 1, 1, 2, 11])
        width = 3 if terms > 8 else rng.choice([1, 1, 2])
        filters = [[random_condition(rng) for _ in range(width)] for _ in range(terms)]
        try:
            expected = passing(table, filters)
        except (pa.ArrowException, OverflowError, TypeError):
            continue  # it has no one type for the column and the values
        assert dataset.filter(filters).ids.tolist() == expected, filters
        compared += 1
    assert compared > 75


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_other_writers_statistics_lose_no_row(tmp_path, writer):
    rng, path = random.Random(0), tmp_path / "a.parquet"
    kinds = [kind for kind in KINDS if kind != "span"]
    table = pa.table({kind: random_column(rng, kind, 5000) for kind in kinds})
    library = pytest.importorskip(writer)
    if writer == "polars":
        library.from_arrow(table).write_parquet(path, row_group_size=150, data_page_size=100)
    else:
        library.from_arrow(table).write_parquet(str(path), row_group_size=2048)
    dataset = pqfeed.Dataset(path, ["bool"])
    for kind in kinds:
        for operator in ("=", "!=", "<", ">="):
            filters = [(kind, operator, rng.choice(table[kind].drop_null()))]
            assert dataset.filter(filters).ids.tolist() == passing(table, filters), filters


def test_the_statistics_of_arrow_10_lose_no_row(tmp_path):
    """It took those of a dictionary array from its first chunk alone."""
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": ["bbbb", "cccc", "zzzz"]}), path)
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    writer = pq.read_metadata(path).created_by.encode()
    old = b"parquet-cpp-arrow version 10.0.1".ljust(len(writer))
    path.write_bytes(data[:start] + data[start:].replace(b"zzzz", b"cccc").replace(writer, old))
    assert pq.read_metadata(path).row_group(0).column(0).statistics.max == "cccc"
    assert pqfeed.Dataset(path, filters=[("x", "=", "zzzz")]).ids.tolist() == [2]


def test_values_that_pyarrow_cannot_compare_are_compared_exactly(tmp_path):
    name = uuid.UUID(int=7)
    table = pa.table(
        {
            "big": pa.array([2**63 + 1, 1], pa.uint64()),
            "price": [Decimal("1.15"), Decimal("2.00")],
            "half": np.array([0.5, 2], np.float16),
            "at": pa.array([1, 2], pa.timestamp("ns")),
            "name": pa.array([name.bytes, bytes(16)], pa.uuid()),
            "nothing": pa.nulls(2),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    dataset = pqfeed.Dataset(tmp_path)
    for condition in [
        ("big", ">", 2.0**63),
        ("big", "in", [-1, 2**63 + 1, 2**70]),
        ("big", "not in", np.arange(5)),
        ("price", "==", 1.15),
        ("price", "<", 2),
        ("half", "<", np.float32(1)),
        ("at", "==", np.datetime64(1, "ns")),
        ("at", "in", table["at"][:1]),
        ("name", "in", {name}),
        ("name", "==", str(name)),
    ]:
        assert dataset.filter([condition]).ids.tolist() == [0], condition
    assert len(dataset.filter([("nothing", "==", "a")])) == 0
    with pytest.raises(pqfeed.UsageError, match="holds UUIDs"):
        dataset.filter([("name", "!=", "7")])
    pq.write_table(pa.table({"name": [str(name)]}), tmp_path / "a.parquet")
    with pytest.raises(pqfeed.UsageError, match="which is string, with a UUID"):
        pqfeed.Dataset(tmp_path, filters=[("name", "==", name)])
    with pytest.raises(pqfeed.UsageError, match="must list strings"):
        pqfeed.Dataset(tmp_path, codes={"name": [name]})


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Four partitions of 5 groups of 10 pages. `id` ascends, and `score` and `other` are noise."""
    folder = tmp_path_factory.mktemp("scored")
    rng = np.random.default_rng(0)
    table = pa.table(
        {"id": np.arange(400_000), "score": rng.random(400_000), "other": rng.random(400_000)}
    )
    for part in range(4):
        (folder / f"part={part}").mkdir()
        pq.write_table(
            table.slice(100_000 * part, 100_000),
            folder / f"part={part}" / "0.parquet",
            row_group_size=20_000,
            max_rows_per_page=2_000,
            use_dictionary=False,
            compression="none",
            write_page_index=True,
        )
    time.sleep(0.05)  # the selections of files that have only just changed are not shared
    return folder, table["score"].to_numpy()


@pytest.fixture(autouse=True)
def own_host_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PQFEED_HOST_CACHE", str(tmp_path / ".host"))


def bytes_to_filter(dataset, filters):
    before = dataset.stats()["io"]["bytes"]
    return len(dataset.filter(filters)), dataset.stats()["io"]["bytes"] - before


def test_only_the_undecided_pages_of_the_filters_columns_are_read(scored):
    folder, score = scored
    dataset = pqfeed.Dataset(folder, ["other"])
    rows, footers = bytes_to_filter(dataset, [("part", ">=", 1)])
    assert rows == 300_000 and footers <= dataset.stats()["io"]["bytes"] / 2
    assert bytes_to_filter(dataset, [("id", ">=", 60_000)]) == (340_000, footers)
    rows, read = bytes_to_filter(dataset, [("id", ">=", 61_000)])
    assert rows == 339_000 and 16_000 < read - footers < 48_000
    rows, read = bytes_to_filter(dataset, [("part", "=", 2), ("score", "<", 0.5)])
    assert rows == (score[200_000:300_000] < 0.5).sum() and 800_000 < read - footers < 900_000


def test_the_ranks_of_a_host_scan_once(scored):
    code = """if True:
        import sys, pqfeed
        dataset = pqfeed.Dataset(sys.argv[1], filters=[("score", "<", 0.25)])
        print(len(dataset), dataset.stats()["io"]["bytes"])"""
    command = [sys.executable, "-c", code, scored[0]]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    rows, read = zip(*(map(int, rank.communicate()[0].split()) for rank in ranks), strict=True)
    assert set(rows) == {(scored[1] < 0.25).sum()}
    assert sorted(each > 1_000_000 for each in read) == [False, False, True]


def test_a_file_with_other_rows_behind_the_same_footer_and_time_is_scanned_again(tmp_path):
    path, other = tmp_path / "a.parquet", tmp_path / "other"
    pq.write_table(pa.table({"x": [1, 2]}), path, compression="none", use_dictionary=False)
    pq.write_table(pa.table({"x": [2, 1]}), other, compression="none", use_dictionary=False)
    shutil.copystat(path, other)
    time.sleep(0.05)
    assert pqfeed.Dataset(path, filters=[("x", "=", 1)]).ids.tolist() == [0]
    shutil.copy2(other, path)
    time.sleep(0.05)
    assert pqfeed.Dataset(path, filters=[("x", "=", 1)]).ids.tolist() == [1]


@pytest.mark.filterwarnings("ignore:a shuffle buffer")
@pytest.mark.parametrize("shuffle", [False, True, "files", "blocks"])
def test_a_filtered_view_loads_and_resumes_as_the_list_of_its_rows_does(scored, make, shuffle):
    folder, score = scored
    whole = pqfeed.Dataset(folder, ["id"])
    view = pickle.loads(pickle.dumps(pqfeed.Dataset(folder, ["id"], filters=[("score", "<", 0.1)])))
    expected = np.flatnonzero(score < 0.1)
    assert len(pickle.dumps(view)) < 400_000 / 8 + 3000
    listed = whole.select([*expected, 0]).select(slice(0, -1))

    def loader(dataset, rank=0):
        window = {"window": "64KiB"} if shuffle == "blocks" else {}
        return make(
            dataset, 999, shuffle=shuffle, rank=rank, world_size=2, even_steps=True, **window
        )

    def ids(batches):
        return [np.asarray(batch["id"]).tolist() for batch in batches]

    first, second = ids(loader(view)), ids(loader(view, 1))
    assert sorted(row for batch in first + second for row in batch) == expected.tolist()
    saving = loader(listed)
    assert ids(batch for _, batch in zip(range(3), saving, strict=False)) == first[:3]
    resumed = loader(view)
    resumed.load_state_dict(saving.state_dict())
    assert ids(resumed) == first[3:]
    with pytest.raises(pqfeed.UsageError, match="another view"):
        loader(whole.filter([("score", "<", 0.1001)])).load_state_dict(saving.state_dict())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_dataloader_workers_share_a_filtered_view(scored, torch):
    view = pqfeed.Dataset(scored[0], ["id"], filters=[("score", "<", 0.1)])
    batches = pqfeed.torch.IterableDataset(view, 5000)
    loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2)
    assert torch.cat([batch["id"] for batch in loader]).tolist() == view.ids.tolist()


def test_filters_and_other_views_combine(scored):
    folder, score = scored
    with pqfeed.Dataset(folder, ["id"], filters=[("score", "<", 0.5)]) as dataset:
        ids = np.flatnonzero(score < 0.5)
        late = [("id", ">", 300_000)]
        for choice in (slice(5, None, 3), slice(None, None, -1), ids % 3 == 0, [-1, 7, -1]):
            chosen = ids[choice]
            assert np.array_equal(dataset.select(choice)[:]["id"], chosen)
            assert np.array_equal(dataset.select(choice).filter(late).ids, chosen[chosen > 300_000])
        assert dataset[-1]["id"] == ids[-1]
        nothing = dataset.filter([("score", ">", 2)])
        assert len(nothing) == len(nothing[:]["id"]) == 0
    with pytest.raises(pqfeed.UsageError, match="closed"):
        dataset[0]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([], "list of conditions"),
        ([[("maybe", "=", 1)], []], "list of conditions"),
        (("maybe", "=", 1), r"write \["),
        ([("maybe", "~", 1)], "operator is one of"),
        ([("maybe", "in", 1)], "a list of values"),
        ([("maybe", "=", [1])], "takes numbers"),
        ([("maybe", "=", "1")], "'maybe', which is int32, with a string"),
        ([("text", "in", [1])], "'text', which is string, with an integer"),
        ([("flag", "=", 1)], "'flag', which is bool, with an integer"),
        ([("tokens", "=", 1)], "only single values"),
        ([("absent", "=", 1)], "has no column 'absent'"),
    ],
)
def test_a_wrong_filter_is_named(varied, filters, message):
    with pytest.raises((pqfeed.UsageError, TypeError), match=message):
        pqfeed.Dataset(varied[0], filters=filters)
