"""A Python program written against the release."""

import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import pqfeed
import pqfeed.torch
from compat import observe
from compat.observe import SHUFFLES, STORED, load

VARIED = STORED / "varied"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_orders(tmp_path, shuffle):
    found, stored = observe.orders(tmp_path, shuffle), load("orders")[shuffle]
    # That order left some files out. test_saved_states.py finishes epochs that began in it.
    changed = "'world_size': 3, 'drop_last': True" if shuffle == "files" else "nothing"
    assert found.keys() == stored.keys()
    assert [case for case in stored if found[case] != stored[case] and changed not in case] == []


@pytest.mark.parametrize("case", load("states"))
def test_a_stored_state_resumes_on_a_moved_dataset(tmp_path, case):
    (kind, shuffle), (state, rest) = case.split(), load("states")[case]
    dataset = pqfeed.Dataset(shutil.copytree(VARIED, tmp_path / "moved"), ["id"])
    make = pqfeed.Loader if kind == "Loader" else pqfeed.torch.IterableDataset
    loader = make(dataset, 1, shuffle=SHUFFLES[shuffle], seed=7, rank=1, world_size=2)
    loader.load_state_dict(state)
    assert loader.epoch == 1
    assert {key: loader.state_dict()[key] for key in ("epoch", "step")} == {"epoch": 1, "step": 1}
    assert state.keys() <= loader.state_dict().keys()
    loader.set_epoch(1)
    assert [int(batch["id"][0]) for batch in loader] == rest


@pytest.mark.parametrize("name", ["generated", "rewritten"])
@pytest.mark.parametrize("reader", ["paged", "persistent", "handle", "reopen"])
def test_stored_datasets_are_read_whole(name, reader):
    table = pa.concat_tables(
        pq.ParquetFile(file).read() for file in sorted(STORED.glob("generated/train/*"))
    )
    batch = pqfeed.Dataset(STORED / name, reader=reader)[:]
    assert batch["x"].tobytes() == table["x"].combine_chunks().flatten().to_numpy().tobytes()
    assert batch["label"].tolist() == table["label"].to_pylist()


def test_dataset():
    s3 = pqfeed.S3Options("", "", "", "", None)
    assert s3 == pqfeed.S3Options(
        endpoint_url="", region="", access_key_id="", secret_access_key="", force_path_style=None
    )
    with pqfeed.Dataset(
        path=[VARIED / "1.parquet", str(VARIED / "0.par*")],
        columns=["x", "id"],
        decode="npy",
        ragged=["x"],
        reader="paged",
        memory="1GiB",
        cache=1 << 20,
        direct_io=False,
        map_cached=False,
        keep_mapped="1MiB",
        verify_checksums=False,
        max_files=2,
        s3=s3,
    ) as dataset:
        assert len(dataset) == 8
        assert dataset.files[1] == pqfeed.DataFile(str(VARIED / "0.parquet"), first_id=4, rows=4)
        assert list(dataset[:]) == ["id", "x"]
        assert dataset[-1]["x"].tolist() == [3, 0.5]
        assert dataset[[0, 5]]["id"].tolist() == [4, 1]
        mine = np.zeros(3, np.int64)
        assert dataset.take([7, 0, 0], {"id": mine}, threads=2)["id"] is mine
        assert mine.tolist() == [3, 4, 4]
        assert pickle.loads(pickle.dumps(dataset))[2]["id"] == 6
        dataset.drop_cached_data()
        stats = dataset.stats()
    assert (stats["reader"], stats["memory"]["limit_bytes"]) == ("paged", 1 << 30)
    keys = """samples payload_bytes routes io/opens io/reads io/bytes io/retries io/requests
        io/mapped_reads io/mapped_bytes io/footer_parses cache/hits cache/misses
        memory/peak_charged_bytes row_groups/loads row_groups/overhead_s time/storage_wait_s"""
    assert observe.missing_keys(keys.split(), stats) == []
    with pytest.raises(pqfeed.UsageError):
        dataset[0]


def test_columns():
    assert pqfeed.Dataset(VARIED).columns[:7] == (
        pqfeed.Column("id", "int64", (), 0, False, ""),
        pqfeed.Column("x", "float32", (2,), 0, False, ""),
        pqfeed.Column("bits", "uint16", (2,), 0, False, ""),
        pqfeed.Column("maybe", "int32", (), 0, True, ""),
        pqfeed.Column("day", "int32", (), 0, False, "date32[day]"),
        pqfeed.Column("text", "string", (), 0, True, ""),
        pqfeed.Column(
            name="tokens", dtype="int64", shape=(), ragged_depth=1, nullable=True, temporal=""
        ),
    )
    assert [column.is_fixed for column in pqfeed.Dataset(VARIED).columns] == [True] * 5 + [
        False
    ] * 3


def test_batches():
    dataset = pqfeed.Dataset(VARIED)
    batch = dataset[:4]
    assert type(batch) is dict
    assert type(batch["x"]) is np.ndarray
    assert batch["x"].flags.writeable
    assert isinstance(batch["maybe"], np.ma.MaskedArray)
    assert batch["maybe"].data.tolist() == [1, 0, 3, 0]
    assert batch["maybe"].tolist() == [1, None, 3, None]
    assert isinstance(dataset[:1]["maybe"], np.ma.MaskedArray)
    tokens = batch["tokens"]
    assert (tokens.kind, len(tokens), tokens.values.tolist()) == ("list", 4, [1, 2, 3, 4])
    assert tokens.offsets.tolist() == [0, 3, 3, 3, 4]
    assert tokens.valid.tolist() == [True, True, False, True]
    assert tokens[1:].tolist() == [[], None, [4]]
    assert np.asarray(batch["text"]).tolist() == list(batch["text"]) == ["é", None, "", "four"]
    words = batch["words"]
    assert (words.values.kind, words[0].tolist()) == ("string", ["a", "bc"])
    assert pqfeed.Ragged(np.arange(3), np.array([0, 1, 3]), None, "list").tolist() == [[0], [1, 2]]
    sample = dataset[1]
    assert (sample["id"], sample["maybe"], sample["text"]) == (1, None, None)


def test_loader():
    dataset = pqfeed.Dataset(VARIED)
    with pqfeed.Loader(
        dataset=dataset,
        batch_size=3,
        shuffle=False,
        seed=1,
        rank=0,
        world_size=1,
        drop_last=True,
        threads=2,
        prefetch=1,
        max_steps=5,
    ) as loader:
        assert (loader.dataset, len(loader), loader.dropped_samples) == (dataset, 2, 2)
        batches: list[pqfeed.Batch] = list(loader)
        assert [batch["id"].tolist() for batch in batches] == [[0, 1, 2], [3, 4, 5]]
        assert loader.stats()["dropped_samples"] == 2
        loader.set_epoch(4)
        assert pickle.loads(pickle.dumps(loader)).epoch == 4
    assert next(iter(pqfeed.Loader(pqfeed.Dataset(VARIED, reader="raw")))) == {}
    assert isinstance(pqfeed.__version__, str)


def test_errors(tmp_path):
    (tmp_path / "bad.parquet").write_bytes(b"not Parquet at all")
    with pytest.raises(pqfeed.CorruptError):
        pqfeed.Dataset(tmp_path)
    with pytest.raises(pqfeed.NotFoundError):
        pqfeed.Dataset(tmp_path / "missing")
    with pytest.raises(pqfeed.BudgetError):
        pqfeed.Loader(pqfeed.Dataset(VARIED, memory=100))
    with pytest.raises(IndexError):
        pqfeed.Dataset(VARIED)[8]
    for error, builtin in {
        pqfeed.UsageError: ValueError,
        pqfeed.NotFoundError: FileNotFoundError,
        pqfeed.StorageError: OSError,
        pqfeed.ChangedError: pqfeed.StorageError,
        pqfeed.CorruptError: ValueError,
        pqfeed.UnsupportedError: ValueError,
        pqfeed.BudgetError: MemoryError,
        pqfeed.ForkError: RuntimeError,
    }.items():
        assert issubclass(error, pqfeed.Error)
        assert issubclass(error, builtin)


def check_tensors(batch):
    assert batch["id"].tolist() == [0, 1, 2, 3]
    assert (batch["bits"].dtype, batch["bits"][0].tolist()) == (torch.bfloat16, [1, -2])
    assert batch["text"] == ["é", None, "", "four"]
    assert batch["words"] == [["a", "bc"], [], ["d"], ["", "e"]]
    maybe, tokens = batch["maybe"], batch["tokens"]
    assert isinstance(maybe, pqfeed.torch.NullableTensor)
    assert maybe.values.tolist() == [1, 0, 3, 0]
    assert maybe.valid.tolist() == [True, False, True, False]
    assert isinstance(tokens, pqfeed.torch.RaggedTensor)
    values, offsets = tokens.values, tokens.offsets
    assert (values.tolist(), offsets.tolist()) == ([1, 2, 3, 4], [0, 3, 3, 3, 4])
    assert tokens.valid.tolist() == [True, True, False, True]
    assert pqfeed.torch.RaggedTensor(values=values, offsets=offsets, valid=None).valid is None


def test_torch():
    dataset = pqfeed.Dataset(VARIED)
    check_tensors(pqfeed.torch.to_tensors(batch=dataset[:4], bfloat16=["bits"]))
    iterable = pqfeed.torch.IterableDataset(
        dataset=VARIED,
        batch_size=4,
        shuffle=False,
        seed=1,
        rank=0,
        world_size=1,
        drop_last=False,
        threads=1,
        prefetch=1,
        max_steps=1,
        bfloat16=["bits"],
    )
    iterable.set_epoch(2)
    (batch,) = torch.utils.data.DataLoader(iterable, batch_size=None)
    check_tensors(batch)
    assert (len(iterable), iterable.epoch, len(iterable.dataset)) == (1, 3, 8)
    assert iterable.stats()["dropped_samples"] == iterable.dropped_samples
    samples = pqfeed.torch.MapDataset(dataset=dataset, threads=1, bfloat16=["bits"])
    check_tensors(next(iter(torch.utils.data.DataLoader(samples, batch_size=4))))
    assert (len(samples), samples.dataset, samples[5]["x"].tolist()) == (8, dataset, [5, 0.5])
    assert [sample["maybe"] for sample in samples.__getitems__([1, 2])] == [None, 3]
