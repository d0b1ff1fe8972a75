"""Structs, nulls inside lists, splits, partitions, casts and stacks, as Python sees them."""

import json
import pickle
import resource

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

NESTED = {
    "image": [
        {"bytes": b"ab", "path": None},
        {"bytes": None, "path": "b"},
        {"bytes": b"", "path": ""},
    ],
    "messages": [[{"role": "a", "votes": [1, None]}, {"role": None, "votes": None}], None, []],
    "boxes": [[{"x": 1.0, "y": 2.0}], [{"x": 3.0, "y": 4.0}], [{"x": 5.0, "y": None}]],
    "lists": [{"of": [1], "too": ["a"]}, {"of": [2, 3], "too": None}, {"of": None, "too": [None]}],
    "tags": pa.array([[("a", 1), ("b", None)], [], None], pa.map_(pa.string(), pa.int32())),
    "uuid": pa.array([bytes(range(16)), None, bytes(16)], pa.uuid()),
    "dotted.name": [1, 2, 3],
    "deep": [[[1, None], None], [[]], None],
    "pair": [[1.0, None], None, [None, None]],
}


def written(folder, columns, name="a.parquet"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_rows_are_put_together_again(torch, tmp_path):
    dataset, expected = pqfeed.Dataset(written(tmp_path, NESTED)), pa.table(NESTED).to_pylist()
    batch = dataset[:]
    assert type(batch) is dict
    assert batch["messages.role"].tolist() == [["a", None], None, []]
    assert pqfeed.to_rows(batch) == expected
    assert pqfeed.to_rows(dataset[[2, 0, 2]]) == [expected[row] for row in (2, 0, 2)]
    assert pqfeed.to_rows(pickle.loads(pickle.dumps(batch))) == expected
    assert pqfeed.to_rows({key: batch[key] for key in batch if key == "image.path"})[1] == {
        "image": {"path": "b"}
    }
    (tensors,) = pqfeed.torch.IterableDataset(dataset, 3)
    assert pqfeed.to_rows(tensors) == [*expected[:2], expected[2] | {"pair": None}]
    record = pa.record_batch(pqfeed.to_arrow(batch))
    record.validate(full=True)
    for name in ("deep", "pair"):
        assert record[name].to_pylist() == NESTED[name]


def test_a_tensors_rows_are_as_flat_as_the_file_stores_them(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(24).reshape(2, 3, 2, 2))
    batch = pqfeed.Dataset(written(tmp_path, {"t": tensors}))[:]
    assert batch["t"].shape == (2, 3, 2, 2)
    assert pqfeed.to_rows(batch) == pa.table({"t": tensors}).to_pylist()


def test_nulls_inside_lists_are_marked(torch, tmp_path):
    columns = {
        "tensor": pa.array([[1, 2], [None, 4]], pa.list_(pa.float32(), 2)),
        "ragged": [[1], [None, 3]],
    }
    dataset = pqfeed.Dataset(written(tmp_path, columns))
    batch = dataset[:]
    assert batch["tensor"].mask.tolist() == [[False, False], [True, False]]
    assert np.isnan(batch["tensor"].data[1, 0])
    assert batch["ragged"].values.mask.tolist() == [False, True, False]
    assert [value.tolist() for value in dataset[1].values()] == [[None, 4], [None, 3]]
    assert batch["ragged"].pad(9)[0].tolist() == [[1, 9], [9, 3]]
    (tensors,) = pqfeed.torch.IterableDataset(dataset, 2)
    assert tensors["tensor"].valid.tolist() == [[True, True], [False, True]]
    assert tensors["ragged"].values.valid.tolist() == [True, False, True]
    assert pqfeed.torch.MapDataset(dataset)[1]["tensor"].valid.tolist() == [False, True]


def test_a_split_survives_pickling(tmp_path):
    written(tmp_path, {"x": [1, 2]}, "train-00000-of-00001.parquet")
    written(tmp_path, {"x": [3]}, "test-00000-of-00001.parquet")
    train = pickle.loads(pickle.dumps(pqfeed.Dataset(tmp_path, split="train")))
    assert train[:]["x"].tolist() == [1, 2]


def test_partitions_survive_pickling(tmp_path):
    for label in (3, 7):
        written(tmp_path, {"x": [label * 10]}, f"label={label}/a.parquet")
    rows = [{"x": 30, "label": 3}, {"x": 70, "label": 7}]
    assert pqfeed.to_rows(pickle.loads(pickle.dumps(pqfeed.Dataset(tmp_path)))[:]) == rows
    assert pqfeed.Dataset(tmp_path, ["label"])[:]["label"].tolist() == [3, 7]


def test_class_names(tmp_path):
    features = {"label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"label": [1]}, metadata=metadata), tmp_path / "a.parquet")
    assert pqfeed.Dataset(tmp_path).columns[0].class_names == ("cat", "dog")


def test_casts_and_fills_give_two_splits_the_same_forms(tmp_path):
    splits = {
        "train": {"n": pa.array([1, None], pa.int32()), "t": [[1.5], [None, 2.5]]},
        "valid": {"n": [3, 4], "t": [[0.5], [1.0, 2.0]]},
    }
    options = {"cast": {"n": np.int16, "t": "float32"}, "fill": {"n": -1, "t": 0}}
    train, valid = (
        pqfeed.Dataset(written(tmp_path, columns, name), **options)
        for name, columns in splits.items()
    )
    for batch in (train[:], valid[:]):
        assert type(batch["n"]) is type(batch["t"].values) is np.ndarray
        assert (batch["n"].dtype, batch["t"].values.dtype) == (np.int16, np.float32)
    assert pqfeed.to_rows(train[:]) == [{"n": 1, "t": [1.5]}, {"n": -1, "t": [0, 2.5]}]


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_a_stack_is_one_matrix_in_the_order_given(tmp_path, shuffle):
    columns = {"a": [1, None, 3], "id": [0, 1, 2], "b": [0.5, 1.5, None], "c": [True, False, True]}
    stack = {"dense": pqfeed.Stack(["c", "a", "b"], fill=-1)}
    dataset = pickle.loads(pickle.dumps(pqfeed.Dataset(written(tmp_path, columns), stack=stack)))
    (batch,) = pqfeed.Loader(dataset, 3, shuffle=shuffle)
    assert list(batch) == ["id", "dense"]
    expected = np.array([[1, 1, 0.5], [0, -1, 1.5], [1, 3, -1]], np.float32)
    np.testing.assert_array_equal(batch["dense"], expected[batch["id"]], strict=True)
    assert pqfeed.to_rows(dataset[:1]) == [{"id": 0, "dense": [1, 1, 0.5]}]
    assert list(pqfeed.Dataset(tmp_path, [], stack=stack)[:]) == ["dense"]


@pytest.mark.parametrize(
    "options",
    [
        {"cast": {"id": "complex64"}},
        {"cast": {"missing": "int8"}},
        {"fill": {"id": 2**53 + 1}},
        {"stack": {"s": pqfeed.Stack(["x"])}},
        {"split": ""},
    ],
)
def test_bad_conversions_are_refused(numbered, options):
    with pytest.raises(pqfeed.Error):
        pqfeed.Dataset(numbered, **options)


def test_a_kept_column_keeps_no_other(script, tmp_path):
    wide = pa.FixedSizeListArray.from_arrays(np.ones(4 * 2**18, np.float32), 2**18)
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"id": range(4), "wide": wide}), path, use_dictionary=False)
    for index in range(99):
        (tmp_path / f"{index}.parquet").hardlink_to(path)
    code = """
        import sys, pqfeed
        def resident():
            return int(open("/proc/self/statm").read().split()[1])
        loader = pqfeed.Loader(sys.argv[1], 4, threads=1, map_cached=False)
        before = resident()
        kept = [batch["id"] for batch in loader]
        assert all(ids.tolist() == [0, 1, 2, 3] for ids in kept)
        print(resident() - before)
    """
    assert int(script(code, tmp_path)) * resource.getpagesize() < 100 * 2**20


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_stacks_of_every_width(dtype, tmp_path):
    values = np.random.default_rng(0).integers(100, size=(301, 35)).astype(dtype)
    names = [f"c{index}" for index in range(35)]
    pq.write_table(pa.table(dict(zip(names, values.T, strict=True))), tmp_path / "a.parquet")
    for count in (1, 2, 3, 4, 7, 8, 13, 16, 17, 35):
        stack = {"all": pqfeed.Stack(names[:count], dtype)}
        dataset = pqfeed.Dataset(tmp_path / "a.parquet", [], stack=stack)
        assert np.array_equal(dataset[:]["all"], values[:, :count])
        [mixed] = pqfeed.Loader(dataset, 301, shuffle="blocks")
        assert sorted(mixed["all"].tolist()) == sorted(values[:, :count].tolist())
