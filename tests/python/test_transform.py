"""transform=."""

import itertools
import operator
import pickle
import threading

import pytest

import pqfeed


def ids_of(batch):
    return batch["id"].tolist()


def pool_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("pqfeed-")]


def test_transforms_run_side_by_side_and_keep_their_order(numbered):
    done = threading.Semaphore(0)

    def first_ends_fourth(batch):
        assert threading.current_thread() is not threading.main_thread()
        if batch["id"][0] == 0:
            assert all(done.acquire(timeout=30) for _ in range(3))
        done.release()
        return ids_of(batch)

    loader = pqfeed.Loader(numbered, 10, threads=2, transform=first_ends_fourth)
    assert list(itertools.chain(*loader)) == list(range(100))


def test_transforms_run_ahead_but_not_far_and_do_not_move_the_place(numbered):
    begun = threading.Semaphore(0)
    loader = pqfeed.Loader(numbered, 1, threads=3, transform=lambda batch: begun.release())
    batches = iter(loader)
    assert next(batches) is None
    assert all(begun.acquire(timeout=30) for _ in range(7))
    assert not begun.acquire(timeout=0.05)
    assert loader.state_dict()["step"] == 1


def test_a_transformed_loader_resumes_and_is_pickled(numbered):
    options = {"shuffle": True, "rank": 1, "world_size": 2}
    whole = [ids_of(batch) for batch in pqfeed.Loader(numbered, 5, **options)]
    loader = pqfeed.Loader(numbered, 5, transform=ids_of, **options)
    head = list(itertools.islice(loader, 3))
    resumed = pickle.loads(
        pickle.dumps(pqfeed.Loader(numbered, 5, transform=operator.itemgetter("id"), **options))
    )
    resumed.load_state_dict(loader.state_dict())
    assert head + [ids.tolist() for ids in resumed] == whole


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_exception_reaches_the_caller_at_its_batch_and_skips_none(numbered, raised, seen):
    failing = [True]

    def transform(batch):
        if batch["id"][0] == 50 and failing:
            raise raised
        return batch["id"][0]

    batches = iter(pqfeed.Loader(numbered, 25, transform=transform))
    assert [next(batches), next(batches)] == [0, 25]
    with pytest.raises(seen):
        next(batches)
    failing.clear()
    assert list(batches) == [50, 75]


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_the_threads_end_with_the_loop(numbered, ending):
    older = set(pool_threads())
    loader = pqfeed.Loader(numbered, 1, transform=ids_of)
    batches = iter(loader)
    next(batches)
    threads = set(pool_threads()) - older
    if ending == "close":
        loader.close()
    else:
        del batches
    for thread in threads:
        thread.join(30)
    assert threads and not any(thread.is_alive() for thread in threads)
    if ending == "close":
        assert next(batches) == [1]


def test_a_program_ends_and_forks_in_the_midst_of_transforms(script, numbered):
    code = """
        import os, sys, pqfeed
        loader = pqfeed.Loader(sys.argv[1], 1, transform=lambda batch: int(batch["id"][0]))
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            del batches
            sys.exit(list(loader) != list(range(100)))
        print(os.wait()[1], next(batches))
    """
    assert script(code, numbered) == "0 1"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [0, 2])
def test_pytorch_transforms_tensors(torch, numbered, workers):
    dataset = pqfeed.torch.IterableDataset(numbered, 10, transform=lambda batch: batch["id"].neg())
    batches = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=workers)
    assert torch.cat(list(batches)).neg().tolist() == list(range(100))


def padded(batch):
    return {"tokens": batch["tokens"].pad()[0], "maybe": batch["maybe"], "text": batch["text"]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_map_dataset_transforms_whole_batches(torch, varied, numbered, workers):
    def load(dataset):
        dataset = pickle.loads(pickle.dumps(dataset))
        picks = [[3, 0], [2]]
        return list(torch.utils.data.DataLoader(dataset, batch_sampler=picks, num_workers=workers))

    first, second = load(pqfeed.torch.MapDataset(varied[0], transform=padded))
    assert (first["tokens"].tolist(), second["tokens"].shape) == ([[4, 0, 0], [1, 2, 3]], (1, 0))
    assert (first["maybe"].tolist(), first["text"]) == ([None, 1], ["four", "é"])
    assert load(pqfeed.torch.MapDataset(numbered, transform=ids_of)) == [[3, 0], [2]]


def test_a_transformed_sample_is_a_row_of_the_result(torch, varied, numbered):
    def edit_and_collate(samples):
        samples[1]["text"] = "edited"
        return torch.utils.data.default_collate(samples)

    load = torch.utils.data.DataLoader
    dataset = pqfeed.torch.MapDataset(varied[0], transform=padded)
    assert (dataset[3]["tokens"].tolist(), dataset[3]["maybe"]) == ([4], None)
    (batch,) = load(dataset, batch_sampler=[[0, 2]], collate_fn=edit_and_collate)
    assert (batch["text"], batch["maybe"].tolist()) == (["é", "edited"], [1, 3])
    pairs = pqfeed.torch.MapDataset(numbered, transform=lambda batch: (-batch["id"], batch["id"]))
    (batch,) = load(pairs + pairs, batch_sampler=[[101, 2]])
    assert [part.tolist() for part in batch] == [[-1, -2], [1, 2]]
    with pytest.raises(pqfeed.UsageError, match="a dict or a tuple"):
        pqfeed.torch.MapDataset(numbered, transform=len)[0]
