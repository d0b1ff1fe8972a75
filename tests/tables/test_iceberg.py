"""Iceberg tables, against what pyiceberg reads."""

import shutil
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.folders import numbers
from parquet_files.rows import all_rows, table_rows
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import LongType, StringType
from tables.deletes import delete_from_iceberg

import pqfeed


@pytest.fixture
def create(tmp_path):
    def with_rows(rows, **properties):
        properties = {"warehouse": tmp_path.as_uri()} | properties
        catalog = SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db", **properties)
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", rows.schema)
        table.append(rows)
        return table

    return with_rows


def folder_of(table):
    return Path(table.location().removeprefix("file://"))


def assert_reads_as_pyiceberg(table, snapshot=None):
    expected = sorted(table_rows(table.scan(snapshot_id=snapshot).to_arrow()), key=repr)
    for source in (table, folder_of(table), table.metadata_location):
        assert sorted(all_rows(pqfeed.Dataset(source, version=snapshot)), key=repr) == expected


def test_every_type_and_partitions_that_files_lack(create, every_type):
    table = create(every_type)
    with table.update_spec() as spec:
        for name in every_type.column_names[2:]:
            spec.add_identity(name)
    table.append(every_type)
    assert_reads_as_pyiceberg(table)
    for path in folder_of(table).glob("data/site=*/**/*.parquet"):
        pq.write_table(pq.ParquetFile(path).read(["nested", "x"]), path)
    rows = sorted(all_rows(pqfeed.Dataset(table)), key=lambda row: row["x"])
    assert rows[::2] == rows[1::2] == table_rows(every_type)
    assert numbers(folder_of(table) / "data/site=01") == [1]


def test_columns_go_by_id(create):
    table = create(
        pa.table({"a": pa.array([1], pa.int32()), "b": ["old"], "s": [[{"p": 1, "q": 2}]]})
    )
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.delete_column("b").rename_column("a", "x").rename_column("s.element.p", "r")
    with table.update_schema() as schema:
        schema.add_column("b", StringType()).add_column(("s", "element", "p"), LongType())
        schema.update_column("x", LongType())
    assert all_rows(pqfeed.Dataset(table)) == [
        {"x": 1, "s": [{"r": 1, "q": 2, "p": None}], "b": None}
    ]
    assert pqfeed.Dataset(table).columns[0].dtype == "int64"
    assert_reads_as_pyiceberg(table)
    assert_reads_as_pyiceberg(table, first)
    with pytest.raises(pqfeed.UsageError, match="has no column 'a'"):
        pqfeed.Dataset(table, ["a"])


def test_a_filter_follows_a_name_to_another_column_within_one_snapshot(create):
    table = create(pa.table({"a": [1, 2], "b": [2, 1]}))
    time.sleep(0.05)  # the selections of files that have only just changed are not shared
    assert pqfeed.Dataset(table, filters=[("a", "=", 1)]).ids.tolist() == [0]
    table.update_schema().delete_column("a").commit()
    table.update_schema().rename_column("b", "a").commit()
    assert pqfeed.Dataset(table, filters=[("a", "=", 1)]).ids.tolist() == [1]


def test_a_struct_whose_stored_fields_were_all_dropped(create):
    table = create(pa.table({"s": [{"p": 1}, None], "l": [[{"p": 1}, {"p": 2}], []]}))
    with table.update_schema() as schema:
        schema.add_column(("s", "q"), LongType()).add_column(("l", "element", "q"), LongType())
    table.update_schema().delete_column("s.p").delete_column("l.element.p").commit()
    assert all_rows(pqfeed.Dataset(table)) == [
        {"s": {"q": None}, "l": [{"q": None}] * 2},
        {"s": None, "l": []},
    ]


def test_a_split_that_older_files_are_not_partitioned_by(create):
    rows = pa.table({"x": [0, 1], "split": ["train", "test"]})
    table = create(rows)
    table.update_spec().add_identity("split").commit()
    table.append(rows)
    with pytest.raises(pqfeed.UsageError, match="not all partitioned by 'split'"):
        pqfeed.Dataset(table, split="train")


def test_a_dropped_tables_files_are_not_taken_for_its_successors(create):
    rows = pa.table({"x": [0]})
    table = create(rows)
    table.append(rows)
    for path in folder_of(table).glob("metadata/0000[01]*.json"):
        path.unlink()
    table.catalog.drop_table("db.t")
    table.catalog.create_table("db.t", rows.schema).append(rows)
    with pytest.raises(pqfeed.UsageError, match="only the table's catalog knows"):
        pqfeed.Dataset(folder_of(table))


def test_files_without_ids_go_by_the_name_mapping(create, tmp_path):
    table = create(pa.table({"a": [1], "s": [[{"p": 1}]]}))
    pq.write_table(pa.table({"a": [2], "s": [[{"p": 2}]]}), tmp_path / "added.parquet")
    table.add_files([str(tmp_path / "added.parquet")])
    table.update_schema().rename_column("a", "x").commit()
    assert sorted(numbers(table)) == [1, 2]
    assert_reads_as_pyiceberg(table)


def test_snapshots_and_a_copied_table(create, tmp_path):
    table = create(pa.table({"x": [0]}))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "start").commit()
    table.overwrite(pa.table({"x": [1]}))
    copy = Path(shutil.move(folder_of(table), tmp_path / "copy"))
    assert numbers(copy) == numbers(copy / "data") == numbers(copy / "d*/*.parquet") == [1]
    assert numbers(copy, version=first) == numbers(copy, version="start") == [0]
    with pytest.raises(FileNotFoundError, match=f"no snapshot 5; its newest are .*{first}"):
        pqfeed.Dataset(copy, version=5)
    newest = max(copy.glob("metadata/*.metadata.json"))
    shutil.copy(newest, newest.with_name(f"{newest.name[:6]}rival.metadata.json"))
    with pytest.raises(pqfeed.UsageError, match=r"only the table's catalog knows.*rival"):
        pqfeed.Dataset(copy)


@pytest.mark.parametrize("kind", ["positions", "vector"])
def test_deleted_rows(create, kind):
    table = create(pa.table({"x": range(100)}))
    table.append(pa.table({"x": range(100, 200)}))
    later, earlier = (task.file.file_path for task in table.scan().plan_files())
    delete_from_iceberg(table, {earlier: [0, 64], later: [99]}, "positions")
    delete_from_iceberg(table, {earlier: [0, 5, 64]}, kind)
    assert set(range(200)) - set(numbers(table)) == {0, 5, 64, 199}
    assert_reads_as_pyiceberg(table)
    delete_from_iceberg(table, {later: [100]}, kind)
    with pytest.raises(pqfeed.CorruptError, match="deletes rows that the file does not have"):
        pqfeed.Dataset(table)


def test_what_cannot_be_honoured_is_refused_by_name(create, cli):
    table = create(pa.table({"x": [0]}))
    assert "is an Iceberg table" in cli.error("inspect", folder_of(table) / "data")
    delete_from_iceberg(table, {"any": [0]}, "equality")
    with pytest.raises(pqfeed.UnsupportedError, match="equality deletes"):
        pqfeed.Dataset(table)


def test_on_s3(create, bucket, use_environment):
    use_environment(bucket.env)
    names = {"endpoint": "ENDPOINT_URL", "region": "REGION"}
    names |= {"access-key-id": "ACCESS_KEY_ID", "secret-access-key": "SECRET_ACCESS_KEY"}
    properties = {f"s3.{key}": bucket.env[f"AWS_{name}"] for key, name in names.items()}
    table = create(pa.table({"x": [0, 1]}), warehouse=bucket.address, **properties)
    delete_from_iceberg(
        table, {task.file.file_path: [0] for task in table.scan().plan_files()}, "positions"
    )
    assert numbers(table.location()) == [1]
    use_environment(bucket.env | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert numbers(table) == [1]
