import gc
import io
import os
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed


def rows_of(ids):
    return (np.array(ids)[:, None] * 64 + np.arange(64)).astype(np.float32)


@pytest.mark.parametrize("reader", ["paged", "persistent", "handle", "reopen"])
def test_take_keeps_order_and_duplicates(numbered, reader):
    batch = pqfeed.Dataset(numbered, reader=reader).take([99, 3, 3, 50, -1, 0])
    assert batch["id"].tolist() == [99, 3, 3, 50, 99, 0]
    assert type(batch["x"]) is np.ndarray
    np.testing.assert_array_equal(batch["x"], rows_of(batch["id"]), strict=True)


def test_indexing(numbered):
    dataset = pqfeed.Dataset(numbered)
    assert len(dataset) == 100
    assert dataset[np.int32(-2)]["id"] == dataset[np.array(98)]["id"] == 98
    assert dataset[7]["x"].tolist() == rows_of([7])[0].tolist()
    assert dataset[95:200:2]["id"].tolist() == [95, 97, 99]
    assert dataset[[4, 1]]["id"].tolist() == [4, 1]
    assert dataset.take([])["x"].shape == (0, 64)
    assert [sample["id"] for sample in dataset] == list(range(100))


@pytest.mark.parametrize(
    ("ids", "error"),
    [
        ([100], IndexError),
        ([-101], IndexError),
        ([2**70], IndexError),
        (np.array([2**64 - 1], np.uint64), IndexError),
        ([1.5], TypeError),
        ([True, False], TypeError),
        ([[1]], ValueError),
    ],
)
def test_bad_ids_are_refused(numbered, ids, error):
    with pytest.raises(error):
        pqfeed.Dataset(numbered).take(ids)


def test_columns_and_files_are_described(numbered):
    dataset = pqfeed.Dataset([numbered / "2.parquet", numbered / "0.parquet"], columns=["x"])
    assert dataset.columns == (pqfeed.Column("x", "float32", (64,), 0, False, ""),)
    assert dataset.files[1] == (str(numbered / "0.parquet"), 25, 25)
    np.testing.assert_array_equal(dataset.take([0, 25])["x"], rows_of([50, 0]))


def test_every_form_equals_pyarrow(varied):
    path, table = varied
    dataset = pqfeed.Dataset(path)
    ids = [3, 1, 2, 0, 1]
    batch, expected = dataset.take(ids), table.take(ids).to_pydict()
    assert list(batch) == table.column_names
    assert batch.pop("pair").tolist() == [pair or [None, None] for pair in expected.pop("pair")]
    assert {name: rows.tolist() for name, rows in batch.items()} == expected
    assert (batch["flag"].dtype, batch["half"].dtype) == (np.bool_, np.float16)
    assert batch["tokens"].values.tolist() == [4, 1, 2, 3]
    assert batch["tokens"].offsets.tolist() == [0, 1, 1, 1, 4, 4]
    assert batch["words"][2:4].tolist() == expected["words"][2:4]
    assert np.asarray(batch["text"]).tolist() == expected["text"]
    assert [dataset[1][name] for name in ("maybe", "pair", "text")] == [None] * 3
    assert dataset[0]["text"] == "é"


def test_npy_blobs_become_tensors(tmp_path):
    tensors = np.arange(24, dtype=np.uint16).reshape(4, 2, 3)
    blobs = [io.BytesIO() for _ in tensors]
    for blob, tensor in zip(blobs, tensors, strict=True):
        np.save(blob, tensor)
    pq.write_table(pa.table({"t": [blob.getvalue() for blob in blobs]}), tmp_path / "a.parquet")
    batch = pqfeed.Dataset(tmp_path, decode="npy")[:]
    np.testing.assert_array_equal(batch["t"], tensors, strict=True)


def test_a_batch_outlives_later_takes_and_its_dataset(numbered):
    with pqfeed.Dataset(numbered) as dataset:
        view = dataset.take([1, 2])["x"][1]
        for first in range(5):
            dataset.take([first, 9])["x"].fill(-1)
    with pytest.raises(pqfeed.UsageError, match="closed"):
        dataset[0]
    del dataset
    gc.collect()
    assert view.tolist() == rows_of([2])[0].tolist()


def test_out_is_filled_in_place(numbered):
    dataset = pqfeed.Dataset(numbered)
    out = np.full((3, 64), -1, np.float32)
    batch = dataset.take([60, 5], out={"x": out})
    assert batch["id"].tolist() == [60, 5]
    assert np.shares_memory(batch["x"], out)
    np.testing.assert_array_equal(out, np.vstack([rows_of([60, 5]), np.full(64, -1)]))
    assert dataset.take([1, 2, 3], out={"x": out})["x"] is out
    assert dataset.take([], out={"x": out})["x"].shape == (0, 64)


def test_an_out_that_does_not_fit_is_refused(numbered, varied):
    good = np.zeros((2, 64), np.float32)
    for out, message in [
        ({"y": good}, "columns are"),
        ({"x": good.astype(np.float64)}, "float64"),
        ({"x": good.astype(">f4")}, ">f4"),
        ({"x": good[:1]}, "shape"),
        ({"x": np.asfortranarray(good)}, "contiguous"),
        ({"x": np.broadcast_to(good, good.shape)}, "writable"),
        ({"x": good, "id": good.view(np.int64).ravel()}, "share memory"),
    ]:
        with pytest.raises(pqfeed.UsageError, match=message):
            pqfeed.Dataset(numbered).take([1, 2], out=out)
    assert not good.any()
    with pytest.raises(pqfeed.UsageError, match="vary in length"):
        pqfeed.Dataset(varied[0]).take([0], out={"tokens": np.zeros(9, np.int64)})


def test_errors_are_the_command_lines(tmp_path, cli):
    (tmp_path / "bad.parquet").write_text("This is not a Parquet file at all.")
    for name, kind in [("missing", FileNotFoundError), ("bad.parquet", pqfeed.CorruptError)]:
        with pytest.raises(kind, match=name) as caught:
            pqfeed.Dataset(tmp_path / name)
        assert str(caught.value) in cli.error("run", tmp_path / name)
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "options",
    [{"columns": ["no"]}, {"columns": []}, {"reader": "x"}, {"memory": "lots"}, {"decode": "x"}],
)
def test_bad_options_are_refused(numbered, options):
    with pytest.raises(pqfeed.UsageError):
        pqfeed.Dataset(numbered, **options)


def test_a_pickled_dataset_finds_its_files_or_sees_that_they_changed(
    numbered, tmp_path, monkeypatch
):
    folder = os.fsdecode(b"caf\xe9")
    shutil.copytree(numbered, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    saved = pickle.dumps(pqfeed.Dataset(folder))
    monkeypatch.chdir("/")
    assert pickle.loads(saved)[42]["id"] == 42
    (tmp_path / folder / "0.parquet").unlink()
    with pytest.raises(pqfeed.ChangedError):
        pickle.loads(saved)[42]


def test_keys_stay_out_of_reprs():
    assert "hush" not in repr(pqfeed.S3Options(access_key_id="hush", secret_access_key="hush"))
