"""Rows long enough to be copied from a mapping, or with O_DIRECT to be fetched into the batch."""

import itertools
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.handmade import Page, write

import pqfeed

ROWS = 24
LAYOUTS = {
    "dlio": {},
    "page index": {"write_page_index": True},
    "no dictionary": {"use_dictionary": False},
    "checksums": {"write_page_checksum": True},
    "large pages": {"data_page_size": 3 << 20},
    "large indexed pages": {"data_page_size": 3 << 20, "write_page_index": True},
    "groups of 2": {"row_group_size": 2, "use_dictionary": False},
    "groups of 5": {"row_group_size": 5},
    "groups of 12": {"row_group_size": 12},
    "version 2": {"data_page_version": "2.0"},
}


def tensors(width, seed=0):
    return np.random.default_rng(seed).integers(1, 2**31, (ROWS, width), np.int32)


def save(path, values, mask=None, **options):
    offsets = np.arange(ROWS + 1, dtype=np.int32) * values.shape[1]
    column = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    if mask is not None:
        rows = pa.ListArray.from_arrays(offsets, values.ravel())
        column = rows.take(pa.array(np.arange(ROWS), mask=mask))
    pq.write_table(pa.table({"x": column, "id": range(ROWS)}), path, compression="none", **options)
    return path


def save_plain(path, values, codec, page_bytes):
    column = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    layout = {"compression": codec, "use_dictionary": False, "data_page_size": page_bytes}
    pq.write_table(pa.table({"x": column}), path, **layout)
    return path


def direct(path, **options):
    try:
        return pqfeed.Dataset(path, direct_io=True, **options)
    except pqfeed.Error as error:
        if "direct I/O is not available" in str(error):
            pytest.skip("no direct I/O here")
        raise


def read_in_order(dataset, expected, batch_size, workers):
    """Returns the bytes read, over those stored."""
    before = dataset.stats()["io"]["bytes"]
    loader = pqfeed.Loader(dataset, batch_size=batch_size, threads=workers, drop_last=False)
    rows = [np.ma.filled(batch["x"], 0).copy() for batch in loader]
    assert np.array_equal(np.concatenate(rows), expected)
    return (dataset.stats()["io"]["bytes"] - before) / os.path.getsize(dataset.files[0].path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_direct_reads_fetch_each_byte_about_once(tmp_path, layout):
    seed = list(LAYOUTS).index(layout)
    random = np.random.default_rng(seed)
    values = tensors(int(random.integers(132_000, 300_000)), seed)
    path = save(tmp_path / "x.parquet", values, **LAYOUTS[layout])
    for workers in (1, 5):
        dataset = direct(path)
        for _ in ("pages unknown", "pages known"):
            assert read_in_order(dataset, values, int(random.integers(3, 13)), workers) < 1.1
    for first in (17, 0, 1):
        found = direct(path).take(range(first, first + 6), threads=2)["x"]
        assert np.array_equal(found, values[first : first + 6])


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("shape", [(1421, 128), (100, 1500), (256, 600)])
def test_direct_reads_of_pages_with_many_levels(tmp_path, shape, index):
    values = tensors(shape[0] * shape[1])
    column = pa.FixedSizeListArray.from_arrays(values.ravel(), shape[1])
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(column, shape[0])})
    layout = {"row_group_size": 12, "data_page_size": 2 << 20, "write_page_index": index}
    pq.write_table(table, tmp_path / "x.parquet", compression="none", **layout)
    for workers in (1, 4):
        dataset = direct(tmp_path / "x.parquet")
        assert read_in_order(dataset, values.reshape(-1, *shape), 5, workers) < 1.1


@pytest.mark.parametrize("page_values", [100_003, 262_144, 1_000_001])
def test_direct_reads_of_rows_that_cross_pages(tmp_path, page_values):
    width = 150_001
    values = tensors(width)
    pages = []
    for start in range(0, values.size, page_values):
        part = values.ravel()[start : start + page_values]
        begins = np.arange(-start % width, len(part), width)
        edges = sorted({0, len(part), *begins, *(begins + 1)})
        runs = [(int(a not in begins), int(b - a)) for a, b in itertools.pairwise(edges)]
        pages.append(Page(runs, part.tobytes()))
    path = write(tmp_path / "x.parquet", pages, ROWS)
    for workers in (1, 4):
        assert read_in_order(direct(path), values, 7, workers) < 1.05


def test_direct_reads_of_a_chunk_whose_rows_are_not_where_expected(tmp_path):
    values = tensors(140_000)
    mask = np.arange(ROWS) == 13
    # The dictionary's surplus makes up for the null row, so the chunk's size hides it.
    path = save(tmp_path / "x.parquet", values, mask, dictionary_pagesize_limit=2 << 20)
    values[mask] = 0
    for workers in (1, 4):
        assert read_in_order(direct(path), values, 8, workers) < 2.1


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_shares_a_row_group_does_not_read_all_its_part_first(tmp_path, rank, threads):
    values = np.tile(tensors(140_000), (12, 1))
    dataset = direct(save_plain(tmp_path / "x.parquet", values, "none", page_bytes=500_000))
    loader = pqfeed.Loader(dataset, batch_size=2, rank=rank, world_size=2, threads=threads)
    batches = iter(loader)
    rows = [next(batches)["x"].copy()]
    # Its part is 81 MB, and it reads 32 MiB ahead.
    assert dataset.stats()["io"]["bytes"] < 56e6
    rows += [batch["x"].copy() for batch in batches]
    assert np.array_equal(np.concatenate(rows), np.split(values, 2)[rank])
    assert dataset.stats()["io"]["bytes"] < 1.1 * values.nbytes / 2


@pytest.mark.parametrize("codec", ["none", "zstd"])
@pytest.mark.parametrize("memory", ["1GiB", "12MiB"])
def test_thousands_of_small_pages_are_found_without_a_request_each(tmp_path, codec, memory):
    values = np.random.default_rng(0).random((8000, 512), np.float32)
    path = save_plain(tmp_path / "x.parquet", values, codec, page_bytes=8000)
    dataset = direct(path, memory=memory)
    loader = pqfeed.Loader(dataset, batch_size=250, rank=7, world_size=8, threads=1)
    assert np.array_equal(np.concatenate([batch["x"].copy() for batch in loader]), values[7000:])
    assert dataset.stats()["io"]["reads"] < 100  # there are 2,000 pages


@pytest.mark.parametrize("lead", [0, 1, 1023])
def test_direct_reads_stay_inside_the_callers_rows(tmp_path, lead):
    values = tensors(140_001)
    dataset = direct(save(tmp_path / "x.parquet", values))
    memory = np.full(lead + values[:3].size + 2048, -1, np.int32)
    out = memory[lead:-2048].reshape(3, -1)
    dataset.take(range(10, 13), out={"x": out})
    assert np.array_equal(out, values[10:13])
    assert (memory == -1).sum() == lead + 2048


def mapped(dataset):
    """Its counts, if it has copied anything from a mapping."""
    io = dataset.stats()["io"]
    if not io["mapped_reads"]:
        pytest.skip("files are not mapped here")
    return io


@pytest.mark.parametrize("layout", ["dlio", "page index", "large pages", "version 2"])
@pytest.mark.parametrize("keep", [0, "1GiB"])
def test_mapping_changes_neither_samples_nor_the_bytes_counted(tmp_path, layout, keep):
    values = tensors(140_000)
    values[:, ::7] = values[0, 0]  # repeats, so that indices do not merely count up
    path = save(tmp_path / "x.parquet", values, **LAYOUTS[layout])
    dataset, unmapped = (
        pqfeed.Dataset(path, map_cached=each, keep_mapped=keep) for each in (True, False)
    )
    assert read_in_order(dataset, values, 12, 1) == pytest.approx(
        read_in_order(unmapped, values, 12, 1), rel=0.001
    )
    assert unmapped.stats()["io"]["mapped_reads"] == 0
    assert mapped(dataset)["mapped_bytes"] > 0.99 * path.stat().st_size
    for ids in np.random.default_rng(0).integers(0, [2, 3, 6, ROWS], (6, 4)):
        assert np.array_equal(dataset.take(ids, threads=2)["x"], values[ids])


def test_a_damaged_index_is_refused_in_a_mapping_too(tmp_path):
    path = save(tmp_path / "x.parquet", tensors(140_000))
    chunk = pq.ParquetFile(path).metadata.row_group(0).column(0)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset + 300)
        file.write(b"\xff" * 8)
    with pytest.raises(
        pqfeed.Error, match=r"x\.parquet: row group 0, column 'x'.*is past the dict"
    ):
        pqfeed.Dataset(path).take(range(8), threads=1)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("map_cached", [False, True])
def test_no_flipped_bit_in_a_dictionarys_header_gives_a_wrong_sample(tmp_path, map_cached, index):
    values = tensors(60_000)[:2]
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(values.ravel(), 60_000)})
    path = tmp_path / "x.parquet"
    pq.write_table(table, path, compression="none", write_page_index=index)
    whole = path.read_bytes()
    chunk = pq.ParquetFile(path).metadata.row_group(0).column(0)
    header = range(4, chunk.data_page_offset - np.unique(values).nbytes)
    refused = 0
    for offset, bit in itertools.product(header, range(8)):
        path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1 << bit]) + whole[offset + 1 :])
        try:
            found = pqfeed.Dataset(path, map_cached=map_cached).take([0, 1], threads=1)["x"]
        except pqfeed.Error:
            refused += 1
        else:
            assert np.array_equal(found, values), (offset, bit)
    assert refused > 6 * len(header)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("keep", [0, "1GiB"])
def test_truncating_a_file_under_its_readers_is_an_error(tmp_path, seed, keep):
    values = tensors(140_000)
    path = save(tmp_path / "x.parquet", values)
    dataset = pqfeed.Dataset(path, keep_mapped=keep)
    cut = threading.Timer(0.01 + seed / 300, os.truncate, (path, seed * 1_000_003))
    cut.start()
    with pytest.raises(pqfeed.Error, match=r"x\.parquet changed"):
        while True:
            assert np.array_equal(dataset.take(range(ROWS), threads=2)["x"][:, -1], values[:, -1])
    cut.join()
