"""Indexes and counts are hints: where the pages say otherwise, the pages are right."""

import base64

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files import handmade

import pqfeed


def random_rows(random, equal):
    lengths = np.full(30, 4) if equal else random.integers(1, 9, 30)
    return [random.integers(0, 1000, length).tolist() for length in lengths]


def first_rows(pages, count):
    """What a writer might put in the index: `count(pages before, page)` for each page."""
    return [count(pages[:number], page) for number, page in enumerate(pages)]


def rows_begun(pages):
    return sum(count for page in pages for level, count in page.repetitions if level == 0)


INDEXES = {
    "rows begun before": lambda before, page: rows_begun(before),
    "row of the first value": lambda before, page: rows_begun(before) - page.repetitions[0][0],
    "values": lambda before, page: sum(each.entries for each in before),
    "empty": None,
}


def rows_of(batch):
    return [row["x"] for row in pqfeed.to_rows(batch)]


def in_order(dataset, batch_size, threads=1):
    for batch in pqfeed.Loader(dataset, batch_size=batch_size, drop_last=False, threads=threads):
        yield from rows_of(batch)


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("equal", [False, True])
@pytest.mark.parametrize("page_values", [8, 11, 17])
def test_a_misleading_page_index_gives_pyarrows_rows(tmp_path, index, equal, page_values):
    random = np.random.default_rng(page_values)
    rows = random_rows(random, equal)
    pages = handmade.cut_into_pages(rows, page_values)
    numbers = first_rows(pages, INDEXES[index]) if INDEXES[index] else []
    path = handmade.write(tmp_path / "a.parquet", pages, len(rows), first_rows=numbers)
    assert pq.read_table(path)["x"].to_pylist() == rows
    for row in range(len(rows)):
        assert rows_of(pqfeed.Dataset(path).take([row])) == [rows[row]], row
    ids = random.permutation(len(rows))
    assert rows_of(pqfeed.Dataset(path).take(ids, threads=3)) == [rows[row] for row in ids]
    for batch_size, threads in ((1, 1), (7, 3)):
        assert list(in_order(pqfeed.Dataset(path), batch_size, threads)) == rows


def test_an_index_of_values_that_is_only_a_little_off_shifts_no_row(tmp_path):
    rows = [[0, 0], *([row] for row in range(1, 30))]
    pages = handmade.cut_into_pages(rows, 8)
    numbers = first_rows(pages, INDEXES["values"])
    path = handmade.write(tmp_path / "a.parquet", pages, len(rows), first_rows=numbers)
    assert rows_of(pqfeed.Dataset(path).take([12])) == [[12]]


def pages_with_an_extra_row():
    """Five pages of six rows, the second of which has had a row split in two."""
    rows = [[row] * (2 + row % 2) for row in range(30)]
    pages = handmade.cut_into_pages(rows, 15)
    numbers = first_rows(pages, INDEXES["rows begun before"])
    pages[1].repetitions[1] = (0, 1)
    return rows, pages, numbers


def test_random_access_checks_a_chunks_totals_first(tmp_path):
    rows, pages, _ = pages_with_an_extra_row()
    path = handmade.write(tmp_path / "a.parquet", pages, len(rows))
    for ids in ([20], [20, 21], [12]):
        with pytest.raises(pqfeed.Error, match=r"a\.parquet: row group 0.*more rows"):
            pqfeed.Dataset(path).take(ids)
    assert rows_of(pqfeed.Dataset(path).take([0])) == rows[:1]
    with pytest.raises(pqfeed.Error, match="more rows"):
        list(in_order(pqfeed.Dataset(path), 1))


def test_in_order_an_extra_row_is_seen_at_its_page_where_an_index_counts_rows(tmp_path):
    rows, pages, numbers = pages_with_an_extra_row()
    path = handmade.write(tmp_path / "a.parquet", pages, len(rows), first_rows=numbers)
    delivered = []
    with pytest.raises(pqfeed.Error, match="more rows"):
        delivered.extend(in_order(pqfeed.Dataset(path), 1))
    assert delivered == rows[: len(delivered)]


def test_in_order_an_extra_row_is_seen_at_its_page_where_headers_count_rows(tmp_path):
    rows = [[row] * (40 + row % 2) for row in range(200)]
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "use_dictionary": False, "data_page_version": "2.0"}
    pq.write_table(pa.table({"x": rows}), path, data_page_size=4096, **options)
    whole = path.read_bytes()
    at = whole.index(b"\x03\xfe", len(whole) // 2)  # eight packed levels, of which one begins a row
    path.write_bytes(whole[:at] + b"\x03\xee" + whole[at + 2 :])
    delivered = []
    with pytest.raises(pqfeed.Error, match="more rows"):
        delivered.extend(in_order(pqfeed.Dataset(path), 1))
    assert 0 < len(delivered) < len(rows)
    assert delivered == rows[: len(delivered)]


def test_lists_of_strings_must_have_their_declared_size(tmp_path):
    declared = pa.schema({"x": pa.list_(pa.string(), 4)})
    table = pa.table({"x": [list("abcdef"), list("gh")]})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(declared.serialize())})
    with pytest.raises(pqfeed.Error, match="has 6 items, but the file declares that each has 4"):
        pqfeed.Dataset(tmp_path / "a.parquet").take([0, 1])


def rewrite_footer(path, old, new):
    whole = path.read_bytes()
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    assert old in whole[start:]
    path.write_bytes(whole[:start] + whole[start:].replace(old, new))


@pytest.mark.parametrize("values", [[1.5, None, 2.5] * 7, ["a", None, "b"] * 7])
def test_nulls_that_the_footer_does_not_count_are_never_taken_for_values(tmp_path, values):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": values}), path)
    field = b"\x16" if isinstance(values[0], float) else b"\x36"
    rewrite_footer(path, field + b"\x0e", field + b"\x00")
    assert pq.ParquetFile(path).metadata.row_group(0).column(0).statistics.null_count == 0
    if isinstance(values[0], float):
        np.testing.assert_array_equal(
            pqfeed.Dataset(path)[:3]["x"], [1.5, np.nan, 2.5], strict=True
        )
    else:
        with pytest.raises(pqfeed.UnsupportedError, match=r"sample 1 has a null.*nullable="):
            pqfeed.Dataset(path)[:3]
    dataset = pqfeed.Dataset(path, nullable=["x"])
    assert list(in_order(dataset, 2)) == values
    assert rows_of(dataset.take([4, 0, 1])) == [None, values[0], None]


def test_old_arrows_version_2_pages_are_compressed_whatever_they_say(tmp_path):
    path = tmp_path / "a.parquet"
    values = [7] * 500
    options = {"use_dictionary": False, "data_page_version": "2.0", "write_statistics": False}
    pq.write_table(pa.table({"x": values}), path, **options)
    writer = pq.ParquetFile(path).metadata.created_by.encode()
    rewrite_footer(path, writer, b"parquet-cpp version 1.5.1".ljust(len(writer)))
    whole = path.read_bytes()
    at = whole.index(b"\x15\x00\x11") + 2  # no repetition levels, and is_compressed
    path.write_bytes(whole[:at] + b"\x12" + whole[at + 1 :])
    assert pq.read_table(path)["x"].to_pylist() == values
    assert list(in_order(pqfeed.Dataset(path), 100)) == values
