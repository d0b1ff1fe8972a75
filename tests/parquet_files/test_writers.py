"""Files from writers other than Arrow's."""

import struct
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import handmade
from parquet_files.compare import assert_delivers, assert_like_arrow
from parquet_files.rows import all_rows, assert_rows_like_arrow

import pqfeed

# A copy of the data files of apache/parquet-testing, where one lies beside the checkout.
CORPUS = Path(__file__).parents[3] / "shared" / "parquet-testing"


def mixed_table(rows=700):
    random = np.random.default_rng(1)
    vectors = random.standard_normal((rows, 64), dtype=np.float32)
    floats = pa.list_(pa.float32())
    return pa.table(
        {
            "vector": pa.array(list(vectors), floats),
            "sometimes": pa.array(
                [None if i % 7 == 3 else v for i, v in enumerate(vectors)], floats
            ),
            "cube": random.integers(0, 99, (rows, 2, 3)).tolist(),
            "tokens": [None if i % 11 == 5 else list(range(i % 9)) for i in range(rows)],
            "text": [None if i % 5 == 0 else f"row {i % 40}" for i in range(rows)],
            "small": pa.array(random.integers(-99, 99, rows), pa.int8()),
            "day": pa.array(range(rows), pa.date32()),
        }
    )


def assert_fast_tensors(path):
    dataset = assert_like_arrow(path)
    shapes = {column.name: column.shape for column in dataset.columns}
    assert (shapes["vector"], shapes["sometimes"], shapes["cube"]) == ((64,), (64,), (2, 3))
    assert "arrow" not in dataset.stats()["routes"]


@pytest.mark.parametrize("compression", ["uncompressed", "zstd", "lz4"])
@pytest.mark.parametrize("statistics", [True, False])
def test_polars(tmp_path, compression, statistics):
    path = tmp_path / "a.parquet"
    frame = pl.from_arrow(mixed_table())
    frame.write_parquet(
        path,
        compression=compression,
        statistics=statistics,
        row_group_size=300,
        data_page_size=9000,
    )
    assert_fast_tensors(path)


@pytest.mark.parametrize("compression", ["uncompressed", "snappy"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_duckdb(tmp_path, compression, version):
    path = tmp_path / "a.parquet"
    with duckdb.connect() as database:
        database.register("source", mixed_table())
        database.sql(
            f"copy source to '{path}' (compression {compression}, parquet_version {version})"
        )
    (assert_fast_tensors if version == "v1" else assert_like_arrow)(path)


@pytest.mark.parametrize("page_values", [1, 7, 300, 301, 1000])
@pytest.mark.parametrize("snappy", [None, pa.Codec("snappy").compress])
@pytest.mark.parametrize("equal", [True, False])
def test_rows_that_span_pages(tmp_path, page_values, snappy, equal):
    lengths = [300 if equal else 1 + row * 97 % 400 for row in range(9)]
    rows = [[1000 * row + i for i in range(length)] for row, length in enumerate(lengths)]
    pages = handmade.cut_into_pages(rows, page_values)
    compress = snappy and (lambda body: snappy(body, asbytes=True))
    path = handmade.write(tmp_path / "a.parquet", pages, len(rows), snappy=compress)
    assert pq.read_table(path)["x"].to_pylist() == rows
    assert_delivers(path, {"x": rows})


def test_offsets_past_4_gib(tmp_path):
    rows = [[1, 2, 3], [4, 5, 6]]
    pages = handmade.cut_into_pages(rows, 4)
    assert_delivers(handmade.write(tmp_path / "a.parquet", pages, 2, offset=5 << 30), {"x": rows})


def test_a_chunk_of_more_than_2_to_the_31_values(tmp_path):
    length, rows = 1 << 19, 4100
    pages = [
        handmade.Page(
            [(0, 1), (1, length - 1)],
            bytes([16]) + handmade.varint(length << 1) + struct.pack("<H", row),
            encoding=8,
        )
        for row in range(rows)
    ]
    dictionary = handmade.dictionary_page(range(rows))
    path = handmade.write(tmp_path / "a.parquet", pages, rows, dictionary=dictionary)
    batch = pqfeed.Dataset(path).take([4099, 0, 4096])["x"]
    np.testing.assert_array_equal(batch, np.repeat([[4099], [0], [4096]], length, axis=1))


@pytest.mark.skipif(not CORPUS.is_dir(), reason="needs apache/parquet-testing's data files")
@pytest.mark.parametrize("path", sorted(CORPUS.glob("*.parquet*")), ids=lambda path: path.name)
def test_the_parquet_corpus_equals_arrows_or_is_refused_by_name(path):
    causes = {"encrypt": "encrypted", "corrupt-checksum": "checksum", "from_spark": "not fit int64"}
    if cause := next((cause for name, cause in causes.items() if name in path.name), None):
        with pytest.raises(pqfeed.Error, match=f"{path.name}.*{cause}"):
            all_rows(pqfeed.Dataset(path))
    elif path.name == "incorrect_map_schema.parquet":  # Arrow refuses its optional keys
        expected = [{"my_map": [("parent", "another"), ("name", "report")]}]
        assert all_rows(pqfeed.Dataset(path)) == expected
    else:
        assert_rows_like_arrow(path)
