"""Opening stays within the memory budget, whatever the footers and first pages hold."""

import json
import os
import re
import struct
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import handmade

MIB = 1 << 20

# A process of its own, since the peak of resident memory never falls.
OPEN = """
import json, re, sys
import pqfeed

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

before, result = peak(), {}
try:
    dataset = pqfeed.Dataset(**json.loads(sys.argv[1]))
    result = {"rows": len(dataset), "shape": dataset.columns[0].shape}
    if sys.argv[2] == "read":
        result["last"] = pqfeed.to_rows(dataset.take(range(0, len(dataset), 101)))[-1]
except pqfeed.Error as error:
    result = {"error": str(error)}
print(json.dumps(result | {"grew": peak() - before}))
"""


def open_apart(path, memory_mib, read=True, **options):
    arguments = json.dumps({"path": str(path), "memory": memory_mib * MIB, **options})
    command = [sys.executable, "-c", OPEN, arguments, "read" if read else "open"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert result["grew"] <= (memory_mib + 64) * MIB
    return result


def copies(path, folder, count):
    folder.mkdir()
    for index in range(count):
        os.link(path, folder / f"{index:03}.parquet")
    return folder


def test_many_files_of_many_chunks_with_one_list_of_strings_read(tmp_path):
    columns = {f"c{i}": np.arange(50) for i in range(99)} | {"tags": [["a", "b"]] * 50}
    pq.write_table(pa.table(columns), tmp_path / "a", row_group_size=1)
    result = open_apart(copies(tmp_path / "a", tmp_path / "d", 600), 64, columns=["tags"])
    assert (result["rows"], result["last"]) == (30_000, {"tags": ["a", "b"]})


@pytest.fixture(scope="module")
def wide_file(tmp_path_factory):
    """With a footer like DLRM's: 200 columns in 576 row groups."""
    path = tmp_path_factory.mktemp("wide") / "a.parquet"
    table = pa.table({f"c{i}": np.arange(576, dtype=np.float32) for i in range(200)})
    pq.write_table(table, path, row_group_size=1)
    return path


def test_huge_footers_with_one_column_read(tmp_path, wide_file):
    result = open_apart(copies(wide_file, tmp_path / "d", 24), 64, columns=["c7"])
    assert (result["rows"], result["last"]) == (24 * 576, {"c7": 13736 % 576})


def test_the_amount_that_opening_asks_for_is_enough(tmp_path, wide_file):
    folder = copies(wide_file, tmp_path / "d", 12)
    needed = re.search(r"too small: opening needs (\d+)MiB", open_apart(folder, 8)["error"])
    assert open_apart(folder, int(needed[1]))["rows"] == 12 * 576


def test_rewriting_huge_footers_takes_no_more_than_it_asks_for(cli, tmp_path):
    table = pa.table({f"c{i}": np.arange(200, dtype=np.float32) for i in range(200)})
    pq.write_table(table, tmp_path / "a", row_group_size=1)
    copies(tmp_path / "a", tmp_path / "d", 2)
    needed = int(re.search(r"--memory (\d+)MiB", cli.error("rewrite", "d", "e", "--memory=1"))[1])
    assert cli.json("rewrite", "d", "e", f"--memory={needed}MiB")["peak_rss_bytes"] <= needed * MIB


def test_a_lists_shape_is_found_without_decompressing_its_page(tmp_path):
    rows = pa.ListArray.from_arrays(np.arange(33) << 20, np.zeros(32 << 20))
    options = {"use_dictionary": False, "data_page_size": 1 << 30, "write_statistics": False}
    pq.write_table(pa.table({"x": rows}), tmp_path / "a.parquet", compression="zstd", **options)
    assert open_apart(tmp_path / "a.parquet", 16, read=False)["shape"] == [1 << 20]


def test_row_groups_that_claim_a_million_chunks_are_refused(tmp_path):
    schema = [{4: (handmade.BINARY, b"root"), 5: (handmade.I32, 1)}]
    schema.append({1: (handmade.I32, 1), 3: (handmade.I32, 0), 4: (handmade.BINARY, b"x")})
    group = b"\x19\xfc" + handmade.varint(10**6) + bytes(10**6) + b"\x26\x02\x00"
    footer = handmade.thrift(handmade.STRUCT, {2: (handmade.LIST, (handmade.STRUCT, schema))})[:-1]
    footer += b"\x29\xfc" + handmade.varint(15) + group * 15 + b"\x00"
    (tmp_path / "a").write_bytes(b"PAR1" + footer + struct.pack("<I", len(footer)) + b"PAR1")
    assert "row group 0 has 1000000 chunks" in open_apart(tmp_path / "a", 32)["error"]
