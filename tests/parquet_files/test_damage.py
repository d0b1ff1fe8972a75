"""Damaged and lying files get a named error, within a small address space."""

import resource

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import handmade

import pqfeed

ROWS = [[row, 1, 2, 3] for row in range(6)]
HUGE = 2**31 - 1


def cap_at_2_gib():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


def snappy(body):
    return pa.compress(body, "snappy", asbytes=True)


@pytest.mark.parametrize(
    ("page_lies", "file_options"),
    [
        ({"stored": HUGE}, {}),
        ({"size": HUGE}, {"snappy": snappy}),
        ({"size": -1}, {}),
        ({"entries": HUGE}, {}),
        ({"entries": 4}, {}),
        ({"type": 9}, {}),
        ({}, {"lies": {"rows": 2**62, "entries": 2**62}}),
        ({}, {"lies": {"rows": 12}}),
        ({}, {"lies": {"entries": 6 * 2**28}}),
        ({}, {"lies": {"stored": 2**40}}),
        ({}, {"lies": {"offset": 2**62}}),
        ({}, {"lies": {"size": 2**50}, "snappy": snappy}),
        ({}, {"lies": {"footer": 2**32 - 1}}),
        ({}, {"nesting": 100_000}),
    ],
)
@pytest.mark.parametrize("reader", ["paged", "persistent"])
def test_a_lying_file_is_refused(cli, tmp_path, page_lies, file_options, reader):
    pages = handmade.cut_into_pages(ROWS, 8)
    pages[1].lies = page_lies
    handmade.write(tmp_path / "liar.parquet", pages, len(ROWS), **file_options)
    settings = ("reader.batch_size=6", "train.computation_time=0", "--reader", reader, "--json")
    assert "liar.parquet" in cli.error("run", "liar.parquet", *settings, preexec_fn=cap_at_2_gib)


@pytest.mark.parametrize("reader", ["paged", "persistent"])
def test_a_lying_dictionary_is_refused(tmp_path, reader):
    def read(dictionary, index):
        page = handmade.Page([(0, 1), (1, 3)], bytes([8, 8, index]), encoding=8)
        path = handmade.write(tmp_path / "liar.parquet", [page], 1, dictionary=dictionary)
        return pqfeed.Dataset(path, ragged="x", reader=reader, memory="1GiB")[0]["x"].tolist()

    assert read(handmade.dictionary_page([5, 6]), 1) == [6] * 4
    for dictionary in (handmade.dictionary_page([5]), handmade.dictionary_page([5], HUGE), b""):
        with pytest.raises(pqfeed.Error, match=r"liar\.parquet: row group 0"):
            read(dictionary, 1)


@pytest.mark.parametrize("reader", ["paged", "persistent"])
def test_checksums_are_verified_unless_switched_off(tmp_path, reader):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"x": np.arange(1000)}), path, **options)
    value = np.int64(500).tobytes()
    path.write_bytes(path.read_bytes().replace(value, np.int64(-1).tobytes()))
    with pytest.raises(pqfeed.Error, match=r"a\.parquet: row group 0.*checksum"):
        pqfeed.Dataset(path, reader=reader).take([0])
    assert pqfeed.Dataset(path, reader=reader, verify_checksums=False)[500] == {"x": -1}
