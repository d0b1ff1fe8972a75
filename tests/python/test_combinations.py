"""Random mixes of views, stacks, shuffles, ranks, resuming and pickling, compared with pyarrow."""

import itertools
import json
import os
import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_row(number, rng):
    def maybe(value):
        return None if rng.random() < 0.15 else value

    return {
        "id": number,
        "a": maybe(number % 7),
        "b": maybe(number / 4),
        "pair": [number, maybe(-number)],
        "text": maybe("x" * rng.choice([0, 3, 300]) + str(number)),
        "chat": maybe([{"role": maybe("r"), "ids": [number] * n} for n in range(rng.randrange(3))]),
    }


SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "a": pa.int16(),
        "b": pa.float64(),
        "pair": pa.list_(pa.int32(), 2),
        "text": pa.string(),
        "chat": pa.list_(pa.struct({"role": pa.string(), "ids": pa.list_(pa.int32())})),
    }
)


def random_dataset(folder, rng):
    """A dataset or a view of one, and the rows that it should give."""
    rows, equal = [], rng.choice([None, 40])
    for index in range(rng.randint(1, 5)):
        count = equal or rng.choice([0, 1, 33, 150])
        part = [make_row(len(rows) + row, rng) for row in range(count)]
        pq.write_table(
            pa.Table.from_pylist(part, SCHEMA),
            folder / f"{index}.parquet",
            row_group_size=rng.choice([7, 50, 1000]),
            compression=rng.choice(["none", "zstd"]),
            use_dictionary=rng.random() < 0.5,
            write_page_index=rng.random() < 0.5,
            data_page_size=64,
            write_batch_size=8,
        )
        rows += part
    stack = {"dense": pqfeed.Stack(["b", "a"], fill=-1)} if rng.random() < 0.5 else None
    for row in rows if stack else ():
        row["dense"] = [-1 if value is None else value for value in (row.pop("b"), row.pop("a"))]
    dataset = pqfeed.Dataset(folder, stack=stack)
    view = rng.choice([None, "split", "repeats"]) if len(rows) > 1 else None
    if view == "split":
        dataset = dataset.random_split([0.3, 0.7], seed=rng.randrange(9))[rng.randrange(2)]
    elif view == "repeats":
        dataset = dataset.select(rng.choices(range(len(rows)), k=90))
    return dataset, [rows[number] for number in dataset.ids]


@pytest.mark.parametrize("seed", range(int(os.environ.get("PQFEED_TEST_SEEDS", 10))))
@pytest.mark.parametrize("shuffle", [False, "files", "blocks", True])
def test_every_row_comes_once_and_resuming_changes_nothing(tmp_path, shuffle, seed):
    rng = random.Random(f"{shuffle} {seed}")
    dataset, rows = random_dataset(tmp_path, rng)
    ranks = rng.randint(1, 3)
    tail = rng.choice([{"drop_last": True}, {"drop_last": False}, {"even_steps": True}, {}])
    options = {"shuffle": shuffle, "window": rng.choice([1, 4000, 2**20]), "world_size": ranks}
    options |= {"batch_size": rng.choice([2, 5, 32]), **tail}
    drops = tail.get("drop_last", not tail and ranks > 1 and shuffle in ("blocks", True))
    epoch = rng.randrange(3)

    def loader(rank, **more):
        speed = {"threads": rng.randint(1, 4), "prefetch": rng.randrange(4)}
        made = pqfeed.Loader(dataset, rank=rank, **options, **speed, **more)
        made.set_epoch(epoch)
        return made

    if len(rows) < (options["batch_size"] * ranks if drops else 1):
        with pytest.raises(pqfeed.UsageError, match="no steps"):
            loader(0)
        return
    shares = [list(map(pqfeed.to_rows, loader(rank))) for rank in range(ranks)]
    seen = [row for share in shares for batch in share for row in batch]
    unseen = list(rows)
    for row in seen:
        unseen.remove(row)
    assert len(unseen) == loader(0).dropped_samples
    assert not unseen or drops
    assert len(set(map(len, shares))) == 1 or tail == {"drop_last": False}

    step = rng.randrange(max(min(map(len, shares)), 1))
    source = loader(rng.randrange(ranks))
    batches = iter(source)
    list(itertools.islice(batches, step))
    state = json.loads(json.dumps(source.state_dict()))
    for rank, share in enumerate(shares):
        resumed = loader(rank, transform=pqfeed.to_rows)
        resumed.load_state_dict(state)
        assert list(pickle.loads(pickle.dumps(resumed))) == share[step:]
