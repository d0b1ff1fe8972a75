"""While it reads, resident memory stays within the budget and 64 MiB."""

import json
import re
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

MIB = 1 << 20

# A process of its own, since the peak of resident memory never falls.
READ = """
import itertools, json, re, sys
import pqfeed

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

dataset_options, loader_options, steps = json.loads(sys.argv[1])
before = peak()
try:
    dataset = pqfeed.Dataset(**dataset_options)
    if loader_options is None:
        dataset[:]
    else:
        loader = pqfeed.Loader(dataset, drop_last=False, **loader_options)
        for batch in itertools.islice(loader, steps):
            pass
    result = dataset.stats()
except pqfeed.Error as error:
    result = {"error": str(error)}
print(json.dumps(result | {"grew": peak() - before}))
"""


def read_apart(path, memory_mib, loader, steps=None, **dataset):
    options = [{"path": str(path), "memory": memory_mib * MIB, **dataset}, loader, steps]
    command = [sys.executable, "-c", READ, json.dumps(options)]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    if "direct I/O is not available" in result.get("error", ""):
        pytest.skip("no direct I/O here")
    assert result["grew"] <= (memory_mib + 64) * MIB
    return result


def amount_named(path, loader, **dataset):
    refusal = read_apart(path, 1, loader, **dataset)["error"]
    return int(re.search(r"needs (\d+)MiB", refusal)[1])


@pytest.mark.parametrize("page_bytes", [1500, 12_000])
def test_a_shuffle_that_keeps_replacing_small_pages(tmp_path, page_bytes):
    values = np.random.default_rng(0).random(200_000)
    table = pa.table({f"c{index}": values for index in range(20)})
    options = {"data_page_size": page_bytes, "write_batch_size": 64, "use_dictionary": False}
    pq.write_table(table, tmp_path / "0.parquet", row_group_size=50_000, **options)
    for copy in range(1, 12):
        (tmp_path / f"{copy}.parquet").hardlink_to(tmp_path / "0.parquet")
    steps = 12 if page_bytes < 2000 else 25
    result = read_apart(tmp_path, 300, {"batch_size": 2048, "shuffle": True}, steps)
    assert result["io"]["bytes"] > 300 * MIB


def test_strings_that_repeat_are_put_together_only_as_they_are_needed(tmp_path):
    path = tmp_path / "a.parquet"
    text = pa.chunked_array([["x" * 100_000] * 100] * 100)
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(pa.table({"text": text}), path, **options)
    loader = {"batch_size": 32}
    needed = amount_named(path, loader)
    assert needed < 64
    assert read_apart(path, needed, loader)["payload_bytes"] == 10**9


def test_the_amount_named_is_enough_where_the_last_row_group_has_the_longest_rows(tmp_path):
    path = tmp_path / "a.parquet"
    text = pa.chunked_array([["y"] * 50_000, ["x" * 100_000] * 1000])
    pq.write_table(pa.table({"text": text}), path, row_group_size=1000)
    loader = {"batch_size": 250}
    assert read_apart(path, amount_named(path, loader), loader)["payload_bytes"] == 10**8 + 50_000


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_a_window_holds_a_string_that_repeats_once(tmp_path, writer):
    path = tmp_path / "a.parquet"
    frame = pl.DataFrame({"prompt": ["say it " * 300] * 400_000, "id": np.arange(400_000)})
    if writer == "polars":
        frame.write_parquet(path)
    else:
        duckdb.from_arrow(frame.to_arrow()).write_parquet(str(path))
    result = read_apart(path, 64, {"batch_size": 256, "shuffle": "blocks"})
    assert result["payload_bytes"] == 400_000 * (2100 + 8)


def test_a_window_that_cannot_fit_is_named(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": np.arange(4_000_000)}), path)
    error = read_apart(path, 40, {"batch_size": 50, "shuffle": "blocks"})["error"]
    assert re.search(r"needs \d+MiB.*the shuffle buffer of 64.0 MB", error)


def test_the_global_shuffle_copes_with_rows_that_the_footers_understate(tmp_path):
    path = tmp_path / "a.parquet"
    text = pa.array([f"{'x' * 4000}{row:06}" for row in range(40_000)])
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(pa.table({"text": text}), path, row_group_size=2000, **options)
    assert read_apart(path, 32, {"batch_size": 64, "shuffle": True})["samples"] >= 40_000


def test_the_amount_named_includes_the_window(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": np.arange(1_000_000)}), path)
    loader = {"batch_size": 10_000, "shuffle": "blocks"}
    assert read_apart(path, amount_named(path, loader), loader)["samples"] == 1_000_000


def test_finished_loaders_leave_the_budget_to_others(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": np.arange(20_000_000)}), path)
    dataset = pqfeed.Dataset(path, memory="512MiB")
    finished = [pqfeed.Loader(dataset, 250_000, threads=16) for _ in range(8)]
    assert [sum(1 for _ in loader) for loader in finished] == [80] * 8
    assert dataset.stats()["memory"]["peak_charged_bytes"] < 300 * MIB


def test_ten_thousand_columns_by_blocks(tmp_path):
    path = tmp_path / "a.parquet"
    values = np.random.default_rng(0).random(4000, "f4")
    table = pa.table({f"c{index}": values for index in range(10_000)})
    pq.write_table(table, path, row_group_size=1000, use_dictionary=False)
    result = read_apart(path, 256, {"batch_size": 64, "shuffle": "blocks", "window": "64MiB"})
    assert result["samples"] == 4000


def test_only_the_result_of_a_slice_lies_outside_the_budget(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"label": np.tile(np.arange(100, dtype="i1"), 500_000)}), path)
    result = read_apart(path, 64, None)
    assert result["samples"] == 50_000_000
    assert result["grew"] < 50_000_000 + 32 * MIB


def test_text_from_polars_needs_little_more_than_it_uses(tmp_path):
    path = tmp_path / "a.parquet"
    random = np.random.default_rng(0)
    pl.DataFrame({"text": [random.bytes(500).hex() for _ in range(150_000)]}).write_parquet(path)
    needed = amount_named(path, {"batch_size": 32})
    assert needed < 32
    assert read_apart(path, needed, {"batch_size": 32})["samples"] == 150_000


@pytest.fixture(scope="module")
def large_group(tmp_path_factory):
    """One row group of about 200 MB, in columns of every kind."""
    random = np.random.default_rng(0)
    rows = 200_000
    offsets = np.r_[0, random.integers(0, 100, rows).cumsum()].astype(np.int32)
    columns = {f"c{i}": random.random(rows) for i in range(60)}
    columns["tokens"] = pa.ListArray.from_arrays(offsets, random.integers(0, 2**31, offsets[-1]))
    columns["tensor"] = pa.FixedSizeListArray.from_arrays(random.random(rows * 32, np.float32), 32)
    columns["text"] = np.arange(rows).astype(str)
    path = tmp_path_factory.mktemp("large") / "a.parquet"
    codecs = {name: ("none", "snappy")[index % 2] for index, name in enumerate(columns)}
    codecs |= {"tokens.list.element": "snappy"}
    pq.write_table(pa.table(columns), path, compression=codecs)
    return path


@pytest.mark.parametrize("storage", [{}, {"map_cached": False}, {"direct_io": True}])
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_amount_that_is_named_serves_a_whole_epoch(large_group, storage, shuffle):
    loader = {"batch_size": 25_000 if shuffle else 1000, "shuffle": shuffle, "threads": 8}
    needed = amount_named(large_group, loader, **storage)
    result = read_apart(large_group, needed, loader, **storage)
    assert result.get("samples") == 200_000, result
    if not shuffle:
        assert result["io"]["bytes"] < 1.5 * large_group.stat().st_size
