"""Pipelines are stopped at random steps and go on with other ranks, and nothing comes twice."""

import itertools
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from python.recipes import (
    SEPARATOR,
    SHUFFLES,
    STOPS,
    contents,
    on_ranks,
    saved,
    split_words,
    tokens_in,
    write_source,
)

import pqfeed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEEDS = int(os.environ.get("PQFEED_TEST_SEEDS", 2))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("sources"), np.random.default_rng(0)
    shapes = [(0, 700, 12), (1000, 150, 70), (2000, 23, 5)]
    return [
        pqfeed.Dataset(write_source(folder / str(first), first, generator.integers(0, most, rows)))
        for first, rows, most in shapes
    ]


def random_pipeline(sources, kind, shuffle, chance):
    views = [
        chance.choice([one, one.select(one.ids % 3 > 0), one.select(one.ids[::-2])])
        for one in sources
    ]
    options = {"shuffle": shuffle, "seed": chance.randrange(99)}
    options["window"] = chance.choice([30_000, 100_000, 1 << 20])
    if kind in ("concat", "best_fit"):
        tokenize = chance.choice([None, None, split_words])
        separator = chance.choice([None, SEPARATOR])
        length = chance.choice([7, 32, 100])
        options["pack"] = pqfeed.Pack("tokens", length, kind, separator, tokenize=tokenize)
    if kind == "rows" or (kind != "mix" and chance.random() < 0.3):
        return views[0], options
    weights = [chance.choice([1, 2.5]), 1, chance.choice([0, 0.3])]
    by = chance.choice([None, "tokens"])
    return pqfeed.mix(views, weights, chance.choice(STOPS), by), options


def random_split(kind, chance):
    if kind == "bucket":
        return {"bucket": pqfeed.Bucket("tokens", chance.choice([70, 90, 400]))}
    tails = [{"even_steps": True}, {"drop_last": False}]
    return {"batch_size": chance.randint(1, 9), **chance.choice(tails)}


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("kind", ["rows", "mix", "concat", "best_fit", "bucket"])
def test_all_that_was_left_comes_once(sources, kind, shuffle):
    for seed in range(SEEDS):
        chance = random.Random(f"{kind} {shuffle} {seed}")
        dataset, options = random_pipeline(sources, kind, shuffle, chance)
        split, ranks = random_split(kind, chance), chance.randint(1, 4)

        def begin(states, dataset=dataset, options=options):
            loaders = on_ranks(dataset, ranks, **options, **split)  # noqa: B023
            for loader in loaders:
                if states:
                    loader.load_state_dict(states)
                loader.set_epoch(1)
            return loaders

        whole = [list(map(contents, loader)) for loader in begin(None)]
        found, states, expected = Counter(), None, whole
        for _ in range(4):
            if kind not in ("rows", "mix") or "even_steps" in split:
                assert len({len(batches) for batches in expected}) == 1, seed
            steps = chance.randint(0, len(expected[0]) * 2 // 3)
            loaders = begin(states)
            loops = list(map(iter, loaders))
            for loop, batches in zip(loops, expected, strict=True):
                taken = list(map(contents, itertools.islice(loop, steps)))
                assert taken == batches[:steps], seed
                found.update(itertools.chain(*taken))
            states = chance.sample(list(map(saved, loaders)), len(loaders))
            rest = [list(map(contents, loader)) for loader in begin(states)]
            assert rest == [batches[steps:] for batches in expected], seed
            if kind in ("rows", "mix") and "even_steps" in split:
                states = states[0]
            before, ranks = (ranks, split), chance.randint(1, 5)
            split = random_split(kind, chance)
            if ranks == before[0] and split.get("batch_size") == before[1].get("batch_size"):
                split = split if kind == "bucket" else before[1]
            expected = [list(map(contents, loader)) for loader in begin(states)]
            left = Counter(item for batches in expected for batch in batches for item in batch)
            assert found + left == Counter(itertools.chain(*itertools.chain(*whole))), seed
        assert len(json.dumps(saved(begin(states)[0]))) < 6000


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_the_defaults_drop_nothing_that_was_left(sources, shuffle):
    loader = pqfeed.Loader(sources[0], 12, shuffle=shuffle, window=40_000)
    batches = iter(loader)
    found = [row for _ in range(5) for row in contents(next(batches))]
    loaders = on_ranks(sources[0], 3, 4, shuffle=shuffle, window=40_000)
    steps = []
    for other in loaders:
        other.load_state_dict(saved(loader))
        assert other.dropped_samples == 0
        steps.append(list(map(contents, other)))
        assert other.epoch == 1
    assert {len(own) for own in steps} == {54}
    assert sorted(found + [row for own in steps for rows in own for row in rows]) == [*range(700)]
    if shuffle is True:
        assert [row for own in steps for row in own[0]] == contents(next(batches))
    fresh = on_ranks(sources[0], 3, 4, shuffle=shuffle, window=40_000)[1]
    fresh.set_epoch(1)
    assert list(map(contents, loaders[1])) == list(map(contents, fresh))


def test_drop_last_is_counted_and_a_last_step_ends_the_epoch(sources):
    options = {"shuffle": "blocks", "drop_last": True}
    first = on_ranks(sources[0], 2, 8, **options)[0]
    states = [saved(first) for _ in first]
    later = on_ranks(sources[0], 3, 7, **options)[0]
    later.load_state_dict(states[9])
    assert later.dropped_samples == (700 - 160) % 21
    assert [len(batch["id"]) for batch in later] == [7] * ((700 - 160) // 21)
    later.load_state_dict(states[-1])
    assert later.epoch == 1


def test_max_steps_counts_the_steps_before_a_resume(sources):
    first = pqfeed.Loader(sources[0], 4, max_steps=10)
    states = [saved(first) for _ in first]
    later = on_ranks(sources[0], 2, 3, max_steps=10, transform=lambda _, context: context.step)[1]
    later.load_state_dict(states[5])
    assert list(later) == [6, 7, 8, 9]


def test_states_that_do_not_say_enough_are_refused(sources):
    pack = pqfeed.Pack("tokens", 32)
    loaders = on_ranks(sources[0], 3, 2, pack=pack)
    loops = list(map(iter, loaders))
    for loop in loops:
        next(loop)
    states = list(map(saved, loaders))
    with pytest.raises(pqfeed.UsageError, match="is that of rank 1"):
        loaders[0].load_state_dict(states[1])
    for given in (states[0], states[:2], [states[0], *states[:2]]):
        with pytest.raises(pqfeed.UsageError, match="the state of each of them"):
            pqfeed.Loader(sources[0], 2, pack=pack).load_state_dict(given)
    with pytest.raises(pqfeed.UsageError, match="different epochs"):
        loaders[0].load_state_dict([*states[:2], states[2] | {"epoch": 1}])
    with pytest.raises(pqfeed.UsageError, match="another recipe"):
        pqfeed.Loader(sources[0], 2, pack=pqfeed.Pack("tokens", 33)).load_state_dict(states)
    with pytest.raises(pqfeed.UsageError, match="saved with a mix, packing or buckets"):
        pqfeed.Loader(sources[0], 2).load_state_dict(states)
    with pytest.raises(pqfeed.UsageError, match="damaged"):
        loaders[0].load_state_dict(states[0] | {"bookmark": [1, 9999]})


@pytest.mark.parametrize("kind", ["rows", "mix", "best_fit", "bucket"])
@pytest.mark.parametrize("stateful", [False, True])
def test_a_data_loaders_workers_stop_and_go_on(torch, sources, kind, stateful):
    from torchdata.stateful_dataloader import StatefulDataLoader

    mixed = pqfeed.mix(sources, [3, 1, 1], STOPS[2])
    options = {"shuffle": "blocks", "window": 40_000, "even_steps": True, "batch_size": 16}
    if kind == "best_fit":
        options["pack"] = pqfeed.Pack("tokens", 20, kind, tokenize=split_words)
    elif kind == "bucket":
        options["bucket"] = pqfeed.Bucket("tokens", 200)

    def make(rank, ranks, workers):
        source = sources[0] if kind == "rows" else mixed
        dataset = pqfeed.torch.IterableDataset(source, rank=rank, world_size=ranks, **options)
        loader = (StatefulDataLoader if stateful else torch.utils.data.DataLoader)(
            dataset, batch_size=None, num_workers=workers
        )
        return loader, loader if stateful else dataset, dataset

    loader, keeper, dataset = make(0, 1, 2)
    batches, states = [], []
    for batch in loader:
        batches.append(contents(batch))
        states.append(saved(keeper))
        if kind in ("best_fit", "bucket"):
            assert dataset.state_dict()["bookmark"][0] == len(batches)
    assert dataset.epoch == 1
    if kind != "rows":
        assert batches == list(map(contents, make(0, 1, 0)[0]))
    loader, keeper, _ = make(0, 1, 2)
    keeper.load_state_dict(states[4])
    assert list(map(contents, loader)) == batches[5:]

    found = Counter(itertools.chain(*batches[:5]))
    for rank in range(2):
        loader, keeper, _ = make(rank, 2, 2 if stateful else 3 * rank)
        keeper.load_state_dict(states[4])
        found.update(item for batch in loader for item in contents(batch))
    assert found == Counter(itertools.chain(*batches))


def test_a_state_without_its_latest_bookmark_is_read_up_to(sources):
    pack = pqfeed.Pack("tokens", 32, "best_fit")
    loader = pqfeed.Loader(sources[0], 2, pack=pack)
    batches, states = zip(*[(contents(batch), saved(loader)) for batch in loader], strict=True)
    state = states[20] | {"bookmark": states[3]["bookmark"]}
    for size in (2, 3):
        later = pqfeed.Loader(sources[0], size, pack=pack)
        later.load_state_dict(state)
        assert sorted(itertools.chain(*map(contents, later))) == sorted(
            itertools.chain(*batches[21:])
        )


def torchrun(ranks, program, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, Path(__file__).with_name(program), *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(command, capture_output=True, env=environment, timeout=600)


def test_ranks_learn_their_steps_from_each_others_posts(torch, sources):
    finished = torchrun(2, "posting_job.py", Path(sources[0].files[0].path).parent)
    assert finished.returncode == 0, finished.stderr.decode()


def test_a_job_that_is_killed_goes_on_with_more_ranks(torch, sources, tmp_path):
    folders = [Path(source.files[0].path).parent for source in sources]

    def run(ranks, kill_step):
        return torchrun(ranks, "elastic_job.py", tmp_path, str(kill_step), *folders)

    killed = run(2, 13)
    assert killed.returncode != 0
    assert b"SIGKILL" in killed.stderr, killed.stderr.decode()
    assert json.loads((tmp_path / "checkpoint.json").read_text())["states"][0]["step"] == 10
    finished = run(3, -1)
    assert finished.returncode == 0, finished.stderr.decode()
    result = json.loads((tmp_path / "checkpoint.json").read_text())
    views = [source.select(source.ids % 4 > 0) for source in sources]
    assert Counter(result["tokens"]) == sum(map(tokens_in, views), Counter())
    assert all(state["finished"] and state["world_size"] == 3 for state in result["states"])
