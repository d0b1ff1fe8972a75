"""Random schemas, values and writer options, against pyarrow."""

import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.compare import arrow_rows, assert_delivers

import pqfeed

SEEDS = range(int(os.environ.get("PQFEED_TEST_SEEDS", "60")))
NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMBERS += ["float16", "float32", "float64"]
LEAVES = [*NUMBERS, "float32", "int64", "bool", "string", "large_binary", "date32", "timestamp[us]"]


def leaves(dice, alias, count):
    kind = pa.type_for_alias(alias)
    distinct = dice.choice([1, 5, 300, count + 1])
    numbers = np.random.default_rng(dice.getrandbits(32))
    picks = numbers.integers(0, distinct, count) if distinct <= count else np.arange(count)
    if alias == "bool":
        return pa.array(picks % 2 == 0)
    if alias in ("string", "large_binary"):
        return pa.array([f"é{pick}" * (pick % 4) for pick in picks], pa.string()).cast(kind)
    width = kind.bit_width // 8
    pool = np.frombuffer(numbers.bytes(distinct * width), f"u{width}")
    return pa.array(pool[picks]).view(kind)


def column(dice, rows, depth, alias, null_share):
    """Nulls are only ever whole rows."""
    nulls = np.array([dice.random() < null_share for _ in range(rows)], bool)
    mask = pa.array(nulls) if nulls.any() else None
    if depth == 0:
        values = leaves(dice, alias, rows)
        return values.take(pa.array(np.arange(rows), mask=nulls))
    style = dice.choice(["fixed", "equal", "ragged"])
    length = dice.choice([1, 2, 7, 300] if depth == 1 and rows < 200 else [1, 2, 3])
    if style == "fixed":
        inner = column(dice, rows * length, depth - 1, alias, 0)
        return pa.FixedSizeListArray.from_arrays(inner, length, mask=mask)
    lengths = [dice.randint(0, length) if style == "ragged" else length for _ in range(rows)]
    offsets = np.cumsum([0, *np.where(nulls, 0, lengths).astype(int)])
    inner = column(dice, int(offsets[-1]), depth - 1, alias, 0)
    kind = dice.choice([pa.ListArray, pa.LargeListArray])
    return kind.from_arrays(pa.array(offsets), inner, mask=mask)


def writer_options(dice, aliases):
    options = {
        "compression": dice.choice(["none"] * 5 + ["snappy", "zstd", "lz4", "gzip", "brotli"]),
        "data_page_version": dice.choice(["1.0", "2.0"]),
        "data_page_size": dice.choice([64, 2000, 1 << 20]),
        "write_batch_size": dice.choice([7, 1024]),
        "dictionary_pagesize_limit": dice.choice([100, 5000, 1 << 20]),
        "row_group_size": dice.choice([3, 40, 1000]),
    }
    for switch in ("use_dictionary", "write_statistics", "write_page_index", "store_schema"):
        options[switch] = dice.random() < 0.6
    options["write_page_checksum"] = dice.random() < 0.2
    options["use_compliant_nested_type"] = dice.random() < 0.8
    if not options["use_dictionary"] and set(aliases) <= set(NUMBERS) and dice.random() < 0.5:
        integers = not any("float" in alias for alias in aliases)
        encodings = ["BYTE_STREAM_SPLIT"] + ["DELTA_BINARY_PACKED"] * integers
        options["column_encoding"] = dice.choice(encodings)
    return options


def arrow_loses_rows(path, table):
    """Arrow 25 cannot read back some version 2 pages of boolean lists that have no values."""
    names = [field.name for field in table.schema if "bool" in str(field.type)]
    try:
        return any(pq.ParquetFile(path).read([name]).num_rows < table.num_rows for name in names)
    except pa.ArrowInvalid:  # its trouble with null rows of fixed-size lists, which we avoid
        return False


@pytest.mark.parametrize("seed", SEEDS)
def test_every_reader_delivers_what_was_written(tmp_path, seed):
    dice = random.Random(seed)
    rows = dice.choice([1, 9, 60, 150])
    aliases = dice.choices(LEAVES, k=dice.randint(1, 3))
    arrays = [
        column(dice, rows, dice.choice([0, 1, 1, 1, 2, 3]), alias, dice.choice([0, 0, 0.2, 1]))
        for alias in aliases
    ]
    fields = [
        pa.field(f"c{index}", array.type, nullable=array.null_count > 0 or dice.random() < 0.7)
        for index, array in enumerate(arrays)
    ]
    table = pa.table(arrays, schema=pa.schema(fields))
    pq.write_table(table, tmp_path / "a.parquet", **writer_options(dice, aliases))
    expected = {name: arrow_rows(table[name]) for name in table.column_names}
    if "bool" in aliases and arrow_loses_rows(tmp_path / "a.parquet", table):
        with pytest.raises(pqfeed.CorruptError, match=r"rows, but the footer says|expected length"):
            pqfeed.Dataset(tmp_path, reader="persistent").take(range(rows))
        assert_delivers(tmp_path, expected, seed, readers=["paged"])
        return
    assert_delivers(tmp_path, expected, seed)
