"""`rewrite` and `inspect`."""

import datetime
import decimal
import io
import os
import random
import shutil

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from compat.observe import STORED
from harness import folder_contents, tensor_table, write_dataset
from oracle import expected_digests, read_digests
from parquet_files.compare import arrow_rows
from parquet_files.test_random_tables import LEAVES, column, writer_options


def awkward_table(rows=300):
    each = range(rows)
    pairs = pa.map_(pa.string(), pa.int8())
    columns = {
        "wide": tensor_table(rows)["wide"],
        "mixed": [{"a": i, "b": [None, "x" * i]} for i in each],
        "map": pa.array([[("k", i % 99)] if i % 3 else None for i in each], pairs),
        "price": [decimal.Decimal(i) / 4 for i in each],
        "when": [datetime.datetime(2020, 1, 1 + i % 28) for i in each],
        "flag": [None if i % 7 == 0 else i % 2 == 0 for i in each],
        "ragged": [None if i % 5 == 0 else list(range(i % 9)) for i in each],
    }
    return pa.table(columns, metadata={"owner": "é"})


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def by_name(inspection):
    return {column["name"]: column for column in inspection["columns"]}


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "snappy"},
        {"compression": "zstd", "data_page_version": "2.0", "data_page_size": 500},
        {"use_deprecated_int96_timestamps": True, "use_dictionary": False},
    ],
)
def test_keeps_every_column_and_key(cli, tmp_path, options):
    pq.write_table(awkward_table(), tmp_path / "a.parquet", 128, **options)
    source = (tmp_path / "a.parquet").read_bytes()
    assert cli.json("rewrite", "a.parquet", "b.parquet", "--page-size=200")["rows"] == 300
    before, after = (pq.read_table(tmp_path / name) for name in ("a.parquet", "b.parquet"))
    assert after.equals(before)
    assert after.schema.metadata[b"owner"] == "é".encode()
    assert pl.read_parquet(tmp_path / "b.parquet").equals(pl.read_parquet(tmp_path / "a.parquet"))
    assert (tmp_path / "a.parquet").read_bytes() == source


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_reads_other_writers(cli, tmp_path, writer):
    table, path = awkward_table().drop_columns("map"), tmp_path / "a.parquet"
    if writer == "polars":
        pl.from_arrow(table).write_parquet(path)
    else:
        duckdb.from_arrow(table).write_parquet(str(path))
    cli("rewrite", "a.parquet", "out")
    assert pq.read_table(tmp_path / "out/a.parquet").equals(pq.read_table(path))


def group_sizes(path):
    footer = pq.read_metadata(path)
    return [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]


@pytest.mark.parametrize(
    ("rows", "compression"),
    [(1, "none"), (50, "snappy"), (127, "gzip"), (129, "zstd"), (256, "lz4"), (999, "brotli")],
)
def test_other_readers_agree_on_new_row_groups_and_codecs(cli, tmp_path, rows, compression):
    source, copy = tmp_path / "a.parquet", tmp_path / "b.parquet"
    pq.write_table(awkward_table(), source, 128, data_page_size=500)
    cli("rewrite", source, copy, "--row-group-size", rows, "--compression", compression)
    assert group_sizes(copy) == [min(rows, 300 - first) for first in range(0, 300, rows)]
    codec = pq.read_metadata(copy).row_group(0).column(0).compression
    assert codec == compression.upper().replace("NONE", "UNCOMPRESSED")
    assert pq.read_table(copy).equals(pq.read_table(source))
    assert pl.read_parquet(copy).equals(pl.read_parquet(source))
    query = "select * from read_parquet(?)"
    before, after = (duckdb.execute(query, [str(path)]).fetchall() for path in (source, copy))
    assert after == before


@pytest.mark.parametrize("seed", range(int(os.environ.get("PQFEED_TEST_SEEDS", "40"))))
def test_regrouping_keeps_every_row_of_a_random_table(cli, tmp_path, seed):
    dice = random.Random(seed)
    rows = dice.choice([1, 9, 60, 150])
    aliases = dice.choices(LEAVES, k=3)
    columns = [
        column(dice, rows, dice.randint(0, 3), alias, dice.choice([0, 0.2, 1])) for alias in aliases
    ]
    # Arrow cannot read null rows of lists that are declared to have a fixed size.
    options = writer_options(dice, aliases) | {"store_schema": False}
    source, copy = tmp_path / "a.parquet", tmp_path / "b.parquet"
    pq.write_table(pa.table(columns, names=["a", "b", "c"]), source, **options)
    size = dice.randint(1, rows + 5)
    cli("rewrite", source, copy, "--row-group-size", size, "--page-size", dice.choice([50, 9000]))
    assert group_sizes(copy) == [min(size, rows - first) for first in range(0, rows, size)]
    assert list(map(arrow_rows, pq.read_table(copy).columns)) == list(map(arrow_rows, columns))


def test_dividing_a_row_group_of_many_columns_stays_within_memory(cli, tmp_path):
    numbers = np.random.default_rng(0)
    offsets = np.cumsum([0, *numbers.integers(0, 20, 20_000)])
    columns = {
        f"c{i}": pa.ListArray.from_arrays(offsets, numbers.integers(0, 2**60, offsets[-1]))
        for i in range(60)
    }
    table = pa.table(columns)
    pq.write_table(table, tmp_path / "a.parquet", data_page_size=100_000)
    result = cli.json(
        "rewrite", "a.parquet", "b.parquet", "--row-group-size=3001", "--memory=128MiB"
    )
    assert result["peak_rss_bytes"] <= 128 * 2**20
    assert pq.read_table(tmp_path / "b.parquet").equals(pq.read_table(tmp_path / "a.parquet"))
    tiny_groups = ("rewrite", "a.parquet", "c.parquet", "--row-group-size=1", "--memory=128MiB")
    assert "it takes --memory" in cli.error(*tiny_groups)


def test_takes_splits_and_partitions_as_readers_do(cli, tmp_path):
    for name in ("day=1/train-00000-of-00001", "day=1/test-00000-of-00001"):
        (tmp_path / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(tensor_table(4), tmp_path / f"a/{name}.parquet")
    cli("rewrite", "a", "b", "--split=test", "--columns=label,day")
    assert list(folder_contents(tmp_path / "b")) == ["day=1/test-00000-of-00001.parquet"]
    assert list(by_name(cli.json("inspect", "b", "--partitions"))) == ["label", "day"]
    assert "it has test and train" in cli.error("rewrite", "a", "c", "--split=dev")
    assert "only partitions" in cli.error("rewrite", "a", "c", "--columns=day", status=2)
    assert "choose none, snappy" in cli.error("rewrite", "a", "c", "--compression=xz", status=2)
    assert not (tmp_path / "c").exists()


def test_keeps_the_copies_that_an_earlier_release_made(cli, tmp_path):
    shutil.copytree(STORED / "generated", tmp_path / "a")
    shutil.copytree(STORED / "rewritten", tmp_path / "b")
    for copy in (tmp_path / "b/train").iterdir():
        origin = pq.read_metadata(copy).metadata[b"pqfeed.origin"].decode()
        time = int(origin.partition("source_mtime_ns=")[2].split()[0])
        os.utime(tmp_path / "a/train" / copy.name, ns=(time, time))  # which git does not keep
    result = cli.json("rewrite", "a", "b")
    assert (result["files_kept"], result["files_written"]) == (4, 0)


def test_follows_its_own_advice(cli, tmp_path):
    write_dataset(tmp_path / "a", [40, 0, 24], width=9000, row_group_size=16, compression="snappy")
    (tmp_path / "a/valid").mkdir()
    before = cli.json("inspect", "a")
    assert (before["rows"], before["row_groups"], before["groups_sampled"]) == (64, 5, 4)
    assert before["read_amplification"]["shuffled"] > 5
    assert "pqfeed rewrite a DST" in cli("inspect", "a").stdout

    cli("rewrite", "a", "b")
    assert (tmp_path / "b/valid").is_dir()
    after = cli.json("inspect", "b", "--groups=9")
    wide = by_name(after)["wide"]
    assert (wide["encodings"], wide["page_index"], wide["codec"]) == ({"PLAIN": 64}, True, "none")
    assert wide["routes"] == {"in_place": {"uncompressed PLAIN": 64}}
    assert after["advice"] == []

    quick = ["reader.batch_size=4", "train.computation_time=0"]
    cli("run", "b", *quick, "--digests=digests", "--json")
    assert read_digests(tmp_path / "digests") == expected_digests(tmp_path / "a", 4)
    shuffled = cli.json("run", "b", *quick, "reader.sample_shuffle=seed", "train.epochs=8")
    assert shuffled["io"]["bytes"] <= 1.05 * shuffled["payload_bytes"]


def test_inspect_has_no_advice_for_a_dataset_without_rows(cli, tmp_path):
    write_dataset(tmp_path / "a", [0])
    assert cli.json("inspect", "a")["advice"] == []


def test_inspect_lists_the_warnings_that_it_prints(cli, tiny_dataset):
    assert cli.json("inspect", tiny_dataset)["warnings"] == []
    (warning,) = cli.json("inspect", tiny_dataset, "reader.file_shuffle=random")["warnings"]
    assert "file_shuffle" in warning


def test_inspect_describes_what_readers_refuse(cli, tmp_path):
    table = awkward_table()
    table = table.append_column("de\x1bep", pa.array([[[[[[[[[[1]]]]]]]]]] * table.num_rows))
    pq.write_table(table, tmp_path / "a.parquet")
    columns = by_name(cli.json("inspect", "a.parquet"))
    assert {name for name in columns if columns[name]["refusal"]} == {"de\x1bep"}
    assert (columns["wide"]["type"], columns["wide"]["shape"]) == ("float32[256]", [256])
    text = cli("inspect", "a.parquet").stdout
    assert "--columns" in text
    assert "\x1b" not in text


def test_inspect_gives_the_readers_refusals(cli, tmp_path):
    (tmp_path / "a/day=1").mkdir(parents=True)
    first = {"x": [1], "kind": [1], "pair": pa.array([[1, 2]], pa.list_(pa.int8(), 2)), "only": [1]}
    second = {"x": [2], "kind": ["1"], "pair": pa.array([[1]], pa.list_(pa.int8(), 1))}
    pq.write_table(pa.table(first), tmp_path / "a/day=1/0.parquet")
    pq.write_table(pa.table(second), tmp_path / "a/day=1/1.parquet")
    inspection = cli.json("inspect", "a", "--columns=x,kind,pair,only,day")
    refusals = {name: column["refusal"] for name, column in by_name(inspection).items()}
    assert [refusals.pop(name) for name in ("x", "day", "only")] == [None] * 3
    assert sorted(refusals) == ["kind", "pair"]
    for name, refusal in refusals.items():
        assert refusal in cli.error("run", "a", f"--columns=x,{name}")
    assert inspection["layout"] in cli("inspect", "a").stdout


def test_inspect_says_which_shuffle_suits(cli, tmp_path):
    text = pa.array([f"{row % 7}" * 4000 for row in range(10_000)])
    pq.write_table(pa.table({"text": text}), tmp_path / "text.parquet", use_dictionary=False)
    pq.write_table(tensor_table(40, width=9000), tmp_path / "a.parquet")
    cli("rewrite", "a.parquet", "plain.parquet", "--columns=wide")

    def shuffle(*args):
        return cli.json("inspect", *args)["shuffle"]["name"]

    assert shuffle("text.parquet", "--memory=64MiB") == "blocks"
    assert shuffle("text.parquet", "--memory=1GiB") == "samples"
    assert shuffle("plain.parquet", "--memory=2MiB") == "samples"
    assert "Shuffle blocks" in cli("inspect", "text.parquet", "--memory=64MiB").stdout


def test_stores_npy_files_as_tensors(cli, tmp_path):
    random = np.random.default_rng(0)
    cubes = random.integers(0, 2**16, (20, 4, 8, 8), dtype=np.uint16)
    vectors = random.standard_normal((20, 5)).astype(np.float16)
    table = pa.table(
        {
            "key": [f"k{i}" for i in range(20)],
            "cube": [npy(cube) for cube in cubes],
            "vector": [npy(vector) for vector in vectors],
            "jpeg": [b"\xff\xd8" * i for i in range(20)],
            "sometimes": [npy(vectors[0]) if i % 2 else None for i in range(20)],
            "unwanted": range(20),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", 8)
    kept = table.column_names[:-1]
    result = cli.json(
        "rewrite",
        "a.parquet",
        "b.parquet",
        "--decode=npy",
        "--row-group-size=3",
        "--columns",
        ",".join(kept),
    )
    assert (result["tensors"], result["left_as_blobs"]) == (["cube", "vector"], ["sometimes"])
    after = pq.read_table(tmp_path / "b.parquet")
    assert after.column_names == kept
    assert np.array_equal(after["cube"].combine_chunks().to_numpy_ndarray(), cubes)
    assert np.array_equal(after["vector"].to_pylist(), vectors)
    untouched = ["key", "jpeg", "sometimes"]
    assert after.select(untouched).equals(table.select(untouched))
    inspected = cli.json("inspect", "b.parquet")
    assert by_name(inspected)["cube"]["type"] == "uint16[4,8,8]"
    assert any(line.startswith("cube: ") and "32 bits" in line for line in inspected["advice"])
    assert "no column 'nope'" in cli.error("rewrite", "a.parquet", "c", "--columns=nope", status=2)


def test_checksums_show_damage_and_nothing_is_left_of_the_copy(cli, tmp_path):
    write_dataset(tmp_path / "a", [8])
    cli("rewrite", "a/train/*.parquet", "b", "--checksums")
    path = tmp_path / "b/part_0000.parquet"
    content = bytearray(path.read_bytes())
    content[2000] ^= 1
    path.write_bytes(content)
    error = cli.error("rewrite", "b", "c")
    assert "part_0000.parquet: row group 0, column 'wide'" in error
    assert "checksum" in error
    assert folder_contents(tmp_path / "c") == {}


def test_resumes_and_replaces_nothing(cli, tmp_path):
    write_dataset(tmp_path / "a", [8, 8])
    cli("rewrite", "a/", "b")
    before = folder_contents(tmp_path)
    (tmp_path / "b/train/part_0001.parquet").unlink()
    result = cli.json("rewrite", "a", "b")
    assert (result["files_kept"], result["files_written"]) == (1, 1)
    for flag in ("--checksums", "--row-group-size=3", "--compression=zstd"):
        assert "not be overwritten" in cli.error("rewrite", "a", "b", flag, status=2)
    assert "not be overwritten" in cli.error(
        "rewrite", *["a/train/part_0000.parquet"] * 2, status=2
    )
    assert "is inside" in cli.error("rewrite", "a", "b/../a/new", status=2)
    for pattern, destination in (
        ("a/*", "a/out"),
        ("a/**/*.parquet", "./a/x/y"),
        ("?/train", "a/train"),
    ):
        assert "is inside" in cli.error("rewrite", pattern, destination, status=2)
    assert folder_contents(tmp_path) == before
    assert cli.json("rewrite", "a", "a/.scratch")["files_written"] == 2


def test_memory_is_bounded_by_pages_not_row_groups(cli, tmp_path):
    def write(name, **options):
        blobs = pa.array([bytes([i]) * 2**20 for i in range(200)])
        pq.write_table(pa.table({"blob": blobs}), tmp_path / name, compression="zstd", **options)

    write("small_pages.parquet", use_dictionary=False, write_batch_size=1)
    result = cli.json("rewrite", "small_pages.parquet", "b", "--memory=160MiB")
    assert result["peak_rss_bytes"] <= 160 * 2**20 < result["bytes_written"]
    (tmp_path / "b/small_pages.parquet").unlink()
    write("one_page.parquet")
    assert "raise --memory" in cli.error("rewrite", "one_page.parquet", "b", "--memory=160MiB")


def test_to_and_from_s3(cli, tmp_path, bucket, tiny_dataset):
    cli("rewrite", bucket.upload(tiny_dataset), f"{bucket.address}/fast", env=bucket.env)
    assert cli.json("inspect", f"{bucket.address}/fast", env=bucket.env)["advice"] == []
    for index in range(5):
        name = f"train/part_{index:04}.parquet"
        copy = pq.read_table(pa.BufferReader(bucket.get(f"fast/{name}")))
        assert copy.equals(pq.read_table(tiny_dataset / name))
