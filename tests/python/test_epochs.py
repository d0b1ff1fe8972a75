"""Which epoch a loop takes, and where it starts, whatever does the looping."""

import itertools
import json
import multiprocessing
import os
import pickle
import random
import time

import pytest

import pqfeed

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*set_vital")

WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 2},
    "persistent workers": {"num_workers": 2, "persistent_workers": True},
}


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def epoch_of(numbered, epoch):
    loader = pqfeed.Loader(numbered, 10, shuffle=True)
    loader.set_epoch(epoch)
    return ids(loader)


def test_each_loop_is_a_new_epoch_even_after_one_left_early(make, numbered):
    loader = make(numbered, 10, shuffle=True)
    assert ids(loader) == epoch_of(numbered, 0)
    assert ids(itertools.islice(loader, 2)) == epoch_of(numbered, 1)[:2]
    assert (loader.epoch, ids(loader)) == (2, epoch_of(numbered, 2))
    loader.set_epoch(2)
    assert ids(loader) == epoch_of(numbered, 2)


def test_a_look_moves_nothing_and_leaves_a_loaded_state(make, numbered):
    source, loader = (make(numbered, 10, shuffle=True) for _ in "ab")
    ids(itertools.islice(source, 4))
    for state in (loader.state_dict(), source.state_dict()):
        loader.load_state_dict(state)
        iter(loader)
        next(iter(loader))
        assert (loader.epoch, loader.state_dict()) == (0, state)
        assert ids(loader) == epoch_of(numbered, 0)[state["step"] :]


@pytest.mark.parametrize("epoch", [0, 5])
def test_set_epoch_after_iter_is_for_that_loop(make, numbered, epoch):
    loader = make(numbered, 10, shuffle=True)
    batches = iter(loader)
    loader.set_epoch(epoch)
    assert ids(itertools.islice(batches, 3)) == epoch_of(numbered, epoch)[:3]
    loader.set_epoch(epoch)
    assert (loader.epoch, loader.state_dict()["step"]) == (epoch, 3)
    assert ids(batches) + ids(loader) == epoch_of(numbered, epoch)[3:] + epoch_of(
        numbered, epoch + 1
    )


@pytest.mark.parametrize("chooses", [False, True])
def test_iterators_that_are_made_in_advance_have_an_epoch_each(make, numbered, chooses):
    loader, loops = make(numbered, 10, shuffle=True), []
    for epoch in range(3):
        if chooses:
            loader.set_epoch(epoch)
        loops.append(iter(loader))
    assert [ids(loop) for loop in loops] == [epoch_of(numbered, epoch) for epoch in range(3)]


def test_a_copy_made_inside_a_loop_goes_on_from_there(make, numbered):
    loader = make(numbered, 10, shuffle=True)
    batches = iter(loader)
    ids(itertools.islice(batches, 3))
    assert ids(pickle.loads(pickle.dumps(loader))) == ids(batches)
    assert ids(pickle.loads(pickle.dumps(loader))) == epoch_of(numbered, 1)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_loader_inside_a_dataset_of_ones_own_keeps_these_rules(torch, make, numbered, workers):
    class Wrapper(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from source

    source = make(numbered, 10, shuffle=True)
    loader = torch.utils.data.DataLoader(Wrapper(), None, **WORKERS[workers])
    next(iter(loader))
    assert ids(loader) == epoch_of(numbered, 0)
    assert ids(itertools.islice(loader, 2)) == epoch_of(numbered, 1)[:2]
    assert ids(loader) == epoch_of(numbered, 2)
    if WORKERS[workers]:
        with pytest.raises(pqfeed.UsageError, match="StatefulDataLoader"):
            source.state_dict()


def test_a_slow_persistent_worker_stays_in_the_epoch_after_a_look(torch, numbered):
    def start_late(worker):
        if worker == 1:
            looked.wait(60)
            time.sleep(0.2)

    looked, source = (
        multiprocessing.Event(),
        pqfeed.torch.IterableDataset(numbered, 10, shuffle=True),
    )
    options = WORKERS["persistent workers"] | {"worker_init_fn": start_late}
    loader = torch.utils.data.DataLoader(source, None, **options)
    next(iter(loader))
    looked.set()
    assert ids(loader) == epoch_of(numbered, 0)


def test_another_loaders_workers_move_nothing(torch, numbered):
    first, second = (pqfeed.torch.IterableDataset(numbered, 10, shuffle=True) for _ in "ab")
    batches = iter(first)
    head = ids(itertools.islice(batches, 2))
    assert ids(torch.utils.data.DataLoader(second, None, num_workers=2)) == epoch_of(numbered, 0)
    assert (first.epoch, first.state_dict()["step"]) == (0, 2)
    assert head + ids(batches) == epoch_of(numbered, 0)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_look_through_a_dataloader_leaves_the_state(torch, numbered, workers):
    source = pqfeed.torch.IterableDataset(numbered, 10, shuffle=True)
    loader, state = (
        torch.utils.data.DataLoader(source, None, **WORKERS[workers]),
        source.state_dict(),
    )
    next(iter(loader))
    assert source.state_dict() == state
    assert [source.state_dict()["step"] for _ in itertools.islice(loader, 2)] == [1, 2]
    assert (source.epoch, source.state_dict()["step"]) == (1, 2)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_stateful_loaders_short_batch_of_samples_ends_its_epoch(torch, numbered, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader, resumed = (
        StatefulDataLoader(
            pqfeed.torch.IterableDataset(numbered, shuffle=True, max_steps=11),
            4,
            **WORKERS[workers],
        )
        for _ in "ab"
    )
    resumed.load_state_dict([loader.state_dict() for _ in loader][-1])
    assert [ids(resumed), ids(resumed)] == [ids(loader), ids(loader)]


@pytest.mark.parametrize("workers", WORKERS)
def test_a_stateful_loaders_last_batch_resumes_with_the_next_epoch(torch, numbered, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def fresh(state):
        source = pqfeed.torch.IterableDataset(numbered, 10, shuffle=True, max_steps=5)
        loader = StatefulDataLoader(source, None, **WORKERS[workers])
        loader.load_state_dict(state)
        return loader

    loader = fresh({})
    last = [loader.state_dict() for _ in loader][-1]
    for state in (last, loader.state_dict()):
        resumed = fresh(state)
        assert [ids(resumed), ids(resumed)] == [epoch_of(numbered, n)[:5] for n in (1, 2)]
    resumed = fresh(last)
    resumed.dataset.set_epoch(0)  # as a program does that keeps the epoch in its own checkpoint
    assert [ids(resumed), ids(resumed)] == [[], epoch_of(numbered, 1)[:5]]


@pytest.mark.filterwarnings("ignore:a shuffle buffer")
@pytest.mark.parametrize("seed", range(int(os.environ.get("PQFEED_TEST_SEEDS", 8))))
@pytest.mark.parametrize("workers", WORKERS)
def test_any_mix_of_looks_breaks_and_restarts_is_exact(torch, numbered, workers, seed):
    from torchdata.stateful_dataloader import StatefulDataLoader

    rng = random.Random(f"{workers} {seed}")
    stateful, single = rng.random() < 0.5, rng.random() < 0.4
    rows, size = 50, rng.choice([4, 7, 20])
    dataset = pqfeed.Dataset(numbered, ["id"]).select(slice(rows))
    options = {"shuffle": rng.choice([False, "files", "blocks", True]), "window": 400, "threads": 1}

    def fresh():
        source = pqfeed.torch.IterableDataset(dataset, None if single else size, **options)
        kind = StatefulDataLoader if stateful else torch.utils.data.DataLoader
        return source, kind(source, size if single else None, **WORKERS[workers])

    _, reference = fresh()
    epochs = [ids(reference) for _ in range(7)]
    assert all(sorted(itertools.chain(*epoch)) == list(range(rows)) for epoch in epochs)
    assert all(len(epoch) == len(reference) for epoch in epochs)

    (source, loader), epoch, step = fresh(), 0, 0
    for _ in range(6):
        action, left = (
            rng.choice(["look", "loop", "break", "restart", "choose"]),
            epochs[epoch][step:],
        )
        if action == "look":
            assert ids([next(iter(loader))]) == left[:1]
        elif action == "choose":
            source.set_epoch(chosen := rng.randrange(epoch, epoch + 2))
            epoch, step = chosen, step if chosen == epoch else 0
        elif action == "restart":
            batches, taken = iter(loader), rng.randint(1, len(left))
            assert ids(itertools.islice(batches, taken)) == left[:taken]
            state = json.loads(json.dumps((loader if stateful else source).state_dict()))
            source, loader = fresh()
            (loader if stateful else source).load_state_dict(state)
            epoch, step = (epoch + 1, 0) if taken == len(left) else (epoch, step + taken)
        else:
            taken = 2 if action == "break" and len(left) > 1 else None
            assert ids(itertools.islice(loader, taken)) == left[:taken]
            epoch, step = epoch + 1, 0
    assert ids(loader) == epochs[epoch][step:]
