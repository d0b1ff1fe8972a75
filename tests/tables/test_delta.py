"""Delta tables, against what deltalake reads."""

import datetime
import json
import multiprocessing
import os
import pickle
import random
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, convert_to_deltalake, write_deltalake
from parquet_files.folders import numbers
from parquet_files.rows import all_rows, table_rows
from support.s3 import KEYS
from tables.deletes import commit_to_delta, delete_from_delta, delta_protocol

import pqfeed


def by_x(rows):
    return sorted(rows, key=lambda row: row["x"])


def write(folder, x, **options):
    write_deltalake(folder, pa.table({"x": x}), **{"mode": "append"} | options)


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
@pytest.mark.parametrize("partitioned", [False, True])
def test_every_type(tmp_path, every_type, partitioned, mapping):
    keys = every_type.column_names[2:] if partitioned else None
    write_deltalake(
        tmp_path / "t",
        every_type,
        partition_by=keys,
        configuration={"delta.columnMapping.mode": mapping},
    )
    folder = (tmp_path / "t").rename(tmp_path / "a table")
    for source in (folder, DeltaTable(folder)):
        assert by_x(all_rows(pqfeed.Dataset(source))) == table_rows(every_type)
    assert list(pqfeed.Dataset(folder, ["n", "x"])[0]) == ["x", "n"]
    dataset = pqfeed.Dataset(folder, ["x"])
    for name in every_type.column_names[2:]:
        filters = [(name, ">=", every_type[name].drop_null()[0].as_py())]
        expected = every_type.filter(pq.filters_to_expression(filters))["x"].to_pylist()
        assert sorted(dataset.filter(filters)[:]["x"].tolist()) == expected, name


def test_versions(tmp_path):
    write(tmp_path, [0, 1])
    write(tmp_path, [2], mode="overwrite")
    write_deltalake(tmp_path, pa.table({"y": ["a"]}), mode="append", schema_mode="merge")
    latest = pqfeed.Dataset(tmp_path)
    assert (latest.version, sorted(map(str, all_rows(latest)))) == (
        2,
        ["{'x': 2, 'y': None}", "{'x': None, 'y': 'a'}"],
    )
    table = DeltaTable(tmp_path)
    assert numbers(tmp_path, version=0) == numbers(table, version=0) == [0, 1]
    assert (table.version(), numbers(DeltaTable(tmp_path, version=1))) == (2, [2])
    with pytest.raises(FileNotFoundError, match="no version 9; its latest is 2"):
        pqfeed.Dataset(tmp_path, version=9)
    with pytest.raises(pqfeed.UsageError, match="leave out version="):
        pqfeed.Dataset([latest.files[0].path], version=0)


def test_paths_inside_and_above_a_table(tmp_path):
    folder = tmp_path / "train"
    rows = pa.table({"x": [0, 1], "split": ["a", "b"]})
    write_deltalake(folder, rows, partition_by="split")
    (replaced,) = folder.glob("split=a/*")
    write_deltalake(
        folder, pa.table({"x": [2], "split": ["a"]}), mode="overwrite", predicate="split = 'a'"
    )
    (tmp_path / "test").symlink_to("train/split=a")
    assert sorted(numbers(tmp_path)) == sorted(numbers(folder / "*/*.parquet")) == [1, 2]
    assert numbers(folder / "split=a") == numbers(tmp_path / "test/*") == [2]
    assert all_rows(pqfeed.Dataset(folder, split="b")) == [{"x": 1}]
    assert numbers([folder / "split=b", folder / "split=a"]) == [1, 2]
    assert numbers([replaced]) == [0]
    assert list(pqfeed.Dataset(folder, ["x"], partitions=True)[0]) == ["x", "split"]
    assert list(pqfeed.Dataset(folder, partitions=False)[0]) == ["x"]
    with pytest.raises(FileNotFoundError, match="has no rows there"):
        pqfeed.Dataset(replaced)
    write(tmp_path / "other", [3])
    with pytest.raises(pqfeed.UsageError, match=r"is not in the table"):
        pqfeed.Dataset([folder, tmp_path / "other"])
    with pytest.raises(pqfeed.UsageError, match=r"holds the table .* and other data"):
        pqfeed.Dataset(tmp_path / "[ot][tr]*")


@pytest.mark.parametrize("seed", range(int(os.environ.get("PQFEED_TEST_SEEDS", 24))))
def test_deleted_rows_under_every_order(tmp_path, seed):
    rng = random.Random(seed)
    ids = range(3000)
    whole = pa.table(
        {
            "x": ids,
            "few": [None if row % 7 == 0 else row % 5 for row in ids],
            "text": [f"row {row}" for row in ids],
            "ragged": [[row] * (row % 3) for row in ids],
            "tensor": [[float(row)] * 9 for row in ids],
        }
    )
    options = {"row_group_size": rng.choice([130, 1000]), "write_batch_size": 64}
    options |= {"data_page_size": rng.choice([200, 2**20]), "use_dictionary": rng.random() < 0.5}
    options |= {"compression": rng.choice(["none", "snappy"]), "write_page_index": seed % 2 == 0}
    folder = tmp_path / "t"
    folder.mkdir()
    for first in range(0, 3000, 1000):
        pq.write_table(whole[first : first + 1000], folder / f"{first}.parquet", **options)
    convert_to_deltalake(folder)
    share, start = rng.choice([0.01, 0.3, 0.95]), rng.randrange(3000)
    gone = {row for row in ids if rng.random() < share} | set(
        ids[start : start + rng.choice([0, 300, 2000])]
    )
    delete_from_delta(
        folder, lambda file: [at for at, row in enumerate(file["x"].to_pylist()) if row in gone]
    )
    expected = [row for row in table_rows(whole) if row["x"] not in gone]
    oracle = QueryBuilder().register("t", DeltaTable(folder)).execute("SELECT x FROM t ORDER BY x")
    assert pa.table(oracle.read_all())["x"].to_pylist() == [row["x"] for row in expected]

    reader = rng.choice(["paged", "paged", "paged", "persistent"])
    dataset = pickle.loads(
        pickle.dumps(pqfeed.Dataset(folder, reader=reader, direct_io=seed % 3 == 0))
    )
    assert (len(dataset), all_rows(dataset)) == (len(expected), expected)
    least = len(whole) // 3
    passing = dataset.filter([("x", ">=", least), ("x", "!=", 2 * least)])
    assert all_rows(passing) == [row for row in expected if least <= row["x"] != 2 * least]
    for shuffle in (False, True, "files", "blocks"):
        rows = []
        for rank in range(2):
            settings = {"shuffle": shuffle, "rank": rank, "world_size": 2, "even_steps": True}
            first = pqfeed.Loader(dataset, 7 if share > 0.9 else 250, **settings)
            batches = iter(first)
            rows += pqfeed.to_rows(next(batches))
            second = pqfeed.Loader(dataset, 7 if share > 0.9 else 250, **settings)
            second.load_state_dict(first.state_dict())
            rows += [
                row for batch in (second if len(first) > 1 else ()) for row in pqfeed.to_rows(batch)
            ]
        assert by_x(rows) == expected


def test_a_folder_of_any_name_inside_a_table(tmp_path):
    write(tmp_path, [0])
    (tmp_path / "imports").mkdir()
    for name in "ab":
        pq.write_table(pa.table({"x": [ord(name)]}), tmp_path / f"imports/{name}.parquet")
    add = {"path": "imports/a.parquet", "partitionValues": {}, "size": 1, "modificationTime": 0}
    commit_to_delta(tmp_path, {"add": add | {"dataChange": True}})
    assert numbers(tmp_path / "imports") == numbers(tmp_path / "imports/*") == [ord("a")]


def test_a_deleted_value_does_not_fail_a_cast(tmp_path):
    write(tmp_path, [1, 1000, 2])
    pq.write_table(
        pa.table({"x": [1, 1000, 2]}), next(tmp_path.glob("*.parquet")), use_dictionary=False
    )
    delete_from_delta(tmp_path, lambda _: [1])
    assert numbers(tmp_path, cast={"x": "int8"}) == [1, 2]


def test_a_state_pins_its_version(tmp_path):
    write(tmp_path, range(10))
    loader = pqfeed.Loader(tmp_path, 4)
    batches = iter(loader)
    next(batches)
    state = json.loads(json.dumps(loader.state_dict()))
    delete_from_delta(tmp_path, lambda _: [5])
    with pytest.raises(pqfeed.UsageError, match="open it with version=0"):
        pqfeed.Loader(tmp_path, 4).load_state_dict(state)
    resumed = pqfeed.Loader(tmp_path, 4, version=state["table_version"])
    resumed.load_state_dict(state)
    assert np.concatenate([batch["x"] for batch in resumed]).tolist() == list(range(4, 10))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_use_the_parents_plan(tmp_path, start):
    import torch

    write(tmp_path, range(10))
    delete_from_delta(tmp_path, lambda _: [5])
    dataset = pqfeed.torch.IterableDataset(DeltaTable(tmp_path), 2)
    (tmp_path / "_delta_log").rename(tmp_path / "_gone")
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context=start
    )
    assert torch.cat([batch["x"] for batch in loader]).tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9]


def test_planning_after_a_fork_is_an_error(tmp_path):
    write(tmp_path, [0])
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(pqfeed.ForkError):
        pool.apply_async(pqfeed.Dataset, [tmp_path]).get(60)


def test_sparks_old_timestamps_have_the_tables_unit(tmp_path):
    table = pa.table({"x": pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp("us", "UTC"))})
    write_deltalake(tmp_path, table)
    pq.write_table(table, next(tmp_path.glob("*.parquet")), use_deprecated_int96_timestamps=True)
    assert all_rows(pqfeed.Dataset(tmp_path)) == table_rows(table)


def test_what_cannot_be_honoured_is_refused_by_name(cli, tmp_path, monkeypatch):
    folder = tmp_path / "t"
    write(folder, [0])
    for words in (["inspect", "t"], ["inspect", "t/*.parquet"], ["rewrite", "t", "copy"]):
        assert "is a Delta table, which is read only from Python" in cli.error(*words)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "deltalake", None)
        patch.delitem(sys.modules, "pqfeed._delta", raising=False)
        with pytest.raises(pqfeed.UnsupportedError, match=r"pip install 'pqfeed\[delta\]'"):
            pqfeed.Dataset(folder)
    commit_to_delta(folder, delta_protocol("madeUp"))
    with pytest.raises(pqfeed.UnsupportedError, match="madeUp"):
        pqfeed.Dataset(folder)
    next(folder.glob("*.parquet")).unlink()
    with pytest.raises(FileNotFoundError, match="is gone, though version 0"):
        pqfeed.Dataset(folder, version=0)


def test_on_s3(tmp_path, bucket, use_environment):
    write_deltalake(tmp_path, pa.table({"x": [0, 1], "k": ["a b", "c"]}), partition_by="k")
    DeltaTable(tmp_path).delete("x = 1")
    address = bucket.upload(tmp_path)
    use_environment(bucket.env)
    assert numbers(address) == numbers(f"{address}/k=a%20b") == [0]
    given = {name: bucket.env[name] for name in (*KEYS, "AWS_ENDPOINT_URL", "AWS_REGION")}
    use_environment({name: value for name, value in bucket.env.items() if name not in KEYS})
    assert numbers(DeltaTable(address, storage_options=given | {"allow_http": "true"})) == [0]
