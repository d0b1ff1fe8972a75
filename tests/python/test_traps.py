"""Mistakes that are easy to make in a training loop."""

import itertools
import json
import shutil
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def ids(batches):
    return [int(sample) for batch in batches for sample in batch["id"]]


@pytest.mark.parametrize("shuffle", [False, "files", "blocks", True])
def test_even_steps_give_every_row_once(make, numbered, shuffle):
    dataset = pqfeed.Dataset(numbered).select(range(33))
    options = {"shuffle": shuffle, "world_size": 2, "even_steps": True}
    ranks = [list(make(dataset, 8, rank=rank, **options)) for rank in range(2)]
    assert len(ranks[0]) == len(ranks[1]) == 3
    assert sorted(ids(itertools.chain(*ranks))) == list(range(33))


def test_a_peek_leaves_the_place_with_the_loop_around_it(make, numbered):
    loader = make(numbered, 5, shuffle=True)
    whole = ids(make(numbered, 5, shuffle=True))
    seen, steps = [], []
    for batch in loader:
        seen += ids([batch])
        next(iter(loader))
        steps.append(loader.state_dict()["step"])
    assert (seen, steps) == (whole, list(range(1, 21)))
    assert loader.state_dict()["finished"]


def test_the_block_shuffle_drops_other_rows_in_each_epoch(tmp_path):
    pq.write_table(pa.table({"id": range(100)}), tmp_path / "one_group.parquet")
    loader = pqfeed.Loader(tmp_path, 8, shuffle="blocks", drop_last=True)
    epochs = [ids(loader) for _ in range(8)]
    assert {len(set(epoch)) for epoch in epochs} == {96}
    assert set().union(*epochs) == set(range(100))


def test_a_split_that_comes_out_empty_is_refused(numbered):
    dataset = pqfeed.Dataset(numbered)
    with pytest.raises(pqfeed.UsageError, match=r"0.001 of 100 samples is empty"):
        dataset.random_split([0.999, 0.001])
    assert [len(part) for part in dataset.random_split([1.0, 0])] == [100, 0]


def test_the_place_is_that_of_the_loop_that_last_delivered(make, numbered):
    loader = make(numbered, 5)
    first = iter(loader)
    ids(itertools.islice(first, 8))
    second = iter(loader)
    next(second)
    assert loader.state_dict()["step"] == 1
    next(first)
    assert loader.state_dict()["step"] == 9
    loader.set_epoch(3)
    assert (loader.epoch, loader.state_dict()["step"]) == (3, 0)
    next(first)
    assert (loader.epoch, loader.state_dict()["step"]) == (0, 10)
    assert next(loader.epoch for _ in loader) == 3


def test_the_epoch_between_loops_is_the_next(numbered):
    loader = pqfeed.Loader(numbered, 50)
    seen = [(loader.epoch, [loader.epoch for _ in loader]) for _ in range(3)]
    assert seen == [(epoch, [epoch] * 2) for epoch in range(3)]


def test_a_state_from_between_epochs_resumes_with_the_next(make, numbered):
    def loaded():
        loader = make(numbered, 10, shuffle=True)
        loader.load_state_dict(json.loads(json.dumps(state)))
        return loader

    source = make(numbered, 10, shuffle=True)
    ids(source)
    state = source.state_dict()
    source.set_epoch(1)
    second = ids(source)

    loader = loaded()
    assert loader.epoch == 1
    loader.set_epoch(loader.epoch)
    assert ids(loader) == ids(loaded()) == second
    loader = loaded()
    loader.set_epoch(0)  # as a program does that keeps the epoch in its own checkpoint
    assert ids(loader) == []


def test_a_short_ranks_last_state_repeats_no_batch_on_another(make, numbered):
    def rank(number):
        dataset = pqfeed.Dataset(numbered).select(range(33))
        return make(dataset, 8, rank=number, world_size=2, drop_last=False)

    long, short = sorted((rank(0), rank(1)), key=len, reverse=True)
    assert len(long) == len(short) + 1
    last = [short.state_dict() for _ in short][-1]
    with pytest.raises(pqfeed.UsageError, match="even_steps"):
        long.load_state_dict(last)
    long.load_state_dict(short.state_dict())
    long.set_epoch(0)
    assert ids(long) == []


def test_a_state_can_be_saved_after_closing(numbered):
    with pqfeed.Dataset(numbered) as dataset, pqfeed.Loader(dataset, 10) as loader:
        ids(itertools.islice(loader, 2))
    assert loader.state_dict()["step"] == 2
    assert loader.state_dict()["pages"] == pqfeed.Loader(numbered).state_dict()["pages"]


def test_loaders_open_paths_with_a_datasets_options(make, numbered, tmp_path, monkeypatch):
    shutil.copytree(numbered, tmp_path / "data")
    monkeypatch.setenv("HOME", str(tmp_path))
    (batch,) = make("~/data", 100, columns=["id"], max_files=2)
    assert {name: rows.tolist() for name, rows in batch.items()} == {"id": list(range(50))}
    assert len(make([numbered / "0.parquet", "~/data/1.parquet"], 25)) == 2
    with pytest.raises(TypeError, match="only with a path"):
        make(pqfeed.Dataset(numbered), columns=["id"])
    with pytest.raises(TypeError, match="shufle"):
        make(numbered, shufle=True)


@pytest.mark.parametrize("workers", [0, 1])
def test_concatenated_datasets_collate_as_one_does(torch, varied, workers):
    def batches(dataset, **options):
        return list(torch.utils.data.DataLoader(dataset, **options))

    path, table = varied
    joined = pqfeed.torch.MapDataset(path) + pqfeed.torch.MapDataset(path)
    picks = [[0, 7], [1, 5, 2], [4], [6, 3, 0, 1]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = batches(joined, batch_sampler=picks, num_workers=workers)
    expected = batches(pqfeed.torch.MapDataset(path), batch_sampler=[[0]])[0]
    for batch, pick in zip(found, picks, strict=True):
        assert pqfeed.to_rows(batch) == table.take([row % 4 for row in pick]).to_pylist()
        assert list(map(type, batch.values())) == list(map(type, expected.values()))


def test_concatenated_datasets_may_differ_in_nulls_and_lengths(torch, tmp_path):
    tables = [
        pa.table({"n": [1, 2], "t": [[1, 2], [3, 4]]}),
        pa.table({"n": [None, 3], "t": [[5, 6, 7], None]}),
        pa.table({"n": [4, 5], "t": [[8], [9, 10]]}),
    ]
    for index, table in enumerate(tables):
        pq.write_table(table, tmp_path / f"{index}.parquet")
    parts = [pqfeed.torch.MapDataset(path) for path in sorted(tmp_path.iterdir())]
    batches = torch.utils.data.DataLoader(torch.utils.data.ConcatDataset(parts), batch_size=3)
    rows = [row for batch in batches for row in pqfeed.to_rows(batch)]
    assert rows == pa.concat_tables(tables).to_pylist()


def test_single_samples_with_nulls_inside_are_collated(torch, tmp_path):
    table = pa.table({"words": [["a", None], [None]], "nested": [[[1], [2, 3]], [[4]]]})
    pq.write_table(table, tmp_path / "a.parquet")
    joined = torch.utils.data.ConcatDataset([pqfeed.torch.MapDataset(tmp_path)])
    batches = torch.utils.data.DataLoader(joined, batch_size=1)
    assert [row for batch in batches for row in pqfeed.to_rows(batch)] == table.to_pylist()


def test_pytorchs_types_serve_as_casts(torch, numbered):
    assert pqfeed.Dataset(numbered, cast={"id": torch.float16})[:2]["id"].dtype == np.float16


def test_only_samples_that_were_handled_are_left_to_pytorch(torch, varied):
    class Filled(pqfeed.torch.MapDataset):
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            if sample["maybe"] is None:
                sample["maybe"] = torch.tensor(-1, dtype=torch.int32)
            return sample

    load = torch.utils.data.DataLoader
    batches = load(Filled(varied[0], columns=["maybe"]), batch_sampler=[[0, 2], [0, 1]])
    assert [batch["maybe"].numpy().tolist() for batch in batches] == [[1, 3], [1, -1]]
    lists = torch.utils.data.ConcatDataset([pqfeed.torch.MapDataset(varied[0], columns=["tokens"])])
    assert next(iter(load(lists)))["tokens"].tolist() == [[1, 2, 3]]
    assert isinstance(next(iter(load(lists)))["tokens"], pqfeed.torch.RaggedTensor)


def test_arrays_have_numpys_own_scalar_types(torch, tmp_path):
    types = [np.int8, np.int32, np.int64, np.uint16, np.uint32, np.uint64]
    table = pa.table({kind.__name__: np.array([np.iinfo(kind).max], kind) for kind in types})
    pq.write_table(table, tmp_path / "a.parquet")
    assert [rows.dtype.type for rows in pqfeed.Dataset(tmp_path)[:].values()] == types
    (batch,) = pqfeed.torch.IterableDataset(tmp_path, 1)
    for tensors in (batch, pqfeed.torch.MapDataset(tmp_path)[0]):
        assert (tensors["uint64"].dtype, tensors["uint64"].item()) == (torch.uint64, 2**64 - 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("memory", [None, 2**30])
def test_workers_share_the_default_budget(torch, numbered, memory):
    dataset = pqfeed.Dataset(numbered, memory=memory)

    def limit(_):
        return dataset.stats()["memory"]["limit_bytes"]

    batches = pqfeed.torch.IterableDataset(dataset, 50, transform=limit)
    limits = list(torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2))
    assert limits == [memory or limit(None) // 2] * 2
