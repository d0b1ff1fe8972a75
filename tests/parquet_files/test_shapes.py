"""What each kind of column becomes, and what is refused."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.compare import assert_delivers, assert_like_arrow

import pqfeed

READERS = ("reopen", "handle", "persistent", "paged")


def write(path, options=None, **columns):
    pq.write_table(pa.table(columns), path, **(options or {}))
    return path


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_equal_lists_become_tensors_and_others_ragged(tmp_path):
    cube = np.arange(4 * 24, dtype=np.float32).reshape(4, 2, 3, 4)
    path = write(
        tmp_path / "a.parquet",
        nested=cube.tolist(),
        large=pa.array([[1, 2]] * 3 + [None], pa.large_list(pa.int8())),
        same_total=[[1], [2, 3, 4], [5, 6], [7, 8]],
        words=[["a", "b"], [], ["c"], None],
        category=pa.array(["x", "y", "x", None]).dictionary_encode(),
        nothing=pa.nulls(4),
        span=pa.array([1, 2, 3, 4], pa.duration("ms")),
    )
    dataset = assert_like_arrow(path, readers=READERS)
    found = {c.name: (c.shape, c.ragged_depth, c.nullable) for c in dataset.columns}
    assert found["nested"] == ((2, 3, 4), 0, False)
    assert found["large"] == ((2,), 0, True)
    assert found["same_total"] == ((), 1, False)

    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(cube)
    batch = pqfeed.Dataset(write(tmp_path / "b.parquet", tensor=tensor)).take([3, 0])
    np.testing.assert_array_equal(batch["tensor"], cube[[3, 0]], strict=True)


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_an_unequal_row_far_into_the_data_is_named_and_never_shifts(tmp_path, reader, compression):
    lengths = np.full(1200, 600)
    lengths[[900, 1100, 1101]] = 1200, 300, 300
    values = np.arange(lengths.sum(), dtype=np.int32)
    rows = pa.ListArray.from_arrays(np.cumsum([0, *lengths]), values)
    options = {"compression": compression, "use_dictionary": False, "data_page_size": 20_000}
    path = write(tmp_path / "a.parquet", options, x=rows)
    with pytest.raises(pqfeed.Error, match=r"a.parquet.*'x'.*row 900 .*int32\[600\].*ragged=.*x"):
        pqfeed.Dataset(path, reader=reader).take([900])
    assert pqfeed.Dataset(path, reader=reader, ragged="x")[1000]["x"][0] == 1001 * 600
    if reader == "paged":
        assert pqfeed.Dataset(path)[1000]["x"].tolist() == rows[1000].as_py()


@pytest.mark.parametrize("reader", ["paged", "persistent"])
def test_refusals_name_the_column_and_the_way_out(tmp_path, reader):
    path = write(tmp_path / "a.parquet", odd=[[[[[[[[[[1]]]]]]]]]], fine=[7])
    with pytest.raises(pqfeed.Error, match=r"a.parquet.*'odd'.*the limit of 8.*columns="):
        pqfeed.Dataset(path, reader=reader).take([0])
    assert pqfeed.Dataset(path, ["fine"], reader=reader)[0] == {"fine": 7}


@pytest.mark.parametrize("reader", READERS)
def test_npy_blobs_become_tensors_with_every_header_checked(tmp_path, reader):
    arrays = [np.full((4, 3), row, np.uint16) for row in range(5)]
    blobs = [None, *map(npy, arrays), npy(np.zeros((3, 4), np.uint16)), b"junk"]
    path = write(tmp_path / "a.parquet", latent=blobs, image=[b"jpeg"] * 8)
    dataset = pqfeed.Dataset(path, decode="npy", reader=reader)
    batch = dataset.take(range(6))
    np.testing.assert_array_equal(batch["latent"].data[1:], arrays)
    assert (dataset[0]["latent"], dataset[0]["image"]) == (None, b"jpeg")
    with pytest.raises(pqfeed.Error, match=r"row 6 .*uint16\[4,3\]"):
        dataset.take([6])
    with pytest.raises(pqfeed.Error, match=r"row 7: .*not a \.npy file"):
        dataset.take([7])


def test_a_huge_dictionary_is_decompressed_once_and_charged(tmp_path):
    blobs = [np.random.default_rng(row).bytes(100_000) for row in range(128)]
    path = write(tmp_path / "a.parquet", {"dictionary_pagesize_limit": 1 << 30}, blob=blobs)
    dataset = pqfeed.Dataset(path)
    for batch in pqfeed.Loader(dataset, batch_size=16, shuffle=True):
        assert all(blob in blobs for blob in batch["blob"])
    assert dataset.stats()["io"]["bytes"] < 1.01 * path.stat().st_size
    with pytest.raises(pqfeed.Error, match=r"too small.*a\.parquet"):
        pqfeed.Dataset(path, memory="10MB").take([0])


@pytest.mark.parametrize("seed", range(3))
def test_a_huge_snappy_dictionary_is_read_once(tmp_path, seed):
    random = np.random.default_rng(seed)

    def stretch():
        repeated = random.bytes(random.integers(1, 90)) * random.integers(1, 9)
        return random.bytes(random.choice([3, 70, 300, 40_000])) + repeated

    blobs = [b"".join(stretch() for _ in range(20)) for _ in range(64)]
    path = write(tmp_path / "a.parquet", {"dictionary_pagesize_limit": 1 << 30}, blob=blobs)
    dataset = pqfeed.Dataset(path)
    assert dataset.take(range(64))["blob"].tolist() == blobs
    io = dataset.stats()["io"]
    assert io["bytes"] < 1.01 * path.stat().st_size


def test_only_the_chosen_columns_are_fetched(tmp_path):
    columns = {f"c{i}": np.random.default_rng(i).random(20_000) for i in range(50)}
    path = write(tmp_path / "a.parquet", {"use_dictionary": False}, **columns)
    # Arrow reads the footer again for itself.
    for reader, footer in (("paged", 40_000), ("persistent", 110_000)):
        dataset = pqfeed.Dataset(path, ["c3", "c40"], reader=reader)
        dataset.take(range(20_000))
        assert dataset.stats()["io"]["bytes"] < 2 * 160_000 + footer


def test_columns_are_matched_by_name_across_files_of_any_length(tmp_path):
    pair = pa.list_(pa.int32(), 2)
    write(tmp_path / "a.parquet", x=pa.array([], pair), y=pa.array([], pa.int64()))
    write(tmp_path / "b.parquet", y=[1], x=pa.array([[1, 2]], pa.large_list(pa.int32())))
    write(tmp_path / "c.parquet", x=pa.array([[3, 4], [5, 6]], pair), y=[2, 3])
    assert_delivers(tmp_path, {"x": [[1, 2], [3, 4], [5, 6]], "y": [1, 2, 3]}, readers=READERS)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"x": [1, 2]}, {"x": ["1", "2"]}),
        ({"x": [1, 2]}, {"y": [1, 2]}),
        ({"x": pa.array([[1, 2]], pa.list_(pa.int64(), 2))}, {"x": [[1, 2, 3]]}),
        (
            {"x": pa.array([[1, 2]], pa.list_(pa.int64(), 2))},
            {"x": pa.array([[1]], pa.list_(pa.int64(), 1))},
        ),
    ],
)
def test_a_changed_type_or_length_names_both_files(tmp_path, first, second):
    write(tmp_path / "a.parquet", **first)
    write(tmp_path / "b.parquet", **second)
    with pytest.raises(pqfeed.Error, match=r"b\.parquet: column '[xy]'.*a\.parquet"):
        pqfeed.Dataset(tmp_path)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_opening_reads_only_the_start_of_a_huge_dictionary_of_npy_blobs(tmp_path, codec, version):
    arrays = np.random.default_rng(0).integers(0, 2**16, (6, 128, 4096), np.uint16)
    blobs = [None, *map(npy, arrays)]
    pq.write_table(
        pa.table({"x": blobs}), tmp_path / "x.parquet", compression=codec, data_page_version=version
    )
    dataset = pqfeed.Dataset(tmp_path / "x.parquet", decode="npy")
    assert dataset.stats()["io"]["bytes"] < 500_000
    assert np.array_equal(dataset.take(range(1, 7))["x"], arrays)


@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_an_unused_dictionary_entry_does_not_set_the_shape(tmp_path, codec):
    arrays = np.random.default_rng(0).random((3, 600_000), np.float32)
    blobs = pa.array([npy(arrays[0].view(np.int32)), *map(npy, arrays)]).dictionary_encode()
    pq.write_table(pa.table({"x": blobs[1:]}), tmp_path / "x.parquet", compression=codec)
    found = pqfeed.Dataset(tmp_path / "x.parquet", decode="npy").take(range(3))["x"]
    assert np.array_equal(found, arrays)
