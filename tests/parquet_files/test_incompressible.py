"""Snappy pages that did not shrink, whose values are copied from where they are stored."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

ROWS = 40
LAYOUTS = {
    "dictionary": {},
    "plain": {"use_dictionary": False},
    "pages of a few rows": {"use_dictionary": False, "write_batch_size": 7, "data_page_size": 1},
    "checksums and an index": {"write_page_checksum": True, "write_page_index": True},
    "version 2": {"use_dictionary": False, "data_page_version": "2.0"},
    "groups of 9": {"row_group_size": 9},
}


def rows_of(dataset, batch_size):
    loader = pqfeed.Loader(dataset, batch_size=batch_size, threads=2, drop_last=False)
    return [row for batch in loader for row in pqfeed.to_rows(batch)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("map_cached", [True, False])
def test_images_and_random_numbers_are_read_as_pyarrow_reads_them(tmp_path, layout, map_cached):
    random = np.random.default_rng(1)
    images = [random.bytes(int(size)) for size in random.integers(0, 90_000, ROWS)]
    images[0] = bytes(500) + images[0]  # a header, which does shrink
    images[5], images[6], images[20] = None, b"", images[3]
    numbers = random.integers(-(2**31), 2**31, (ROWS, 9000), np.int32)
    table = pa.table(
        {
            "image": images,
            "frames": [[image, image and image[::-1][:3000]] for image in images],
            "tensor": pa.FixedSizeListArray.from_arrays(numbers.ravel(), numbers.shape[1]),
            "ragged": [
                row[: 200 * index] if index != 7 else None for index, row in enumerate(numbers)
            ],
        }
    )
    pq.write_table(table, tmp_path / "data.parquet", **LAYOUTS[layout])
    dataset = pqfeed.Dataset(tmp_path, map_cached=map_cached)
    for batch_size in (3, ROWS):
        assert rows_of(dataset, batch_size) == table.to_pylist()


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_npy_files_are_put_together_across_blocks(tmp_path, use_dictionary):
    arrays = np.random.default_rng(2).integers(0, 2**16, (12, 300, 500), np.uint16)
    files = [io.BytesIO() for _ in arrays]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)
    table = pa.table({"x": [file.getvalue() for file in files]})
    pq.write_table(table, tmp_path / "data.parquet", use_dictionary=use_dictionary)
    loader = pqfeed.Loader(pqfeed.Dataset(tmp_path, decode="npy"), batch_size=4)
    assert np.array_equal(np.concatenate([batch["x"].copy() for batch in loader]), arrays)


def test_the_page_is_not_held_a_second_time(tmp_path):
    random = np.random.default_rng(3)
    images = [random.bytes(100_000) for _ in range(300)]
    peaks = {}
    for codec in ("none", "snappy"):
        pq.write_table(pa.table({"image": images}), tmp_path / codec, compression=codec)
        dataset = pqfeed.Dataset(tmp_path / codec)
        assert [row["image"] for row in rows_of(dataset, 4)] == images
        peaks[codec] = dataset.stats()["memory"]["peak_charged_bytes"]
    assert peaks["snappy"] < peaks["none"] + 10_000_000
