"""Loader states that releases saved, each with the batches that followed it.

This adds to stored/checkpoints/, when it is run with a release's build on PYTHONPATH:

cd tests && python -m compat.saved_states STATE_VERSION
"""

import gzip
import itertools
import json
import sys
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
from torchdata.stateful_dataloader import StatefulDataLoader

import pqfeed
import pqfeed.torch

from .observe import STORED

FOLDER = STORED / "checkpoints"
LENGTHS = {"equal": [9] * 7, "unequal": [13, 29, 1, 18]}
EPOCH = 1


def make(case):
    """What the case's program loops over, and the object whose epoch it sets."""
    dataset = pqfeed.Dataset(FOLDER / case["files"], ["id"])
    if case.get("view") == "stack":
        stack = {"dense": pqfeed.Stack(["weight", "id"], "float64")}
        dataset = pqfeed.Dataset(FOLDER / case["files"], ["id", "weight", "row"], stack=stack)
    elif case.get("view") == "split":
        dataset = dataset.random_split([0.8, 0.2], seed=3)[0]
    elif case.get("view") == "repeats":
        dataset = dataset.select([row * row % 59 for row in range(50)])
    kind = pqfeed.Loader if case["kind"] == "Loader" else pqfeed.torch.IterableDataset
    source = kind(dataset, seed=7, threads=1, **case["options"])
    if case["kind"] != "StatefulDataLoader":
        return source, source
    return StatefulDataLoader(source, **case["data_loader"]), source


def rows(batches):
    return [batch.get("row", batch.get("id")).reshape(-1).tolist() for batch in batches]


def cases(version):
    shuffles = [False, "files", True, "blocks"][: 2 + version]
    tails = [{}, {"drop_last": True}, {"drop_last": False}, {"even_steps": True}][: 2 + version]
    views = [None, "split", "repeats", "stack"] if version > 1 else [None]
    ranks = [(0, 1), (0, 3), (2, 3)]
    for files, shuffle, (rank, world_size) in itertools.product(LENGTHS, shuffles, ranks):
        order = {"shuffle": shuffle, "rank": rank, "world_size": world_size}
        order |= {"window": 200} if shuffle == "blocks" else {}
        batched = order | {"batch_size": 4}
        for kind in ("Loader", "IterableDataset"):
            for tail in tails:
                yield {"files": files, "kind": kind, "options": batched | tail}
            for view in views[1:]:
                yield {"files": files, "kind": kind, "options": batched, "view": view}
        yield {"files": files, "kind": "IterableDataset", "options": order}
        if files == "equal" and rank + 1 == world_size:
            for workers, (options, outer) in itertools.product(
                (0, 2), [(batched, None), (order, 4)]
            ):
                yield {
                    "files": files,
                    "kind": "StatefulDataLoader",
                    "options": options,
                    "data_loader": {"batch_size": outer, "num_workers": workers},
                }


def record(case):
    """States from inside the loop, from its last batch and from after it."""
    loader, source = make(case)
    source.set_epoch(EPOCH)
    batches, states = [], []
    for batch in loader:
        batches += rows([batch])
        states.append(json.loads(json.dumps(loader.state_dict())))
    steps = sorted({1, 2, len(batches) - 1, len(batches)})
    saved = [(states[step - 1], batches[step:]) for step in steps]
    return case | {"saved": [*saved, (loader.state_dict(), [])]}


def write_files():
    for name, lengths in LENGTHS.items():
        (FOLDER / name).mkdir(parents=True)
        for index, end in enumerate(itertools.accumulate(lengths)):
            ids = range(end - lengths[index], end)
            table = pa.table({"id": ids, "row": ids, "weight": [row / 2 for row in ids]})
            options = {"store_schema": False, "use_dictionary": False, "row_group_size": 8}
            pq.write_table(table, FOLDER / name / f"{index}.parquet", **options)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if not FOLDER.exists():
        write_files()
    recorded = json.dumps([record(case) for case in cases(int(sys.argv[1]))])
    (FOLDER / f"version_{sys.argv[1]}.json.gz").write_bytes(
        gzip.compress(recorded.encode(), mtime=0)
    )
