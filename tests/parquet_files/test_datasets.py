"""Datasets as people store them: shards whose types differ, and what other writers declare."""

import io
import json
import pickle
import shutil

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_files.folders import numbers, write
from parquet_files.rows import all_rows

import pqfeed

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (["a", "b"], pa.nulls(2), "string"),
        ([[1, 2], [3, 4]], pa.nulls(2), "int64"),
        (["a", "b"], pa.nulls(2, pa.int32()), "string"),
        (["a", "b"], pa.nulls(2, pa.float64()), "string"),
        ([True, False], pa.nulls(2, pa.float64()), "bool"),
        ([1, 2], pa.nulls(2, pa.string()), "int64"),
        ([[1, 2], [3, 4]], pa.nulls(2, pa.float64()), "int64"),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), pa.nulls(2, pa.string()), "int8"),
        ([["a"], []], pa.nulls(2, pa.int32()), "string"),
        ([[1, 2], [3, 4]], [[], []], "int64"),
        ([[1, 2], [3, 4]], [[None, None]], "int64"),
        ([[[1], [2]]], [[None], []], "int64"),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), [[], None], "int8"),
        ([[{"role": "user"}]], [[], None], "string"),
        (pa.array([[1], [2, 3]], pa.list_(pa.int32())), [[2**40]], "int64"),
        (pa.array([255], pa.uint8()), pa.array([-1], pa.int8()), "int16"),
        (pa.array([2**32 - 1], pa.uint32()), pa.array([2**63], pa.uint64()), "uint64"),
        ([1, 2], [0.5], "float64"),
        (pa.array([2**24 + 1], pa.int32()), pa.array([0.5], pa.float32()), "float64"),
        (pa.array([0.5], pa.float16()), pa.array([0.25], pa.float32()), "float32"),
        (["a"], pa.array(["b"], pa.large_string()), "string"),
        (["a"], pa.array(["b", None]).dictionary_encode(), "string"),
        ([[1, 2], [3, 4]], [[1, 2, 3], [4, 5, 6]], "int64"),
    ],
)
def test_shards_whose_types_differ_harmlessly(tmp_path, first, second, dtype, reverse, reader):
    shards = [pa.table({"x": values})["x"] for values in (first, second)][:: -1 if reverse else 1]
    for index, shard in enumerate(shards):
        write(tmp_path / f"{index}.parquet", x=shard)
    dataset = pqfeed.Dataset(tmp_path, reader=reader)
    assert [column.dtype for column in dataset.columns] == [dtype]
    assert all_rows(dataset) == [{"x": row} for shard in shards for row in shard.to_pylist()]


NESTED = {
    "struct": (pa.array([{"a": "p", "b": 1}], pa.struct({"a": "string", "b": "int8"})), "x.a"),
    "list": (pa.array([[{"a": "p", "b": 1}, {"a": "q", "b": 2}]]), "x.a"),
    "map": (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), "x.key"),
}


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("null_type", [pa.null(), pa.int32(), pa.float64(), pa.string()], ids=str)
@pytest.mark.parametrize("kind", NESTED)
def test_a_shard_whose_struct_is_all_null(tmp_path, kind, null_type, reader):
    values, leaf = NESTED[kind]
    full, null = tmp_path / "full.parquet", tmp_path / "null.parquet"
    write(full, x=values, y=[1])
    write(null, x=pa.nulls(1, null_type), y=[2])
    alone = pqfeed.Dataset(full)
    more = [shutil.copy(null, tmp_path / f"{index}.parquet") for index in range(2)]
    for paths in ([full, null], [null, full], [*more, full, null]):
        dataset = pqfeed.Dataset(paths, reader=reader)
        assert [(c.name, c.dtype) for c in dataset.columns] == [
            (c.name, c.dtype) for c in alone.columns
        ]
        one_leaf = pqfeed.Dataset(paths, [leaf], reader=reader)[:]
        assert list(one_leaf) == [leaf]
        for name, rows in [*list(dataset[:].items())[:-1], *one_leaf.items()]:
            (value,) = alone[:][name].tolist()
            expected = [{"v": value if path == full else None} for path in paths]
            assert pqfeed.to_rows({"v": rows}) == expected


def test_a_shard_whose_inner_struct_is_all_null(tmp_path):
    write(tmp_path / "0.parquet", x=pa.array([{"n": 1}], pa.struct({"n": "int64", "m": "int32"})))
    write(tmp_path / "1.parquet", x=[{"n": 2, "m": {"a": "p"}}])
    batch = pqfeed.Dataset(tmp_path)[:]
    assert (batch["x.n"].tolist(), batch["x.m.a"].tolist()) == ([1, 2], [None, "p"])


@pytest.mark.parametrize("columns", [None, ["x"], ["x.a"]])
@pytest.mark.parametrize("other", [[None, 1], pa.array([[]], pa.list_(pa.int32()))])
def test_a_column_beside_a_struct_is_not_called_missing(tmp_path, other, columns):
    paths = [tmp_path / "leaf.parquet", tmp_path / "struct.parquet"]
    write(paths[0], x=other)
    write(paths[1], x=[[{"a": 1}]])
    for order in (paths, paths[::-1]):
        with pytest.raises(
            pqfeed.UnsupportedError, match=r"leaf.parquet: column 'x' is .*int.*holds a struct"
        ):
            pqfeed.Dataset(order, columns)


@pytest.mark.parametrize("other", [pa.nulls(1), [2]])
def test_a_dotted_name_does_not_bring_the_column_before_its_dot(tmp_path, other):
    write(tmp_path / "a.parquet", **{"x": other, "x.a": [1]})
    assert list(pqfeed.Dataset(tmp_path, ["x.a"])[:]) == ["x.a"]


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ([1], ["a"], "string.*int64"),
        ([1], [[1]], "list<int64>.*int64"),
        ([True], [1], "int64.*bool"),
        ([-1], pa.array([1], pa.uint64()), "uint64.*int64"),
        (
            pa.array([1], pa.timestamp("ms")),
            pa.array([1], pa.timestamp("ms", "UTC")),
            r"timestamp.ms, tz=UTC.*timestamp.ms",
        ),
    ],
)
def test_types_that_cannot_be_joined_are_named_and_block_no_other(tmp_path, first, second, names):
    write(tmp_path / "a.parquet", odd=first, x=[0])
    write(tmp_path / "b.parquet", odd=second, x=[1])
    with pytest.raises(pqfeed.UnsupportedError, match=f"b.parquet.*'odd' is {names}.*columns="):
        pqfeed.Dataset(tmp_path)
    assert numbers(tmp_path, columns=["x"]) == [0, 1]


def test_one_value_among_nulls_gives_a_shard_its_say(tmp_path):
    write(tmp_path / "a.parquet", x=["a"])
    write(tmp_path / "b.parquet", x=pa.nulls(2, pa.float64()))
    write(tmp_path / "c.parquet", x=[None, 0.5])
    with pytest.raises(pqfeed.UnsupportedError, match="no one type holds both"):
        pqfeed.Dataset(tmp_path)


def test_a_list_of_structs_is_not_joined_with_a_struct_of_lists(tmp_path):
    write(tmp_path / "a.parquet", x=[[{"a": 1, "b": 2}]])
    write(tmp_path / "b.parquet", x=[{"a": [3], "b": [4]}])
    with pytest.raises(pqfeed.UnsupportedError, match=r"b.parquet.*'x.a'.*another order.*columns="):
        pqfeed.Dataset(tmp_path)


@pytest.mark.parametrize("reader", ["paged", "persistent"])
def test_a_value_that_does_not_fit_has_a_way_out(tmp_path, reader):
    write(tmp_path / "a.parquet", x=[1], big=pa.array([10**30], pa.decimal128(38, 0)))
    with pytest.raises(pqfeed.UnsupportedError, match=r"'big'.*does not fit int64; .*columns=$"):
        numbers(tmp_path, reader=reader)
    assert numbers(tmp_path, columns=["x"], reader=reader) == [1]
    assert pqfeed.Dataset(tmp_path, cast={"big": "float64"}, reader=reader)[0]["big"] == 1e30


def test_a_type_that_arrow_does_not_have_blocks_no_other(cli, tmp_path):
    pl.DataFrame({"x": [1], "h": pl.Series([2], dtype=pl.Int128)}).write_parquet(tmp_path / "a.pq")
    assert numbers(tmp_path, columns=["x"]) == [1]
    assert "128 bits" in cli.error("run", "a.pq")
    cli("rewrite", "a.pq", "b.pq", "--columns=x")
    assert pq.read_table(tmp_path / "b.pq").to_pydict() == {"x": [1]}


def test_files_without_rows_have_no_say(tmp_path):
    write(tmp_path / "a.parquet")
    write(tmp_path / "b.parquet", x=[1, 2])
    write(tmp_path / "c.parquet", x=pa.array([], pa.string()), y=pa.array([], pa.int8()))
    assert all_rows(pqfeed.Dataset(tmp_path)) == [{"x": 1}, {"x": 2}]


@pytest.mark.parametrize("name", ["__index_level_0__", "key"])
@pytest.mark.parametrize("indexed", ["ab", "a", "b"])
def test_a_pandas_index_that_only_some_files_have_is_passed_over(tmp_path, name, indexed):
    for file in "ab":
        index = {name: [7]} if file in indexed else {}
        metadata = {"pandas": json.dumps({"index_columns": list(index)})}
        write(tmp_path / f"{file}.parquet", metadata, x=[1], **index)
    expected = {"x": 1, name: 7} if indexed == "ab" else {"x": 1}
    assert all_rows(pqfeed.Dataset(tmp_path)) == [expected] * 2


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("permutation", [[1, 0, 2], [1, 2, 0], [2, 0, 1]])
def test_a_permuted_tensor_comes_as_arrows_specification_says(tmp_path, permutation, reader):
    stored = np.arange(5 * 24, dtype=np.float32).reshape(5, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=permutation)
    storage = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    write(tmp_path / "a.parquet", x=pa.ExtensionArray.from_storage(kind, storage))
    expected = stored.transpose([0] + [1 + axis for axis in permutation])
    np.testing.assert_array_equal(
        pqfeed.Dataset(tmp_path, reader=reader)[:]["x"], expected, strict=True
    )


def test_transposed_matrices_come_as_they_were_written(tmp_path):
    matrices = np.arange(18.0).reshape(2, 3, 3).transpose(0, 2, 1)
    write(tmp_path / "a.parquet", x=pa.FixedShapeTensorArray.from_numpy_ndarray(matrices))
    assert numbers(tmp_path) == matrices.tolist()


@pytest.mark.parametrize("name", ["ray.data.arrow_tensor", "ray.data.arrow_tensor_v2"])
@pytest.mark.parametrize("serialize", [json.dumps, pickle.dumps, lambda s: pickle.dumps(s, 2)])
def test_rays_tensors_have_their_shape(tmp_path, name, serialize):
    arrays = np.arange(3 * 1200.0).reshape(3, 2, 300, 1, 2)

    def write_as(file, shape):
        metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": serialize(shape)}
        schema = pa.schema([pa.field("x", pa.large_list(pa.float64()), metadata=metadata)])
        pq.write_table(pa.table([list(arrays.reshape(3, -1))], schema=schema), tmp_path / file)

    write_as("a.parquet", (2, 300, 1, 2))
    assert numbers(tmp_path) == arrays.tolist()
    write_as("b.parquet", (600, 2))
    with pytest.raises(pqfeed.UnsupportedError, match=r"b.parquet.*\[600,2\].*\[2,300,1,2\]"):
        pqfeed.Dataset(tmp_path)


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_npy_files_of_varying_shape(tmp_path, encoding, reader):
    arrays = [np.full((rows, 4), rows, np.float32) for rows in (2, 2, 2, 3, 2)]
    blobs = [io.BytesIO() for _ in arrays]
    for blob, array in zip(blobs, arrays, strict=True):
        np.save(blob, array)
    table = pa.table({"x": [blob.getvalue() for blob in blobs]})
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=False, column_encoding=encoding)
    with pytest.raises(pqfeed.UnsupportedError, match=r'row 3.*ragged=\["x"\]'):
        numbers(tmp_path, decode="npy", reader=reader)
    assert numbers(tmp_path, decode="npy", ragged=["x"], reader=reader) == [
        a.tolist() for a in arrays
    ]


def test_class_names(tmp_path):
    def write_labels(file, names):
        label = {"names": names, "_type": "ClassLabel"}
        boxes = {"feature": {"kind": label}, "_type": "Sequence"}
        features = json.dumps({"info": {"features": {"x": label, "tags": [label], "boxes": boxes}}})
        write(tmp_path / file, {"huggingface": features}, x=[0], tags=[[1]], boxes=[{"kind": [0]}])

    write_labels("a.parquet", ["cat", "dog"])
    assert [c.class_names for c in pqfeed.Dataset(tmp_path).columns] == [("cat", "dog")] * 3
    write_labels("b.parquet", ["dog", "fox"])
    with pytest.raises(pqfeed.UnsupportedError, match="class names of column 'x' differ"):
        pqfeed.Dataset(tmp_path, ["x"])


def test_a_folder_of_several_tables(tmp_path):
    write(tmp_path / "data/chunk-000/a.parquet", x=[0, 1], task_index=[0, 0])
    write(tmp_path / "meta/tasks.parquet", task_index=[0], task=["fold"])
    for columns in (None, ["x"]):
        with pytest.raises(pqfeed.UnsupportedError, match=f"several tables.*{tmp_path}/data/"):
            pqfeed.Dataset(tmp_path, columns)


def test_a_git_lfs_pointer(tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    (tmp_path / "a.parquet").write_text(pointer)
    with pytest.raises(pqfeed.Error, match=r"a\.parquet.*Git LFS pointer.*git lfs pull"):
        pqfeed.Dataset(tmp_path)


def test_arrays_have_numpys_own_scalar_types(tmp_path):
    kinds = [np.int64, np.uint64, np.int32, np.uint32]
    write(tmp_path / "a.parquet", **{kind.__name__: np.ones(2, kind) for kind in kinds})
    assert [array.dtype.type for array in pqfeed.Dataset(tmp_path)[:].values()] == kinds
