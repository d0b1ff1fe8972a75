import copy
import itertools
import multiprocessing
import pickle
import shutil
from unittest.mock import Mock

import pytest

import pqfeed

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*set_vital")


@pytest.fixture(scope="module")
def stateful_loader():
    return pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def expected(path, epoch, **options):
    loader = pqfeed.Loader(pqfeed.Dataset(path), 8, shuffle=True, **options)
    loader.set_epoch(epoch)
    return ids(loader)


def shuffled(path, **options):
    return pqfeed.torch.IterableDataset(path, 8, shuffle=True, **options)


def test_tensors_share_the_batchs_memory(torch, varied):
    batch = pqfeed.Dataset(varied[0])[:]
    tensors = pqfeed.torch.to_tensors(batch, bfloat16=["bits"])
    assert tensors["bits"].tolist() == [[1.0, -2.0]] * 4
    assert tensors["bits"].data_ptr() == batch["bits"].ctypes.data
    assert torch.from_dlpack(batch["half"]).data_ptr() == batch["half"].ctypes.data
    assert tensors["text"] == ["é", None, "", "four"]
    assert tensors["pair"].valid.tolist() == [True, False, True, True]
    assert tensors["maybe"].values.tolist() == [1, 0, 3, 0]
    assert tensors["nested"].values.offsets.tolist() == [0, 1, 3, 3, 4]
    with pytest.raises(pqfeed.UsageError, match="uint16 columns"):
        pqfeed.torch.to_tensors(batch, bfloat16=["half"])


def test_take_fills_a_tensor(torch, varied):
    out = torch.zeros(2, 2, dtype=torch.bfloat16)
    pqfeed.Dataset(varied[0]).take([0, 1], out={"bits": out})
    assert out.tolist() == [[1.0, -2.0]] * 2


@pytest.mark.parametrize(
    "workers",
    [
        {},
        {"num_workers": 2, "multiprocessing_context": "fork"},
        {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True},
        {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
)
def test_workers_never_change_the_order(torch, numbered, workers):
    place = {"rank": 1, "world_size": 4}
    dataset = shuffled(numbered, **place)
    prefetching = iter(dataset)
    next(prefetching)
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, **workers)
    for epoch in range(3):
        dataset.set_epoch(epoch)
        assert ids(loader) == expected(numbered, epoch, **place)
    assert len(loader) == 3


def test_every_form_passes_through_a_worker(torch, varied):
    dataset = pqfeed.torch.IterableDataset(varied[0], 4, bfloat16=["bits"])
    (batch,) = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=1)
    assert batch["words"] == varied[1]["words"].to_pylist()
    assert batch["tokens"].valid.tolist() == [True, True, False, True]
    assert batch["bits"].dtype == torch.bfloat16


@pytest.mark.parametrize("workers", [0, 2])
def test_map_style_batches(torch, numbered, workers):
    dataset = pqfeed.torch.MapDataset(numbered)
    assert dataset[5]["x"][1] == 5 * 64 + 1
    picks = [[9, 2, 2], [70]]
    loader = torch.utils.data.DataLoader(dataset, batch_sampler=picks, num_workers=workers)
    assert ids(loader) == picks
    assert next(iter(loader))["x"][:, 0].tolist() == [9 * 64, 128, 128]


def test_map_style_collates_without_a_copy_or_as_the_user_likes(torch, numbered):
    samples = pqfeed.torch.MapDataset(numbered).__getitems__([3, 1])
    collate = torch.utils.data.default_collate
    assert collate(samples)["x"][1].data_ptr() == samples[1]["x"].data_ptr()
    assert collate([sample for sample in samples if sample["id"] < 2])["id"].tolist() == [1]


def test_resuming_without_workers_and_then_with(torch, numbered):
    dataset = shuffled(numbered)
    dataset.set_epoch(4)
    head = ids(itertools.islice(dataset, 3))
    resumed = shuffled(numbered)
    resumed.load_state_dict(dataset.state_dict())
    resumed.set_epoch(resumed.epoch)
    loader = torch.utils.data.DataLoader(resumed, batch_size=None, num_workers=2)
    assert head + ids(loader) == expected(numbered, 4)
    assert (resumed.epoch, resumed.state_dict()["finished"]) == (5, True)


@pytest.mark.parametrize("workers", [0, 2])
def test_resuming_through_torchdata(stateful_loader, numbered, workers):
    def fresh(epoch, state):
        loader = stateful_loader(
            shuffled(numbered, max_steps=5), batch_size=None, num_workers=workers
        )
        loader.load_state_dict(state)
        loader.dataset.set_epoch(epoch)
        return loader

    delivered, state = [], {}
    for steps in (1, 2, 2, 1):
        loader = fresh(1, state)
        delivered += ids(itertools.islice(loader, steps))
        state = loader.state_dict()
    assert delivered == expected(numbered, 1, max_steps=5)
    assert ids(fresh(2, state)) == expected(numbered, 2, max_steps=5)


def test_ranks_come_from_torch_distributed(torch, script, numbered, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    code = """
        import os, pickle, sys, torch, pqfeed.torch
        dataset = pqfeed.torch.IterableDataset(sys.argv[1], 8, shuffle=True)
        rank = int(os.fork() == 0)
        meeting = f"file://{sys.argv[2]}"
        torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=2)
        loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2)
        shares = [None, None]
        torch.distributed.all_gather_object(shares, [batch["id"].tolist() for batch in loader])
        dataset.set_epoch(0)
        as_for_spawn = pickle.dumps(dataset)
        torch.distributed.destroy_process_group()
        assert [batch["id"].tolist() for batch in pickle.loads(as_for_spawn)] == shares[rank]
        if rank == 0:
            assert os.wait()[1] == 0
            print(shares)
    """
    shares = [expected(numbered, 0, rank=rank, world_size=2) for rank in range(2)]
    assert script(code, numbered, tmp_path / "group").endswith(str(shares))


@pytest.mark.parametrize("persistent", [False, True])
def test_a_loaded_state_serves_one_loop_of_workers(torch, numbered, persistent):
    source = shuffled(numbered, max_steps=5)
    ids(itertools.islice(source, 3))
    whole = expected(numbered, 0, max_steps=5)
    dataset = shuffled(numbered, max_steps=5)
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, persistent_workers=persistent
    )
    for _ in range(2):  # the second time, persistent workers are running already
        dataset.load_state_dict(source.state_dict())
        assert [ids(loader), ids(loader)] == [whole[3:], expected(numbered, 1, max_steps=5)]
    assert ids(dataset) == expected(numbered, 2, max_steps=5)


def test_ranks_that_inherit_a_dataset_keep_their_own_places(torch, numbered):
    dataset = shuffled(numbered, max_steps=4)
    ids(itertools.islice(dataset, 2))
    dataset.load_state_dict(dataset.state_dict())
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=1, persistent_workers=True
    )

    def other_rank():
        ids(loader)
        dataset.set_epoch(7)

    process = multiprocessing.get_context("fork").Process(target=other_rank)
    process.start()
    process.join()
    first, second = (expected(numbered, epoch, max_steps=4) for epoch in range(2))
    assert (process.exitcode, ids(loader), ids(loader)) == (0, first[2:], second)


def test_an_interrupt_while_tensors_are_made_skips_no_batch(torch, numbered, monkeypatch):
    batches = iter(shuffled(numbered))
    with monkeypatch.context() as patch:
        patch.setattr(torch, "from_numpy", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            next(batches)
    assert ids(batches) == expected(numbered, 0)


def test_map_style_transforms_are_not_lost(torch, numbered):
    class Negated(pqfeed.torch.MapDataset):
        def __getitem__(self, index):
            return {"id": -super().__getitem__(index)["id"]}

    def negate(samples):
        for sample in samples:
            sample["id"] = -sample["id"]
        return torch.utils.data.default_collate(samples)

    def load(dataset, **options):
        return ids(torch.utils.data.DataLoader(dataset, batch_sampler=[[9, 2]], **options))

    assert load(Negated(numbered)) == [[-9, -2]]
    assert load(pqfeed.torch.MapDataset(numbered), collate_fn=negate) == [[-9, -2]]


def test_nothing_is_added_to_pytorchs_collate_table(script, varied):
    code = """
        import sys, torch
        from torch.utils.data._utils.collate import default_collate_fn_map
        before = dict(default_collate_fn_map)
        import pqfeed.torch
        (batch,) = torch.utils.data.DataLoader(pqfeed.torch.MapDataset(sys.argv[1]), 4)
        print(default_collate_fn_map == before, batch["tokens"].tolist())
    """
    assert script(code, varied[0]) == "True [[1, 2, 3], [], None, [4]]"


@pytest.mark.parametrize("workers", [0, 2])
def test_single_samples_are_collated_into_a_batchs_forms(torch, varied, workers):
    path, table = varied
    samples = pqfeed.torch.IterableDataset(path)
    assert (len(samples), [sample["text"] for sample in samples]) == (4, table["text"].to_pylist())
    batches = list(torch.utils.data.DataLoader(samples, 3, num_workers=workers))
    assert [row for batch in batches for row in pqfeed.to_rows(batch)] == table.to_pylist()
    (whole,) = pqfeed.torch.IterableDataset(path, 4)
    assert all(isinstance(whole[name], type(rows)) for name, rows in batches[0].items())
    negated = pqfeed.torch.IterableDataset(path, transform=lambda batch: (-batch["half"],))
    assert [half.item() for (half,) in negated] == [-0.5, 1, -2, -3]


def test_a_copy_of_a_sample_is_a_sample(torch, numbered):
    samples = pqfeed.torch.MapDataset(numbered).__getitems__([3, 1])
    assert (copy.copy(samples[0])["id"], list(samples[0])) == (3, ["id", "x"])
    for _ in range(2):
        assert torch.utils.data.default_collate(list(samples))["id"].tolist() == [3, 1]
        assert list(samples[0]) == ["id", "x"]


def test_batches_are_not_stacked_again(torch, numbered):
    with pytest.raises(pqfeed.UsageError, match="batch_size=None"):
        list(torch.utils.data.DataLoader(shuffled(numbered)))
    unwrapped = torch.utils.data.DataLoader(shuffled(numbered), collate_fn=lambda one: one[0])
    assert ids(unwrapped) == expected(numbered, 0)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_use_the_parents_listing(torch, numbered, tmp_path, method):
    data = shutil.copytree(numbered, tmp_path / "data")
    dataset = shuffled(data)
    shutil.copy(data / "0.parquet", data / "00.parquet")
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=1, multiprocessing_context=method
    )
    assert ids(loader) == expected(numbered, 0)
    (data / "3.parquet").unlink()
    with pytest.raises(pqfeed.ChangedError, match=r"3\.parquet was removed"):
        pickle.loads(pickle.dumps(dataset.dataset))[0]


@pytest.mark.parametrize("window", ["2KiB", "1GiB"])
def test_workers_read_each_row_of_the_block_shuffle_once(torch, numbered, window):
    def with_count(batch):
        return batch["id"], torch.utils.data.get_worker_info().id, dataset.stats()["samples"]

    dataset = pqfeed.torch.IterableDataset(
        numbered, 4, shuffle="blocks", window=window, transform=with_count
    )
    batches = list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2))
    assert sorted(row for rows, _, _ in batches for row in rows.tolist()) == list(range(100))
    assert {worker: read for _, worker, read in batches} == {0: 52, 1: 48}
